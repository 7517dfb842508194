"""The Snapshot of what a spec, Dockerfile or requirements file would install, made with no engine or network.

`plan_snapshot` takes everything at once. A reader that follows a file step by step starts from
`base_snapshot` and applies `with_pip` and the others in turn; each returns a new Snapshot.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from envcheck.matrix import Matrix
from envcheck.model.machine import Gpu
from envcheck.model.snapshot import Component, Snapshot
from envcheck.plan.base import base_snapshot
from envcheck.plan.pip import PipInstall, with_pip, without_packages
from envcheck.plan.requirement import Wanted, parse_requirement

__all__ = [
    "PipInstall",
    "Wanted",
    "base_snapshot",
    "parse_requirement",
    "plan_snapshot",
    "with_components",
    "with_gpus",
    "with_pip",
    "without_packages",
]


def plan_snapshot(
    matrix: Matrix,
    *,
    name: str = "",
    base: str | None = None,
    pip: Iterable[PipInstall] = (),
    env: Mapping[str, str] = {},
    gpus: Iterable[str] = (),
    components: Mapping[str, Component] = {},
) -> Snapshot:
    """A base image (`REPOSITORY[:TAG][@DIGEST]`), then pip, then the `components` built from source."""
    snapshot = base_snapshot(base, matrix)._replace(name=name, env=dict(env))
    for install in pip:
        snapshot = with_pip(snapshot, install, matrix)
    return with_gpus(with_components(snapshot, components), gpus)


def with_components(snapshot: Snapshot, components: Mapping[str, Component]) -> Snapshot:
    return snapshot._replace(components={**snapshot.components, **components})


def with_gpus(snapshot: Snapshot, targets: Iterable[str], origin: str = "the plan") -> Snapshot:
    """The GPUs that the image is meant for: `gfx90a`, `gfx90a:xnack-` or `sm_90`."""
    gpus = []
    for written in dict.fromkeys(target.strip().lower() for target in targets):
        target, *features = written.split(":")
        vendor = "nvidia" if target.startswith("sm_") else "amd"
        gpus.append(Gpu(target, vendor, features=tuple(features), origin=origin))
    return snapshot._replace(gpus=tuple(gpus))
