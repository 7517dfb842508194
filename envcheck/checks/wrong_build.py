"""Packages built for another accelerator than the machine's, or than each other's."""

from __future__ import annotations

from envcheck.checks import Results
from envcheck.checks.advice import (
    install_beside_torch,
    pip_install,
    steps,
    switch_torch,
    use_known_good_image,
)
from envcheck.matrix import Matrix
from envcheck.matrix.torch import torch_release
from envcheck.model.builds import build_name, is_final, public_version
from envcheck.model.report import Rule, Severity
from envcheck.model.snapshot import Build, Snapshot
from envcheck.model.text import listing
from envcheck.model.versions import numbers, series

TORCH_BUILD = Rule(
    "torch-wrong-build",
    "wrong-build",
    "torch is built for the CPU or for another vendor's GPUs, so it cannot see this machine's. A plain "
    "`pip install torch`, or any package that depends on torch, brings the CUDA build.",
    replaces=("gpu-code-missing", "cuda-driver-too-old"),
)
MIXED = Rule(
    "mixed-builds",
    "wrong-build",
    "torchvision, torchaudio or another extension was compiled against a torch for a different "
    "accelerator. Its "
    "operators then fail to load, as in `operator torchvision::nms does not exist`.",
)
FRAMEWORK_BUILD = Rule(
    "framework-wrong-build",
    "wrong-build",
    "TensorFlow, JAX or another GPU package is installed without its ROCm build, and will not use an AMD GPU.",
)

_EXTENSIONS = ("torchvision", "torchaudio", "vllm", "xformers", "flash-attn", "torchcodec")
_ROCM_BUILD_OF = {
    "tensorflow": "tensorflow-rocm",
    "tensorflow-gpu": "tensorflow-rocm",
    "jax-cuda": "the jax-rocm plug-in for your ROCm",
    "cupy-cuda": "the cupy-rocm wheel for your ROCm",
    "onnxruntime-gpu": "onnxruntime-rocm",
}


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    build = snapshot.build()
    if build:
        wrong = list(_torch_against_machine(snapshot, matrix, build))
        yield from wrong
        yield from _extensions(snapshot, matrix, build, torch_is_wrong=bool(wrong))
    elif "torch" in snapshot.packages:
        yield TORCH_BUILD.unchecked("nothing says which accelerator torch is built for")
    if _wanted(snapshot) == "rocm":
        yield from _other_frameworks(snapshot, uses_torch=bool(build and build.accelerator == "rocm"))


def _wanted(snapshot: Snapshot) -> str | None:
    """The accelerator that the machine, or failing that the image, is evidently meant for."""
    vendors = {gpu.vendor for gpu in snapshot.gpus if not gpu.integrated} or {
        gpu.vendor for gpu in snapshot.gpus
    }
    if vendors:
        return None if len(vendors) > 1 else "rocm" if "amd" in vendors else "cuda"
    is_for_rocm = snapshot.source in ("plan", "image") and "rocm" in snapshot.components
    return "rocm" if is_for_rocm else None


def _torch_against_machine(snapshot: Snapshot, matrix: Matrix, build: Build) -> Results:
    wanted = _wanted(snapshot)
    has_its_gpu = any(
        gpu.vendor == {"rocm": "amd", "cuda": "nvidia"}.get(build.accelerator) for gpu in snapshot.gpus
    )
    if wanted is None or wanted == build.accelerator or has_its_gpu or build.sees_gpu:
        return
    gpus = listing(sorted({gpu.target or gpu.name or "unknown" for gpu in snapshot.gpus}))
    vendor, name = ("AMD", "ROCm") if wanted == "rocm" else ("NVIDIA", "CUDA")
    where = (
        f"the {vendor} GPU here ({gpus})"
        if gpus
        else f"the AMD GPUs that this ROCm {snapshot.version('rocm')} image is for"
    )
    # A CPU build may be meant on an NVIDIA machine, or on a laptop with no ROCm and only an integrated GPU.
    is_laptop = "rocm" not in snapshot.components and all(gpu.integrated for gpu in snapshot.gpus)
    on_purpose = build.accelerator == "cpu" and (wanted == "cuda" or is_laptop)
    yield TORCH_BUILD.finding(
        "warning" if on_purpose else "error",
        f"torch {snapshot.version('torch') or 'as installed here'} is a {build_name(build).split()[0]} build"
        f" and cannot use {where}. It needs the {name} build.",
        steps(
            switch_torch(snapshot, matrix, wanted),
            use_known_good_image(snapshot, matrix) if wanted == "rocm" else None,
        )
        or f"Install a {name} build of torch that has code for {gpus}",
        evidence=[f"built for {build_name(build)}: {build.origin}"],
        about=["torch"],
    )


def _extensions(snapshot: Snapshot, matrix: Matrix, torch: Build, *, torch_is_wrong: bool) -> Results:
    for name in _EXTENSIONS:
        build = snapshot.build(name)
        severity = _clash(name, torch, build) if build else None
        # One that suits the machine is not at fault beside a torch that does not.
        if not build or not severity or (torch_is_wrong and name not in ("torchvision", "torchaudio")):
            continue
        version = snapshot.version(name) or ""
        release = torch_release(matrix, snapshot.version("torch"))
        paired = release.companion(name) if release and name in ("torchvision", "torchaudio") else None
        pin = paired if is_final(snapshot.version("torch") or "") else None
        fix = install_beside_torch(
            snapshot,
            matrix,
            f"{name}=={pin or public_version(version)}" if pin or is_final(version) else name,
        )
        yield MIXED.finding(
            severity,
            f"{name} {version} is built for {build_name(build)}, but torch {snapshot.version('torch')} "
            f"for {build_name(torch)}.",
            "Reinstall torch and its family together, with the command above" if torch_is_wrong else fix,
            evidence=[build.origin, torch.origin],
            about=[name, "torch"],
        )


def _clash(name: str, torch: Build, other: Build) -> Severity | None:
    in_family = name in ("torchvision", "torchaudio")
    if other.accelerator != torch.accelerator:
        # A CPU build loads beside any torch of its version, and lacks only the GPU operators.
        if other.accelerator == "cpu" and name != "torchvision":
            return "warning" if in_family else None
        return "error"
    if (
        not in_family
        or not torch.version
        or not other.version
        or series(torch.version) == series(other.version)
    ):
        return None
    # Both check the CUDA major version on import; a ROCm major changes the libraries' sonames.
    return "error" if numbers(torch.version)[0] != numbers(other.version)[0] else "warning"


def _other_frameworks(snapshot: Snapshot, *, uses_torch: bool) -> Results:
    with_rocm = {
        name.partition("-")[0]
        for name, each in snapshot.packages.items()
        if each.build and each.build.accelerator == "rocm"
    }
    reported: set[str] = set()
    for name, package in snapshot.packages.items():
        family = name.partition("-")[0]
        instead = next((rocm for start, rocm in _ROCM_BUILD_OF.items() if name.startswith(start)), None)
        if (
            instead
            and package.build
            and package.build.accelerator != "rocm"
            and family not in with_rocm | reported
        ):
            reported.add(family)
            # Beside a working torch it is most often a dependency that never needs the GPU.
            yield FRAMEWORK_BUILD.finding(
                "info" if uses_torch else "error",
                f"{name} {package.version} is a {build_name(package.build)} build and will not use an AMD GPU.",
                f"Uninstall {name}, then install {instead}"
                if " " in instead
                else f"Uninstall {name}, then: {pip_install(snapshot, instead)}",
                evidence=[package.build.origin],
                about=[name],
            )
