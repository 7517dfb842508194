"""torch against the packages that are released in step with it."""

from __future__ import annotations

from envcheck.checks import Results
from envcheck.checks.advice import install_beside_torch, pip_install
from envcheck.checks.requirements import declared_on
from envcheck.matrix import Matrix
from envcheck.matrix.basis import is_firm
from envcheck.matrix.torch import TORCH, TorchRelease, torch_release, torch_series
from envcheck.model.builds import is_final
from envcheck.model.report import Rule, Severity
from envcheck.model.snapshot import Snapshot
from envcheck.model.versions import numbers, series, within

MISMATCH = Rule(
    "torch-family-mismatch",
    "package-pair",
    "torchvision or torchaudio is from the release of another torch. Their compiled parts link against torch's "
    "C++ interface, which changes with each minor release; a different patch release is no fault.",
)
PYTHON = Rule(
    "torch-python-mismatch",
    "package-pair",
    "This torch was not released for this Python, so there is no wheel to install.",
)
NUMPY = Rule(
    "numpy-2-with-old-torch",
    "package-pair",
    "torch before 2.3 was compiled against NumPy 1. It imports beside NumPy 2, but every conversion between "
    "tensors and arrays fails with `Numpy is not available`.",
    sources=("https://github.com/pytorch/pytorch/issues/107302",),
)


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    torch = snapshot.version("torch")
    if not torch:
        return
    for name in ("torchvision", "torchaudio"):
        if version := snapshot.version(name):
            yield from _companion(snapshot, matrix, torch, name, version)
    yield from _numpy(snapshot, torch)
    if snapshot.source == "plan":  # anywhere else it has been installed, so it exists
        yield from _python(snapshot, matrix, torch)


def _companion(snapshot: Snapshot, matrix: Matrix, torch: str, name: str, version: str) -> Results:
    release = torch_release(matrix, torch)
    expected = release.companion(name) if release else None
    declared = declared_on(snapshot, name, "torch")
    if declared and declared.is_met:
        # What a compiled package declares outranks a table, unless it declares no version at all.
        if declared.is_bounded:
            return
        declared = None
    if release is None or expected is None:
        if not declared:
            yield MISMATCH.unchecked(f"the matrix does not say which {name} goes with torch {torch}")
        elif not declared.same_series:
            message = f"{name} {version} requires {declared.text}, but torch is {torch}."
            yield MISMATCH.finding(
                "error", message, install_beside_torch(snapshot, matrix, name), about=[name, "torch"]
            )
        return
    if any(series(row.companion(name)) == series(version) for row in torch_series(matrix, torch)):
        return
    made_for = [row for row in matrix.rows(TORCH) if series(row.companion(name)) == series(version)]
    severity = (
        _severity(torch, name, version, release, made_for)
        if not declared or declared.same_series
        else "error"
    )
    if severity == "error" and name == "torchaudio" and snapshot.source == "pasted":
        severity = "warning"  # a stale one is in many a list, and only its import fails
    if severity:
        belongs = f"is for torch {series(made_for[0].version)}" if made_for else "is for another torch"
        yield MISMATCH.finding(
            severity,
            f"{name} {version} {belongs}, but torch is {torch}, which goes with {name} {series(expected)}.",
            install_beside_torch(snapshot, matrix, f"{name}=={expected}" if is_final(torch) else name),
            evidence=[f"{name} requires {declared.text}" if declared else "", snapshot.packages[name].origin],
            sources=release.sources,
            about=[name, "torch"],
        )


def _severity(
    torch: str, name: str, version: str, release: TorchRelease, made_for: list[TorchRelease]
) -> Severity | None:
    if is_final(torch) and is_final(version):
        return "error" if made_for and is_firm(release.basis) else "warning"
    # Nightlies of one day are built together, and torchaudio's numbering has often lagged behind torch's.
    lags = name == "torchaudio" and numbers(version) < numbers(release.torchaudio)
    return None if lags and not is_final(version) else "warning"


def _numpy(snapshot: Snapshot, torch: str) -> Results:
    numpy = snapshot.version("numpy")
    if within(torch, "<2.3") and within(numpy, ">=2"):
        # A later rebuild of an old torch may have been compiled against NumPy 2.
        is_rebuild = not is_final(torch) or "git" in torch
        yield NUMPY.finding(
            "warning" if is_rebuild else "error",
            f"torch {torch} was compiled against NumPy 1 and cannot exchange arrays with numpy {numpy}.",
            pip_install(snapshot, "numpy<2"),
            about=["numpy", "torch"],
        )


def _python(snapshot: Snapshot, matrix: Matrix, torch: str) -> Results:
    release, python = torch_release(matrix, torch), snapshot.version("python")
    if release and release.python and is_final(torch) and within(python, release.python) is False:
        yield PYTHON.finding(
            "warning",
            f"torch {torch} was released for Python {release.python}, but the image has Python {python}.",
            "Choose a base with such a Python, or another torch",
            sources=release.sources,
            about=["torch"],
        )
