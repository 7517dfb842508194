"""What `pip install` would leave behind."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envcheck.matrix import Matrix
from envcheck.model.snapshot import Package, Snapshot
from envcheck.plan.requirement import Wanted, parse_requirement


class PipInstall(NamedTuple):
    """One `pip install` command."""

    requirements: Sequence[str | Wanted]
    """PEP 508 text, wheel URLs or paths."""
    index_url: str | None = None
    """`--index-url`. None is pip's default; an empty one is not known."""
    extra_indexes: Sequence[str] = ()
    """`--extra-index-url` and `--find-links`."""
    upgrade: bool = False
    reinstall: bool = False
    no_deps: bool = False
    origin: str = "pip install"


def with_pip(snapshot: Snapshot, install: PipInstall, matrix: Matrix) -> Snapshot:
    packages = dict(snapshot.packages)
    for each in install.requirements:
        wanted = parse_requirement(each) if isinstance(each, str) else each
        if wanted and wanted.name:
            packages[wanted.name] = Package(wanted.version, wanted.origin or install.origin)
    return snapshot._replace(packages=packages)


def without_packages(snapshot: Snapshot, names: Iterable[str]) -> Snapshot:
    gone = set(names)
    return snapshot._replace(packages={k: v for k, v in snapshot.packages.items() if k not in gone})
