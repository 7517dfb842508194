"""`envcheck completion`: a completion script, made from the parser itself."""

from __future__ import annotations

import argparse

from envcheck.cli import build_parser
from envcheck.cli.reporting import emit

_PATHS = ("FILE", "PATH", "DIR", "EXE", "SPEC", "REPORT", "REF")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"), help="the shell to complete in")


def run(arguments: argparse.Namespace) -> int:
    import shtab

    def complete_paths(parser: argparse.ArgumentParser) -> None:
        for action in parser._actions:
            if action.metavar in _PATHS:
                vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
            elif isinstance(action.choices, dict):
                for subparser in action.choices.values():
                    complete_paths(subparser)

    parser = build_parser()
    complete_paths(parser)
    emit(shtab.complete(parser, arguments.shell) + "\n")
    return 0
