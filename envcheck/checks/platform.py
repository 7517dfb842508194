"""The operating system, WSL and the PCIe path."""

from __future__ import annotations

from envcheck.checks import Results
from envcheck.matrix import Matrix
from envcheck.matrix.rocm import SYSTEM_SUPPORT, newest_release, support_for
from envcheck.model.report import Rule
from envcheck.model.snapshot import Snapshot
from envcheck.model.text import listing
from envcheck.model.versions import numbers, series
from envcheck.model.visibility import working_gpus

SYSTEM = Rule(
    "os-not-listed",
    "platform",
    "AMD does not list this operating system for this ROCm release. Many others work, above all with a wheel "
    "that brings its own ROCm.",
)
KERNEL = Rule(
    "kernel-not-listed",
    "driver",
    "AMD does not list this kernel for this ROCm release on this system. It matters most with "
    "amdgpu-dkms, which "
    "often fails to compile against a newer kernel.",
)
NEWER = Rule(
    "rocm-newer-than-matrix",
    "platform",
    "This ROCm is newer than the matrix, so its GPUs, systems, drivers and bugs cannot be looked up.",
)
ATOMICS = Rule(
    "pcie-atomics-missing",
    "platform",
    "The PCIe path to the GPU lacks atomic operations, as behind many chipset slots, risers and virtual "
    "machines. "
    "Kernels that use hostcall, for printf or assertions, then fail to launch.",
)
WSL_RUNTIME = Rule(
    "wsl-native-runtime",
    "platform",
    "Under WSL the GPU is reached through /dev/dxg. The HSA runtime that a wheel bundles looks for "
    "/dev/kfd, and finds no GPU.",
    sources=("https://rocm.docs.amd.com/projects/radeon/en/docs-6.3/docs/install/wsl/install-pytorch.html",),
)


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    rocm = snapshot.version("rocm")
    if rocm and numbers(rocm)[:2] > numbers(newest_release(matrix).version)[:2]:
        message = f"ROCm {rocm} is newer than the matrix of {matrix.date}."
        yield NEWER.finding(
            "info",
            message,
            "Upgrade envcheck, or test the stack and run `envcheck matrix record NAME`",
            about=["rocm"],
        )
    elif rocm:
        yield from _system(snapshot, matrix, rocm)
    if without := [gpu for gpu in working_gpus(snapshot) if gpu.pcie_atomics is False and not gpu.integrated]:
        yield ATOMICS.finding(
            "warning",
            f"The PCIe path to the {without[0].target or 'GPU'} has no atomics.",
            "Move the card to a slot that is wired to the CPU; in a virtual machine, enable PCIe atomics "
            "for its root port",
            evidence=[without[0].origin],
        )
    yield from _wsl(snapshot)


def _system(snapshot: Snapshot, matrix: Matrix, rocm: str) -> Results:
    system, rows = snapshot.components.get("os"), support_for(matrix, SYSTEM_SUPPORT, rocm)
    if not system or not system.version or system.variant in (None, "windows") or not rows:
        yield SYSTEM.unchecked(
            f"the matrix lists no systems for ROCm {rocm}"
            if not rows
            else "the Linux distribution is unknown"
        )
        return
    entries = [(row, entry) for row in rows for entry in row.listed(system.variant, system.version)]
    if not entries:
        names = sorted(
            {
                entry if entry.count(".") < 2 else entry.rpartition(".")[0]
                for row in rows
                for entry in row.kernels
            }
        )
        kin = [name for name in names if name.startswith(f"{system.variant} ")]
        install = snapshot.active_install
        is_amds_packages = bool(install and install.layout == "classic")
        yield SYSTEM.finding(
            "warning" if kin and is_amds_packages and all(row.basis == "stated" for row in rows) else "info",
            f"AMD does not list {system.variant} {system.version} for ROCm {rocm}.",
            f"If you meet trouble, use a container based on {listing(kin or names, 4, 'or')}",
            sources=rows[0].sources[:1],
            about=["os", "rocm"],
        )
        return
    kernel = snapshot.version("kernel")
    kernels = sorted({each for row, entry in entries for each in row.kernels[entry]}, key=numbers)
    # In a container the kernel is the host's, and has nothing to do with this system.
    if (
        kernel
        and kernels
        and series(kernel) not in kernels
        and not snapshot.system.container
        and not snapshot.system.wsl
        and snapshot.source != "image"
    ):
        yield KERNEL.finding(
            "info",
            f"AMD lists kernel {listing(kernels, last='or')} for ROCm {rocm} on {system.variant} "
            f"{system.version}; this is {kernel}.",
            f"If you meet trouble, boot kernel {kernels[-1]}",
            sources=rows[0].sources[:1],
            about=["kernel", "rocm"],
        )


def _wsl(snapshot: Snapshot) -> Results:
    install = snapshot.active_install
    if not snapshot.system.wsl or not install or install.layout != "bundled":
        return
    bundled = [
        each.path for each in snapshot.libraries if each.path.startswith(f"{install.path}/libhsa-runtime64")
    ]
    # From ROCm 7.2 the ordinary runtime can reach WSL through librocdxg.
    if bundled and numbers(snapshot.version("rocm")) < (7, 2):
        yield WSL_RUNTIME.finding(
            "warning",
            "torch would load its own HSA runtime, which cannot reach a GPU under WSL.",
            f"rm {bundled[0]}  # torch then loads the one from AMD's ROCm for WSL, in /opt/rocm/lib",
            about=["torch"],
        )
