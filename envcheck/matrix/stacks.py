"""Known-good stacks: AMD's published images, and those that a site has recorded."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from envcheck.matrix.rocm import GPU_SUPPORT, support_for
from envcheck.matrix.table import Matrix, Table
from envcheck.model.errors import suggestion
from envcheck.model.machine import Gpu
from envcheck.model.snapshot import COMPONENTS, Build, Component, Package, Snapshot
from envcheck.model.targets import generation
from envcheck.model.text import package_key
from envcheck.model.versions import numbers, same_release


class Stack(NamedTuple):
    name: str
    """For a published image, its `repository:tag`."""
    sources: Sequence[str]
    digest: str | None = None
    os: str | None = None
    """os-release's ID and version, as `ubuntu 22.04`."""
    accelerator: str | None = None
    """What torch is built for."""
    components: Mapping[str, str] = {}
    packages: Mapping[str, str] = {}
    gpus: Sequence[str] = ()
    """The targets that it is known to work on. If empty, those that its ROCm release supports."""
    env: Mapping[str, str] = {}

    @property
    def image(self) -> str:
        return f"{self.name}@{self.digest}" if self.digest else self.name

    def snapshot(self) -> Snapshot:
        """The facts that this row states."""
        components = {name: Component(version, self.name) for name, version in self.components.items()}
        if self.os:
            os_id, _, version = self.os.partition(" ")
            components["os"] = Component(version, self.name, os_id)
        packages = {name: Package(version, self.name) for name, version in self.packages.items()}
        if self.accelerator and "torch" in packages:
            build = Build(self.accelerator, self.components.get(self.accelerator), origin=self.name)
            packages["torch"] = packages["torch"]._replace(build=build)
        gpus = tuple(Gpu(each, "amd" if each.startswith("gfx") else "nvidia") for each in self.gpus)
        return Snapshot("plan", self.name, components, packages=packages, gpus=gpus, env=self.env)


def _faults(row: Stack) -> Iterator[str]:
    if not row.components and not row.packages:
        yield "it states no component or package, so it would match every machine"
    if not row.name:
        yield "it needs a name"
    for name, version in (*row.components.items(), *row.packages.items()):
        if not re.fullmatch(r"[0-9](?:[!-~]*[0-9A-Za-z+])?", version):
            yield f"{name}: {version!r} is not a version"
    if row.os and not re.fullmatch(r"[\w.-]+(?: [\w.-]*\w)?", row.os, re.ASCII):
        yield f"os: {row.os!r} is not os-release's ID and version, such as 'ubuntu 22.04'"
    for name in map(package_key, row.components):
        if name not in COMPONENTS:
            yield f"components: unknown name {name!r}{suggestion(name, COMPONENTS)}"
    for target in row.gpus:
        if not generation(target) and not target.startswith("sm_"):
            yield f"gpus: {target!r} is not a target such as gfx90a"
    if row.digest and not re.fullmatch("sha256:[0-9a-f]{64}", row.digest):
        yield f"digest: {row.digest!r} is not sha256: and 64 hex digits"


STACKS = Table("stack", Stack, "stacks.toml", _faults)


def stack_by_digest(matrix: Matrix, digest: str) -> Stack | None:
    return next((row for row in matrix.rows(STACKS) if row.digest == digest), None)


def stack_by_name(matrix: Matrix, name: str) -> Stack | None:
    return next((row for row in matrix.rows(STACKS) if row.name == name), None)


def suits(matrix: Matrix, stack: Stack, target: str) -> bool:
    """Whether a stack is known to work on a GPU."""
    if stack.gpus:
        return target in stack.gpus
    return any(
        target in row.supported for row in support_for(matrix, GPU_SUPPORT, stack.components.get("rocm"))
    )


def has_software_of(snapshot: Snapshot, stack: Stack) -> bool:
    """Whether every version and variable that a row states is in a snapshot."""
    system, build = snapshot.components.get("os"), snapshot.build()
    os_id, _, os_version = (stack.os or "").lower().partition(" ")
    versions = [
        (package_key(name), version) for name, version in (*stack.components.items(), *stack.packages.items())
    ]
    accelerator = stack.accelerator if "torch" in dict(versions) else None
    return (
        all(_is_version(snapshot.version(name), version) for name, version in versions)
        and all(snapshot.env.get(name) == value for name, value in stack.env.items())
        and (not accelerator or (build is not None and build.accelerator == accelerator.lower()))
        and (not os_id or (system is not None and system.variant == os_id))
        and (not os_version or _is_version(snapshot.version("os"), os_version))
    )


def nearest_stack(matrix: Matrix, snapshot: Snapshot) -> Stack | None:
    """The published image that suits a snapshot's GPUs and differs least from it; the newest among equals."""
    targets = {
        gpu.target for gpu in snapshot.gpus if gpu.target and gpu.vendor == "amd" and not gpu.integrated
    }
    targets = targets or {gpu.target for gpu in snapshot.gpus if gpu.target and gpu.vendor == "amd"}
    images = [row for row in matrix.rows(STACKS) if row.digest and "torch" in row.packages]

    def closeness(row: Stack) -> tuple[object, ...]:
        stated = row.snapshot()
        distances = (_distance(snapshot.version(name), stated.version(name)) for name in _NEARNESS)
        return (*(-each for each in distances), *(numbers(stated.version(name)) for name in _NEARNESS))

    suitable = [row for row in images if all(suits(matrix, row, target) for target in targets)]
    return max(suitable, key=closeness, default=None)


_NEARNESS = ("rocm", "torch", "python", "os")


def _distance(have: str | None, stated: str | None) -> int:
    pairs = zip(numbers(have), numbers(stated), (10_000, 100, 1), strict=False)
    return abs(sum((one - other) * weight for one, other, weight in pairs))


def _is_version(have: str | None, stated: str) -> bool:
    """Plain numbers match as far as they are written; anything more, such as a build tag, must be exact."""
    return have == stated or (not stated.strip("0123456789.") and same_release(have, stated))
