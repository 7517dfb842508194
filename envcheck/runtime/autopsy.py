"""From a command that failed to the Snapshot of the process that died first."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Mapping

from envcheck.checks import all_checks
from envcheck.collect.libraries import observe
from envcheck.logs import scan_text
from envcheck.matrix import Matrix
from envcheck.model.report import Finding
from envcheck.model.runtime import Crash, Death
from envcheck.model.snapshot import Snapshot, Unchecked
from envcheck.roots.local import HostRoot
from envcheck.runtime.family import FATAL_SIGNALS, Member
from envcheck.runtime.launchers import reported_death
from envcheck.runtime.launches import command_text, interpreter_of, loaded_files, snapshot_of
from envcheck.runtime.output import last_lines
from envcheck.runtime.procfs import Launch
from envcheck.runtime.supervise import Outcome
from envcheck.runtime.trace import Loaded, untraced

MAX_SUSPECTS = 24
LAST_LINES = 5


def was_stopped(outcome: Outcome) -> bool:
    """Whether the command ended because it was told to, or its reader left, with no crash before that."""
    number = _signal_in(outcome.status)
    told = number == signal.SIGPIPE or (number or 0) in outcome.received
    return told and outcome.family.first_to_die(outcome.ended) is None


def examine(outcome: Outcome, before: Snapshot, environ: Mapping[str, str], matrix: Matrix) -> Snapshot:
    """`before` is the probe of the command, which stands wherever nothing better was seen."""
    texts = [stream.decode("utf-8", "replace") for stream in outcome.streams]
    death, member = _first_death(outcome, "\n".join(texts))
    loaded = (member.loaded if member else None) or outcome.trace.of(death.pid)
    if member is outcome.family.leader and outcome.status > 0 and _signal_in(outcome.status) in FATAL_SIGNALS:
        # A shell passes on the status of a child, which was gone before we looked.
        for pid, suspect in _suspects(outcome):
            if _has_wrong_library(suspect, environ, matrix):
                death, member, loaded = Death(pid=pid, seen_by="libraries"), None, suspect
                break
    snapshot = _snapshot(before, member, loaded, environ) if loaded else _unobserved(before, outcome)
    if not death.command and loaded and loaded.program:
        death = death._replace(command=command_text([loaded.program]))
    seconds = round(outcome.ended - outcome.started, 3)
    said = tuple(last_lines(texts[-1], LAST_LINES)) if texts else ()
    return snapshot._replace(
        crash=Crash(outcome.status, command_text(outcome.command), seconds, death, last_output=said),
        log=tuple(match for text in texts for match in scan_text(text, matrix)) if texts else None,
    )


def _first_death(outcome: Outcome, output: str) -> tuple[Death, Member | None]:
    family = outcome.family
    seen, said = family.first_to_die(outcome.ended), reported_death(output)
    named = family.find(said.pid, said.rank) if said else None
    # One rank's death makes the others raise errors, so a signal that only the launcher saw came first.
    missed = said is not None and seen is not None and (said.status or 0) < 0 < (seen.status or 0)
    if seen and not missed:
        return _described(Death(seen.status, seen_by="kernel"), seen.member), seen.member
    if said and not (outcome.status < 0 and -outcome.status in FATAL_SIGNALS):
        return (_described(said, named) if named else said), named
    death = _described(Death(outcome.status, seen_by="kernel"), family.leader)
    return death._replace(command=command_text(outcome.command)), family.leader


def _described(death: Death, member: Member) -> Death:
    command = command_text(member.launch.arguments) if member.launch else ""
    return death._replace(
        pid=member.pid, rank=death.rank if member.rank is None else member.rank, command=command
    )


def _signal_in(status: int) -> int | None:
    return -status if status < 0 else status - 128 if status > 128 else None


def _suspects(outcome: Outcome) -> Iterator[tuple[int, Loaded]]:
    """The latest processes, one for each set of libraries."""
    met: set[frozenset[str]] = set()
    for pid, loaded in reversed(outcome.trace.ended.items()):
        libraries = frozenset(loaded.libraries)
        if libraries not in met and len(met) < MAX_SUSPECTS:
            met.add(libraries)
            yield pid, loaded


def _has_wrong_library(loaded: Loaded, environ: Mapping[str, str], matrix: Matrix) -> bool:
    root = HostRoot(environ)
    snapshot = observe(root, Snapshot(), loaded_files(root, loaded, root.cwd))
    results = (result for check in all_checks() for result in check(snapshot, matrix))
    return any(
        isinstance(each, Finding) and (each.kind, each.severity) == ("library", "error") for each in results
    )


def _snapshot(
    before: Snapshot, member: Member | None, loaded: Loaded, environ: Mapping[str, str]
) -> Snapshot:
    """A script may have set variables and entered a venv, so the process's own count where they were seen."""
    launch = member.launch if member else None
    root = HostRoot(untraced(launch.environ) if launch else environ)
    root.cwd = launch.cwd if launch else root.cwd
    mapped = loaded_files(root, loaded, root.cwd)
    program = mapped[0].path if mapped else ""
    if launch is None or root.realpath(launch.program) != root.realpath(program):  # it has since called exec
        launch = Launch((loaded.program or "",), root.environ, program, root.cwd)
    paths = [each.path for each in mapped]
    if interpreter_of(root, launch, paths) is None and "python" in before.components and _is_launcher(loaded):
        return observe(root, before, mapped)
    return snapshot_of(root, launch, mapped)


def _is_launcher(loaded: Loaded) -> bool:
    """A shell's failure is that of something that it ran, of which the first probe tells more."""
    return (loaded.program or "").rpartition("/")[2] in (
        "sh",
        "bash",
        "dash",
        "zsh",
        "ksh",
        "make",
        "timeout",
    )


def _unobserved(before: Snapshot, outcome: Outcome) -> Snapshot:
    reason = outcome.trace.obstacle or "it ran elsewhere, or its loader left no record"
    gap = Unchecked("libraries", f"those of the process that died were not observed: {reason}")
    return before._replace(gaps=(*before.gaps, gap))
