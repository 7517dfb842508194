"""Whether the stack has code for the GPUs that a program would get. Binaries outrank the matrix."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envcheck.checks import Results
from envcheck.checks.advice import (
    pip_install,
    runs_any,
    steps,
    switch_torch,
    use_known_good_image,
    use_override,
)
from envcheck.checks.gpu_override import presented_target
from envcheck.matrix import Matrix
from envcheck.matrix.basis import is_firm
from envcheck.matrix.gpus import gpu_model
from envcheck.matrix.rocm import GPU_SUPPORT, releases_supporting, support_for
from envcheck.matrix.torch import published_build, targets_of
from envcheck.model.builds import build_name, is_final
from envcheck.model.machine import Gpu
from envcheck.model.report import Finding, Rule, Severity
from envcheck.model.snapshot import Snapshot
from envcheck.model.targets import is_amd_code, override_for
from envcheck.model.text import listing
from envcheck.model.visibility import working_gpus

MISSING = Rule(
    "gpu-code-missing",
    "gpu-target",
    "A library was not compiled for this GPU. Its first kernel fails with `invalid device function`, "
    "`no kernel image is available` or `hipErrorNoBinaryForGpu`, or rocBLAS aborts for want of a Tensile file.",
    replaces=("gpu-not-supported",),
)
NOT_LISTED = Rule(
    "gpu-not-supported",
    "gpu-target",
    "AMD does not list this GPU for this ROCm release. It may still work, if the libraries have code for it.",
)

# These have kernels for a few GPUs only, by design, and the frameworks fall back without them.
_PARTIAL = (
    "libhipblaslt",
    "libhipsparselt",
    "libaotriton",
    "libMIOpen",
    "libamdhip64",
    "libhsa",
    "librocprof",
    "librocshmem",
    "librocroller",
)
_ESSENTIAL = ("libtorch_", "libroc", "libhip", "libtensorflow", "libmagma")


class Code(NamedTuple):
    """What something is compiled for, and how bad it is if that leaves a GPU out."""

    holder: str
    targets: Sequence[str]
    severity: Severity
    origin: str = ""
    sources: Sequence[str] = ()


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    for vendor in ("amd", "nvidia"):
        gpus = working_gpus(snapshot, vendor)
        codes = list(_known_code(snapshot, matrix, vendor)) if gpus else []
        for gpu in {(gpu.target, gpu.features): gpu for gpu in gpus}.values():
            if gpu.target is None:
                yield MISSING.unchecked(
                    f"the target of {gpu.name or 'PCI device ' + str(gpu.pci_id)} is unknown"
                )
                continue
            target = presented_target(snapshot, gpu) or gpu.target
            features = (*gpu.features, *_xnack(snapshot, gpu))
            if lacking := [code for code in codes if not runs_any(matrix, code.targets, target, features)]:
                yield _missing(snapshot, matrix, gpu, target, lacking, codes)
            if vendor == "amd":
                yield from _not_listed(snapshot, matrix, gpu, has_code=bool(codes) or target != gpu.target)
        yield from _unread(snapshot, vendor, codes) if gpus else ()
    if not snapshot.gpus and "gpus" not in snapshot.complete and snapshot.source != "host":
        yield MISSING.unchecked("no GPU is known; name one with --gpu")


def _xnack(snapshot: Snapshot, gpu: Gpu) -> tuple[str, ...]:
    """Retrying of page faults is off unless HSA_XNACK turns it on, on the Instinct GPUs that can switch."""
    is_settled = any(each.startswith("xnack") for each in gpu.features)
    if is_settled or gpu.target not in ("gfx90a", "gfx942", "gfx950"):
        return ()
    return (
        ("xnack+",)
        if snapshot.env.get("HSA_XNACK") == "1"
        else ("xnack-",)
        if "env" in snapshot.complete
        else ()
    )


def _known_code(snapshot: Snapshot, matrix: Matrix, vendor: str) -> Iterator[Code]:
    build, install = snapshot.build(), snapshot.active_install
    accelerator = "rocm" if vendor == "amd" else "cuda"
    binaries = list(_in_libraries(snapshot, vendor))
    yield from binaries
    if vendor == "amd" and install and install.gpu_targets and not binaries:
        yield Code(f"ROCm {snapshot.version('rocm')}", install.gpu_targets, "error", install.path)
    if (
        not build
        or build.accelerator != accelerator
        or any(code.holder.startswith("libtorch") for code in binaries)
    ):
        return
    version = snapshot.version("torch") or ""
    holder = f"torch {version}" if "+" in version else f"torch {version} for {build_name(build)}"
    if build.gpu_targets:
        yield Code(holder, build.gpu_targets, "error", build.origin)
    elif (
        (row := published_build(matrix, version, build))
        and _is_from_pytorch_org(version, row.tag)
        and (known := targets_of(matrix, row))
    ):
        # CUDA builds may add PTX, which later GPUs compile for themselves, and the tables do not record it.
        certain = is_firm(known.basis) and is_final(version) and vendor == "amd"
        yield Code(holder, known.gpu_targets, "error" if certain else "warning", sources=known.sources)


def _is_from_pytorch_org(version: str, tag: str) -> bool:
    local = version.partition("+")[2]
    return local == tag or (not local and tag.startswith("cu") and is_final(version))


def _in_libraries(snapshot: Snapshot, vendor: str) -> Iterator[Code]:
    has_framework = any(".so" not in name for library in snapshot.libraries for name in library.processes)
    for library in snapshot.libraries:
        name = posixpath.basename(library.path)
        targets = [code for code in library.gpu_targets or () if is_amd_code(code) == (vendor == "amd")]
        # NVIDIA's own libraries split their kernels by architecture, so only the framework's are judged.
        if (
            not targets
            or name.startswith(_PARTIAL)
            or (vendor == "nvidia" and not name.startswith("libtorch_cuda."))
        ):
            continue
        is_unused = (
            has_framework and bool(library.processes) and all(".so" in each for each in library.processes)
        )
        if not is_unused:
            is_essential = name.startswith(_ESSENTIAL) or not has_framework or "jax" in library.processes
            yield Code(
                name.partition(".so")[0], targets, "error" if is_essential else "warning", library.path
            )


def _missing(
    snapshot: Snapshot, matrix: Matrix, gpu: Gpu, target: str, lacking: list[Code], codes: list[Code]
) -> Finding:
    lacking = sorted(lacking, key=lambda code: code.severity != "error")
    shown = (
        target
        if target == gpu.target
        else f"{target}, which HSA_OVERRIDE_GFX_VERSION makes of this {gpu.target}"
    )
    variants = {code for each in lacking for code in each.targets if code.startswith(f"{target}:")}
    verb = "has" if len(lacking) == 1 else "have"
    return MISSING.finding(
        lacking[0].severity,
        f"{listing((code.holder for code in lacking), 4)} {verb} no code for {shown}"
        + (f" in its present mode, only for {listing(sorted(variants))}." if variants else "."),
        _xnack_fix(variants) or _fix(snapshot, matrix, gpu, target, codes),
        evidence=[f"{code.origin or code.holder}: {' '.join(code.targets)}" for code in lacking[:3]],
        sources=[source for code in lacking for source in code.sources],
        about=[*(["torch"] if "torch" in lacking[0].holder else []), gpu.target or target],
    )


def _xnack_fix(variants: set[str]) -> str | None:
    modes = {"1" if "xnack+" in code else "0" for code in variants if "xnack" in code}
    return f"export HSA_XNACK={modes.pop()}" if len(modes) == 1 else None


def _fix(snapshot: Snapshot, matrix: Matrix, gpu: Gpu, target: str, codes: list[Code]) -> str:
    def all_run(candidate: str) -> bool:
        return all(
            runs_any(matrix, code.targets, candidate)
            for code in codes
            if code.severity == "error" or len(codes) == 1
        )

    real, build, install = gpu.target or target, snapshot.build(), snapshot.active_install
    if target != real and all_run(real):
        return "unset HSA_OVERRIDE_GFX_VERSION"
    if install and install.layout == "pip":
        wanted = f"rocm[libraries,device-{real}]=={snapshot.version('rocm-sdk-core')}"
        return f"{pip_install(snapshot, wanted, f'amd-torch-device-{real}')}  # from the index that ROCm came from"
    is_gpu_build = build is not None and build.accelerator in ("rocm", "cuda")
    model = gpu_model(matrix, real) if gpu.vendor == "amd" else None
    stand_in = next((each for each in model.runs_code_of if all_run(each)), None) if model else None
    return (
        steps(
            switch_torch(snapshot, matrix, build.accelerator, build) if build and is_gpu_build else None,
            use_override(stand_in) if stand_in else None,
            use_known_good_image(snapshot, matrix) if gpu.vendor == "amd" else None,
        )
        or f"Install a build that has code for {real}, or compile one"
    )


def _not_listed(snapshot: Snapshot, matrix: Matrix, gpu: Gpu, *, has_code: bool) -> Results:
    rocm, target = snapshot.version("rocm"), gpu.target or ""
    rows = [row for row in support_for(matrix, GPU_SUPPORT, rocm) if not row.instinct_only] if rocm else []
    if not rows or any(target in row.supported for row in rows):
        return
    status = next(filter(None, (row.status(target) for row in rows)), None)
    says = {"deprecated": "has deprecated", "unsupported": "no longer supports"}.get(
        status or "", "does not list"
    )
    releases, model = releases_supporting(matrix, target), gpu_model(matrix, target)
    stand_in = (
        next((each for each in model.runs_code_of if any(each in row.supported for row in rows)), None)
        if model
        else None
    )
    yield NOT_LISTED.finding(
        "info" if has_code or status in ("deprecated", "packaged") or not model else "warning",
        f"AMD {says} {target} for ROCm {rocm}."
        if says == "does not list"
        else f"ROCm {rocm} {says} {target}.",
        steps(
            f"If kernels fail to load: export HSA_OVERRIDE_GFX_VERSION={override_for(stand_in)}"
            if stand_in and not has_code
            else None,
            f"ROCm {releases[0]} is the first to list it, and {releases[-1]} the last" if releases else None,
        )
        or "Test it with `envcheck probe --live`",
        sources=rows[0].sources[:2],
        about=[target, "rocm"],
    )


def _unread(snapshot: Snapshot, vendor: str, codes: list[Code]) -> Results:
    unread = [
        posixpath.basename(library.path) for library in snapshot.libraries if library.gpu_targets is None
    ]
    build = snapshot.build()
    if unread:
        yield MISSING.unchecked(f"the GPU code in {listing(unread, 3)} could not be read")
    elif not codes and build and build.accelerator == ("rocm" if vendor == "amd" else "cuda"):
        yield MISSING.unchecked("nothing says which GPUs this torch was compiled for")
