"""ROCm releases, and what AMD lists for each: GPUs, systems, drivers and frameworks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from envcheck.matrix.basis import Basis, version_faults
from envcheck.matrix.table import Matrix, Table
from envcheck.model.versions import numbers, same_release, series


class Release(NamedTuple):
    version: str
    sources: Sequence[str]
    date: str | None = None
    stream: str = "classic"
    components: Mapping[str, str] = {}
    inferred: Sequence[str] = ()
    basis: Basis = "stated"


class GpuSupport(NamedTuple):
    rocm: Sequence[str]
    sources: Sequence[str]
    supported: Sequence[str] = ()
    deprecated: Sequence[str] = ()
    unsupported: Sequence[str] = ()
    packaged: Sequence[str] = ()
    instinct_only: bool = False
    basis: Basis = "stated"

    def status(self, target: str) -> str | None:
        """`supported`, `deprecated`, `unsupported` or `packaged`; None if the list is silent."""
        statuses = ("supported", "deprecated", "unsupported", "packaged")
        return next((status for status in statuses if target in getattr(self, status)), None)


class SystemSupport(NamedTuple):
    rocm: Sequence[str]
    kernels: Mapping[str, Sequence[str]]
    sources: Sequence[str]
    basis: Basis = "stated"

    def listed(self, os_id: str | None, version: str) -> list[str]:
        """The entries for a system. Point releases count as one: `22.04` is `22.04.5`."""
        entries = (entry.partition(" ") for entry in self.kernels)
        return [
            f"{name} {at}" for name, _, at in entries if name == os_id and same_release(series(at), version)
        ]


class DriverSupport(NamedTuple):
    rocm: Sequence[str]
    amdgpu: Sequence[str]
    sources: Sequence[str]
    basis: Basis = "stated"


class FrameworkSupport(NamedTuple):
    rocm: Sequence[str]
    versions: Mapping[str, Sequence[str]]
    sources: Sequence[str]
    basis: Basis = "stated"


RELEASES = Table("release", Release, "rocm-releases.toml", lambda row: version_faults([row.version]))
GPU_SUPPORT = Table("gpu_support", GpuSupport, "rocm-gpus.toml", lambda row: version_faults(row.rocm))
SYSTEM_SUPPORT = Table(
    "system_support", SystemSupport, "rocm-systems.toml", lambda row: version_faults(row.rocm)
)
DRIVER_SUPPORT = Table(
    "driver_support", DriverSupport, "rocm-drivers.toml", lambda row: version_faults([*row.rocm, *row.amdgpu])
)
FRAMEWORK_SUPPORT = Table(
    "framework_support", FrameworkSupport, "rocm-frameworks.toml", lambda row: version_faults(row.rocm)
)

Support = TypeVar("Support", GpuSupport, SystemSupport, DriverSupport, FrameworkSupport)


def support_for(matrix: Matrix, table: Table[Support], rocm: str | None) -> list[Support]:
    """The rows for a release or, if it has none that are sound, for the rest of its series."""
    rows = [row for row in matrix.rows(table) if row.basis != "suspect"]
    exact = [row for row in rows if any(same_release(rocm, each) for each in row.rocm)]
    return exact or [row for row in rows if rocm and series(rocm) in map(series, row.rocm)]


def releases_of(matrix: Matrix, rocm: str | None) -> list[Release]:
    """The releases that a version could be: one for `6.2.4`, several for `6.2`."""
    return [row for row in matrix.rows(RELEASES) if same_release(rocm, row.version)]


def newest_release(matrix: Matrix) -> Release:
    return max(matrix.rows(RELEASES), key=lambda row: numbers(row.version))


def rocm_from_hip(matrix: Matrix, hip: str) -> str | None:
    """As much of the ROCm version as a HIP version settles: 6.1.40092 is 6.1.1, 6.2.41134 only 6.2."""
    known = [(row.version, row.components.get("hip")) for row in matrix.rows(RELEASES)]
    candidates = [rocm for rocm, its_hip in known if same_release(hip, its_hip)]
    if len(candidates) == 1 and len(numbers(dict(known)[candidates[0]])) > 2 and len(numbers(hip)) > 2:
        return candidates[0]
    same_series = {series(rocm) for rocm, its_hip in known if series(its_hip) == series(hip)}
    if same_series:
        return same_series.pop() if len(same_series) == 1 else None
    # The previews have no row for HIP, and number it as they do themselves.
    return series(hip) if any(series(rocm) == series(hip) for rocm, _ in known) else None


def releases_supporting(matrix: Matrix, target: str) -> list[str]:
    """The releases that list a target as supported, oldest first."""
    found = {rocm for row in matrix.rows(GPU_SUPPORT) if target in row.supported for rocm in row.rocm}
    return sorted(found, key=numbers)
