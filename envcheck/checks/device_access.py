"""Whether this user, in this container, can open the GPUs."""

from __future__ import annotations

from envcheck.checks import Results
from envcheck.checks.advice import steps
from envcheck.matrix import Matrix
from envcheck.model.machine import DeviceNode, System
from envcheck.model.report import Finding, Rule, Severity
from envcheck.model.snapshot import Snapshot
from envcheck.model.text import listing

MISSING = Rule(
    "device-missing",
    "device-access",
    "A GPU's device node does not exist here. In a container it has to be passed in when the container starts.",
)
DENIED = Rule(
    "device-denied",
    "device-access",
    "This user may not open a GPU's device node: it belongs to a group that they are not in, or the "
    "container or "
    "job was not granted the device. Programs then report that there is no GPU.",
)
FAILED = Rule(
    "device-failed",
    "driver",
    "The device node can be reached, but the driver refuses to open it. The kernel's log says why.",
)
NO_GPU = Rule(
    "no-gpu",
    "device-access",
    "A GPU build is installed, but this machine has no such GPU. On a login or build node that is as it "
    "should be.",
)

_FLAGS = {
    "podman": "--device /dev/kfd --device /dev/dri --group-add keep-groups",
    "apptainer": "--rocm",
    "kubernetes": "the resource limit `amd.com/gpu: 1`",
}
_OVERFLOW_GROUPS = ("nogroup", "nobody", "65534")


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    system, build = snapshot.system, snapshot.build()
    amd = [gpu for gpu in snapshot.gpus if gpu.vendor == "amd"]
    has_rocm = (
        build.accelerator == "rocm"
        if build
        else "rocm" in snapshot.components or "hip" in snapshot.components
    )
    uses_amd = has_rocm or (not build and any(not gpu.integrated for gpu in amd))
    nodes = [
        node
        for node in system.devices
        if ("nvidia" in node.path and bool(build) and not has_rocm)
        or ("nvidia" not in node.path and uses_amd)
    ]
    # With no driver loaded there is no node to open, and the driver check says so.
    has_driver = any(gpu.bound is not False for gpu in snapshot.gpus) or "amdgpu" in snapshot.components
    expects_gpu = (
        has_driver
        or system.wsl
        or (not snapshot.gpus and (snapshot.source == "pasted" or bool(system.container)))
    )
    if expects_gpu and (missing := [node.path for node in nodes if node.state == "missing"]):
        is_sure = has_driver or system.wsl or snapshot.source == "pasted"
        yield _missing(system, missing, "error" if is_sure else "warning")
    elif has_rocm and build and not snapshot.gpus and "gpus" in snapshot.complete:
        message = "torch is built for ROCm, but this machine has no AMD GPU."
        yield NO_GPU.finding("info", message, "To judge it for another machine: envcheck probe --gpu gfx942")
    if denied := [node for node in nodes if node.state in ("denied", "blocked")]:
        yield _denied(system, denied)
    for node in nodes:
        if node.state == "failed":
            message = f"{node.path} cannot be opened: {node.detail}."
            yield FAILED.finding("error", message, "sudo dmesg | grep -i -e amdgpu -e kfd", about=[node.path])
    if uses_amd and amd and not any(node.state != "unknown" for node in nodes):
        yield DENIED.unchecked(
            "access to /dev/kfd can be tried only by running `envcheck probe` on the machine"
        )


def _missing(system: System, paths: list[str], severity: Severity) -> Finding:
    if system.wsl:
        fix = (
            "Start the container with --device /dev/dxg"
            if system.container
            else "Use WSL 2, with AMD's Windows driver for WSL"
        )
    elif "nvidia" in paths[0]:
        fix = "Start the container with --gpus all" if system.container else "sudo nvidia-modprobe -u -c 0"
    elif system.container:
        fix = f"Start the container with {_container_flags(system)}"
    else:
        fix = f"sudo modprobe amdgpu  # in a container, start it with {_container_flags(system)}"
    where = " in this container" if system.container else ""
    return MISSING.finding(
        severity,
        f"{listing(paths, 3)} {'does' if len(paths) == 1 else 'do'} not exist{where}.",
        fix,
        about=paths[:1],
    )


def _denied(system: System, nodes: list[DeviceNode]) -> Finding:
    groups = sorted({node.group for node in nodes if node.group and node.group not in system.groups})
    if any(node.state == "blocked" for node in nodes):
        fix = (
            f"Start the container with {_container_flags(system)}"
            if system.container
            else "Ask the scheduler for a GPU, as in `srun --gpus 1`"
        )
    elif system.container and set(groups) & set(_OVERFLOW_GROUPS):
        fix = "The device's group is unmapped in this rootless container. With Podman, add --group-add keep-groups"
    elif system.container:
        flags = (
            f"--group-add {group}" if group.isdigit() else f"--group-add $(stat -c %g {nodes[0].path})"
            for group in groups or ["render"]
        )
        fix = f"Start the container with {' '.join(dict.fromkeys(flags))}"
    elif groups and groups != ["root"]:
        fix = f'sudo usermod -aG {",".join(groups)} "$USER"  # then log in again'
    else:
        fix = steps(
            f"sudo chgrp render {nodes[0].path} && sudo chmod g+rw {nodes[0].path}",
            'sudo usermod -aG render "$USER"  # then log in again',
        )
    return DENIED.finding(
        "error",
        f"This user cannot open {listing((node.path for node in nodes), 3)}.",
        fix,
        evidence=[
            f"{node.path}: {node.detail or 'denied'}, group {node.group or 'unknown'}" for node in nodes[:2]
        ],
        about=[nodes[0].path],
    )


def _container_flags(system: System) -> str:
    return _FLAGS.get(system.container or "", "--device /dev/kfd --device /dev/dri --group-add video")
