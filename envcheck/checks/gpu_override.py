"""HSA_OVERRIDE_GFX_VERSION, and the integrated GPU that is picked before the real one."""

from __future__ import annotations

from envcheck.checks import Results
from envcheck.matrix import Matrix
from envcheck.matrix.gpus import gpu_model
from envcheck.matrix.rocm import GPU_SUPPORT, support_for
from envcheck.model.machine import Gpu
from envcheck.model.report import Rule
from envcheck.model.snapshot import Snapshot
from envcheck.model.targets import generation, override_for, target_from_override
from envcheck.model.versions import within
from envcheck.model.visibility import visible_gpus, working_gpus

VARIABLE = "HSA_OVERRIDE_GFX_VERSION"
INVALID = Rule(
    "override-invalid",
    "env-var",
    f"{VARIABLE} is not three numbers such as 10.3.0. The runtime then refuses every GPU.",
    sources=("ROCm/ROCT-Thunk-Interface@rocm-6.2.4:src/topology.c",),
)
INCOMPATIBLE = Rule(
    "override-incompatible",
    "gpu-target",
    f"{VARIABLE} makes a GPU run code for another instruction set. Kernels then fault, hang or reset the GPU.",
    replaces=("gpu-code-missing", "gpu-not-supported"),
)
UNNEEDED = Rule(
    "override-unneeded",
    "gpu-target",
    f"{VARIABLE} is set although this ROCm supports the GPU as it is. It then runs kernels tuned for another.",
)
INTEGRATED = Rule(
    "integrated-gpu-visible",
    "gpu-target",
    "The processor's integrated GPU is visible beside a discrete one. As device 0 it is what `cuda` means; "
    "later in the list, libraries still initialise it and multi-GPU jobs still use it.",
)


def presented_target(snapshot: Snapshot, gpu: Gpu) -> str | None:
    """The target that the runtime reports for a GPU, and so picks code for."""
    if gpu.vendor != "amd":
        return gpu.target
    # A variable with a KFD node's number at its end applies to that node alone.
    node = gpu.origin.split("/")[-2] if gpu.origin.endswith("/properties") else None
    value = snapshot.env.get(f"{VARIABLE}_{node}", snapshot.env.get(VARIABLE, ""))
    return target_from_override(value) or gpu.target


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    for name, value in snapshot.env.items():
        if name.startswith(VARIABLE) and target_from_override(value) is None:
            meant = override_for(value.strip().lower())
            fix = f"export {name}={meant}" if meant else f"unset {name}"
            message = f"{name}={value} is not of the form major.minor.stepping, so the runtime finds no GPU."
            yield INVALID.finding("error", message, fix, about=[name])
    for gpu in {
        (each.target, presented_target(snapshot, each)): each for each in working_gpus(snapshot)
    }.values():
        presented = presented_target(snapshot, gpu)
        if gpu.target and presented and presented != gpu.target:
            yield from _override(snapshot, matrix, gpu.target, presented)
    yield from _integrated(snapshot)


def _override(snapshot: Snapshot, matrix: Matrix, real: str, presented: str) -> Results:
    model, other = gpu_model(matrix, real), gpu_model(matrix, presented)
    setting = f"{VARIABLE}={override_for(presented)}"
    is_supported = any(
        real in row.supported for row in support_for(matrix, GPU_SUPPORT, snapshot.version("rocm"))
    )
    same_family = bool(model and other and model.generic and model.generic == other.generic)
    if real.startswith("gfx101") and presented == "gfx1030" and within(snapshot.version("rocm"), "<=5.2"):
        return  # until ROCm 5.3, RDNA 2's code did run on RDNA 1
    if generation(real) != generation(presented) or (model and other and not same_family):
        stand_in = (
            override_for(model.runs_code_of[-1])
            if model and model.runs_code_of and not is_supported
            else None
        )
        # Within a generation much code does run.
        yield INCOMPATIBLE.finding(
            "error" if generation(real) != generation(presented) or is_supported else "warning",
            f"{setting} makes this {real} run {presented} code, which is for another instruction set.",
            f"unset {VARIABLE}"
            + (f"  # or, if there is then no code for {real}, set it to {stand_in}" if stand_in else ""),
            about=[VARIABLE, real],
        )
    elif is_supported:
        message = f"{setting} is set, but ROCm {snapshot.version('rocm')} supports {real} itself."
        yield UNNEEDED.finding("warning", message, f"unset {VARIABLE}", about=[VARIABLE, real])


def _integrated(snapshot: Snapshot) -> Results:
    gpus = [gpu for gpu in visible_gpus(snapshot) if gpu.bound is not False]
    integrated = next((gpu for gpu in gpus if gpu.integrated), None)
    discrete = [gpu for gpu in gpus if gpu.integrated is False]
    is_chosen_by_hand = "gpus" not in snapshot.complete and any(
        name.endswith("VISIBLE_DEVICES") for name in snapshot.env
    )
    build = snapshot.build()
    if not integrated or not discrete or is_chosen_by_hand or (build and build.accelerator != "rocm"):
        return
    is_first = gpus[0] is integrated and "gpus" in snapshot.complete
    amd = [gpu for gpu in snapshot.gpus if gpu.vendor == "amd"]
    wanted = ",".join(str(index) for index, gpu in enumerate(amd) if any(gpu is each for each in discrete))
    place = "is device 0, ahead of" if is_first else "is visible beside"
    yield INTEGRATED.finding(
        "warning",
        f"The integrated GPU ({integrated.target}) {place} the discrete {discrete[0].target}.",
        f"unset HIP_VISIBLE_DEVICES; export ROCR_VISIBLE_DEVICES={wanted}"
        if "HIP_VISIBLE_DEVICES" in snapshot.env or "ROCR_VISIBLE_DEVICES" in snapshot.env
        else f"export HIP_VISIBLE_DEVICES={wanted}",
        about=["HIP_VISIBLE_DEVICES", integrated.target or ""],
    )
