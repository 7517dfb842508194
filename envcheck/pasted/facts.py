"""What the readers gather. Several sources may state one fact, and the most direct one wins."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from envcheck.model.libraries import Library, LoadProblem
from envcheck.model.machine import DeviceNode, Gpu
from envcheck.model.snapshot import Component, Package
from envcheck.model.text import package_key
from envcheck.model.versions import numbers, same_release

T = TypeVar("T")


class Trust(enum.IntEnum):
    HINT = 1
    """Read off something else, such as an image's tag."""
    TYPED = 2
    """What somebody wrote in a form."""
    LISTED = 3
    """What a package manager or another tool printed."""
    RUNNING = 4
    """What the running program said of itself."""


class Ranked(Generic[T]):
    """Values by name: of several, the first of the most trusted."""

    def __init__(self) -> None:
        self.values: dict[str, T] = {}
        self.trust: dict[str, Trust] = {}

    def offer(self, name: str, value: T, trust: Trust) -> None:
        if trust > self.trust.get(name, 0):
            self.values[name], self.trust[name] = value, trust


@dataclass
class Facts:
    components: Ranked[Component] = field(default_factory=Ranked)
    packages: Ranked[Package] = field(default_factory=Ranked)
    torch_says: dict[str, str] = field(default_factory=dict)
    """What torch reports: `cuda`, `hip`, `available`, `targets`. An empty value is its None."""
    listed_torch: str | None = None
    """The torch in the package list, which may be another environment's."""
    stated_rocm: list[Component] = field(default_factory=list)
    """What was given as the ROCm version. People put the driver's and HIP's there too."""
    gpus: dict[Trust, list[Gpu]] = field(default_factory=dict)
    firmware: dict[str, int] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    system: dict[str, Any] = field(default_factory=dict)
    """Fields of `System`."""
    devices: dict[str, DeviceNode] = field(default_factory=dict)
    libraries: list[Library] = field(default_factory=list)
    load_problems: list[LoadProblem] = field(default_factory=list)

    def component(
        self, name: str, version: str | None, origin: str, trust: Trust, variant: str | None = None
    ) -> None:
        if not version:
            return
        old = self.components.values.get(name)
        # A form's `22.04.4` adds to a tool's `22.04`.
        if old and same_release(old.version, version) and len(numbers(version)) > len(numbers(old.version)):
            self.components.values[name] = old._replace(version=version, origin=origin)
        self.components.offer(name, Component(version, origin, variant), trust)

    def package(self, name: str, package: Package, trust: Trust) -> None:
        key = package_key(name)
        key = "torch" if key == "pytorch" else key
        if key == "torch" and trust == Trust.LISTED:
            self.listed_torch = self.listed_torch or package.version
        old = self.packages.values.get(key)
        self.packages.offer(key, package, trust)
        # Metadata and people both drop the build tag, so it is kept from whoever gave it.
        kept = self.packages.values[key]
        for each in (old, package):
            if each and "+" not in kept.version and each.version.startswith(f"{kept.version}+"):
                self.packages.values[key] = kept._replace(version=each.version)

    def gpu(self, gpus: list[Gpu], trust: Trust) -> None:
        self.gpus.setdefault(trust, []).extend(gpus)
