"""The verdict. `known-good` needs somebody's word for it: a recorded stack, or AMD's own tables."""

from __future__ import annotations

from collections.abc import Sequence

from envcheck.matrix import Matrix
from envcheck.matrix.basis import is_firm
from envcheck.matrix.rocm import FRAMEWORK_SUPPORT, GPU_SUPPORT, SYSTEM_SUPPORT, releases_of, support_for
from envcheck.matrix.stacks import STACKS, Stack, has_software_of, suits
from envcheck.matrix.torch import published_build
from envcheck.model.builds import is_final
from envcheck.model.report import Finding, Verdict
from envcheck.model.snapshot import Snapshot
from envcheck.model.text import listing
from envcheck.model.versions import series
from envcheck.model.visibility import working_gpus

# A warning of these kinds means that this is not quite the stack that the tables speak of.
_DEPARTURES = ("wrong-build", "driver", "gpu-target", "library", "known-bug")
_FRAMEWORKS = {"torch": "torch", "tensorflow-rocm": "tensorflow", "jax": "jax"}


def decide(snapshot: Snapshot, matrix: Matrix, findings: Sequence[Finding]) -> tuple[Verdict, str]:
    """The verdict, and the reason for it."""
    if errors := [finding.id for finding in findings if finding.severity == "error"]:
        return "incompatible", f"fix {listing(dict.fromkeys(errors), 3)}"
    rocm = snapshot.version("rocm")
    # Every shipped row is a ROCm stack, so other machines need not load them.
    rows = matrix.rows(STACKS) if rocm else matrix.site_rows(STACKS)
    if stack := next((row for row in rows if _is_stack(snapshot, matrix, row)), None):
        return "known-good", f"it matches {stack.name}"
    if not rocm:
        return "untested", "no recorded stack matches, and AMD's tables need a ROCm release"
    departure = next(
        (each for each in findings if each.severity == "warning" and each.kind in _DEPARTURES), None
    )
    if doubt := f"see {departure.id}" if departure else _doubt(snapshot, matrix, rocm):
        return "untested", doubt
    return "known-good", f"its parts are all listed for ROCm {rocm}"


def _is_stack(snapshot: Snapshot, matrix: Matrix, stack: Stack) -> bool:
    gpus = [
        *working_gpus(snapshot),
        *(working_gpus(snapshot, "nvidia") if stack.accelerator == "cuda" else ()),
    ]
    return has_software_of(snapshot, stack) and all(suits(matrix, stack, gpu.target or "") for gpu in gpus)


def _doubt(snapshot: Snapshot, matrix: Matrix, rocm: str) -> str | None:
    """The first part of the stack that no firm row vouches for."""
    if not any(is_firm(row.basis) for row in releases_of(matrix, rocm)):
        return f"the matrix has no firm facts on ROCm {rocm}"
    supported = {
        each for row in support_for(matrix, GPU_SUPPORT, rocm) if is_firm(row.basis) for each in row.supported
    }
    for gpu in working_gpus(snapshot):
        if gpu.target not in supported:
            return f"{gpu.target or 'the GPU'} is not listed for ROCm {rocm}"
    system = snapshot.components.get("os")
    systems = [row for row in support_for(matrix, SYSTEM_SUPPORT, rocm) if is_firm(row.basis)]
    if not system or not any(row.listed(system.variant, system.version) for row in systems):
        return f"the operating system is {'not listed for ROCm ' + rocm if system else 'unknown'}"
    installed = [name for name in _FRAMEWORKS if name in snapshot.packages]
    if not installed:
        return "no framework was found"
    return (
        None
        if _is_listed(snapshot, matrix, installed[0], rocm)
        else f"{installed[0]} {snapshot.version(installed[0])} is not listed for ROCm {rocm}"
    )


def _is_listed(snapshot: Snapshot, matrix: Matrix, name: str, rocm: str) -> bool:
    version, build = snapshot.version(name) or "", snapshot.build(name)
    if name == "torch":
        if not build or build.accelerator != "rocm" or series(build.version or rocm) != series(rocm):
            return False
        if is_final(version) and published_build(matrix, version, build):
            return True
    rows = (row for row in support_for(matrix, FRAMEWORK_SUPPORT, rocm) if is_firm(row.basis))
    return ".dev" not in version and any(
        series(version) in map(series, row.versions.get(_FRAMEWORKS[name], ())) for row in rows
    )
