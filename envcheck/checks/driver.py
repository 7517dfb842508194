"""The kernel driver against user space."""

from __future__ import annotations

from envcheck.checks import Results
from envcheck.checks.advice import steps, switch_torch
from envcheck.matrix import Matrix
from envcheck.matrix.rocm import DRIVER_SUPPORT, support_for
from envcheck.matrix.torch import cuda_series
from envcheck.model.report import Rule
from envcheck.model.snapshot import Snapshot
from envcheck.model.text import listing
from envcheck.model.versions import numbers, series

NOT_LOADED = Rule(
    "driver-not-loaded",
    "driver",
    "A GPU is on the PCI bus, but no compute driver has taken it on: the module is blacklisted, was not built "
    "for this kernel, was refused by Secure Boot, or does not know the card.",
    replaces=("device-missing", "dkms-not-built"),
)
DKMS_NOT_BUILT = Rule(
    "dkms-not-built",
    "driver",
    "amdgpu-dkms is installed but has no module for the running kernel, so the kernel's own driver is in use.",
)
REBOOT = Rule(
    "driver-reboot-needed",
    "driver",
    "The loaded amdgpu module is not the one that is installed. The next boot will change the driver.",
)
SKEW = Rule(
    "driver-userspace-skew",
    "driver",
    "The amdgpu driver's release is outside the range that AMD lists for this ROCm. A container brings its own "
    "ROCm, but always uses the host's driver.",
)
CUDA_TOO_OLD = Rule(
    "cuda-driver-too-old",
    "driver",
    "The NVIDIA driver is older than the CUDA that torch was built with needs. The system's CUDA toolkit "
    "plays no part.",
)


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    yield from _not_loaded(snapshot)
    yield from _dkms(snapshot)
    yield from _skew(snapshot, matrix)
    yield from _cuda(snapshot, matrix)


def _not_loaded(snapshot: Snapshot) -> Results:
    system, build = snapshot.system, snapshot.build()
    for vendor, module, accelerator in (("amd", "amdgpu", "rocm"), ("nvidia", "nvidia", "cuda")):
        gpus = [gpu for gpu in snapshot.gpus if gpu.vendor == vendor]
        others_work = any(gpu.bound for gpu in snapshot.gpus)
        is_wanted = build.accelerator == accelerator if build else not others_work
        if not gpus or not is_wanted or any(gpu.bound is not False for gpu in gpus):
            continue
        kernel = snapshot.version("kernel")
        if vendor == "amd" and system.blacklisted_in:
            cause, fix = (
                f"it is disabled in {system.blacklisted_in}",
                f"Remove that entry from {system.blacklisted_in}, then: sudo modprobe amdgpu",
            )
        elif vendor == "amd" and system.dkms_kernels is not None and kernel not in system.dkms_kernels:
            cause, fix = f"DKMS has not built it for kernel {kernel}", _dkms_fix(snapshot)
        else:
            is_loaded = module in (system.modules or ())
            cause = (
                "the module is loaded but has refused the card" if is_loaded else "the module is not loaded"
            )
            fix = f"sudo modprobe {module}; sudo dmesg | grep -i {module}"
        card = gpus[0].target or f"PCI id {gpus[0].pci_id}"
        yield NOT_LOADED.finding(
            "error",
            f"The {module} driver is not running the GPU ({card}): {cause}.",
            fix,
            evidence=[gpus[0].origin],
            about=[module],
        )


def _dkms_fix(snapshot: Snapshot) -> str:
    built = snapshot.system.dkms_kernels
    return steps(
        "sudo dkms autoinstall  # needs this kernel's headers; if it fails, see "
        "/var/lib/dkms/amdgpu/*/build/make.log",
        f"Or boot kernel {built[-1]}, which has the module" if built else None,
    )


def _dkms(snapshot: Snapshot) -> Results:
    loaded, installed = snapshot.components.get("amdgpu"), snapshot.version("amdgpu-dkms")
    kernel, built = snapshot.version("kernel"), snapshot.system.dkms_kernels
    if kernel and built is not None and kernel not in built and not (loaded and loaded.variant == "dkms"):
        message = f"amdgpu-dkms has no module for the running kernel, {kernel}."
        evidence = [f"built for: {listing(built) or 'no kernel'}"]
        yield DKMS_NOT_BUILT.finding(
            "warning", message, _dkms_fix(snapshot), evidence=evidence, about=["amdgpu", "kernel"]
        )
    elif (
        loaded
        and installed
        and loaded.variant == "dkms"
        and numbers(loaded.version)[:3] != numbers(installed)[:3]
    ):
        message = f"The loaded amdgpu module is {loaded.version}, but amdgpu-dkms {installed} is installed."
        yield REBOOT.finding("warning", message, "sudo reboot", about=["amdgpu"])


def _skew(snapshot: Snapshot, matrix: Matrix) -> Results:
    rocm, driver = snapshot.version("rocm"), snapshot.version("amdgpu-release")
    if not rocm or not (driver or "amdgpu" in snapshot.components):
        return
    rows = support_for(matrix, DRIVER_SUPPORT, series(rocm))
    if not driver or not rows:
        why = (
            f"the matrix lists no drivers for ROCm {rocm}"
            if driver
            else "the loaded module does not say which driver release it is"
        )
        yield SKEW.unchecked(why)
        return
    listed = sorted({series(each) for row in rows for each in row.amdgpu}, key=numbers)
    have = numbers(driver)[:2]
    newest_known = max(numbers(each)[:2] for row in matrix.rows(DRIVER_SUPPORT) for each in row.amdgpu)
    if (
        series(driver) == series(rocm)
        or numbers(listed[0]) <= have <= numbers(listed[-1])
        or have > newest_known
    ):
        return
    is_older = have < numbers(listed[0])
    yield SKEW.finding(
        "warning",
        f"The amdgpu driver, of release {driver}, is {'older' if is_older else 'newer'} than AMD lists "
        f"for ROCm {rocm}.",
        f"Install an amdgpu driver from {listed[0]} to {listed[-1]} on the host, or use a ROCm nearer to "
        "the driver",
        evidence=[snapshot.components["amdgpu-release"].origin],
        sources=rows[0].sources,
        about=["amdgpu-release", "rocm"],
    )


def _cuda(snapshot: Snapshot, matrix: Matrix) -> Results:
    build, driver = snapshot.build(), snapshot.version("nvidia-driver")
    if not build or build.accelerator != "cuda" or build.sees_gpu or not driver:
        return
    needs = cuda_series(matrix, build.version) if build.version else None
    if needs is None:
        yield CUDA_TOO_OLD.unchecked(
            f"the matrix has no driver for CUDA {build.version or 'of an unknown version'}"
        )
    elif numbers(driver) < numbers(needs.driver):
        # NVIDIA's forward-compatibility package gives a data-centre GPU a newer libcuda than its driver's.
        may_be_bridged = "compat" in snapshot.env.get("LD_LIBRARY_PATH", "") or "CUDA_VERSION" in snapshot.env
        older_torch = switch_torch(snapshot, matrix, "cuda")
        yield CUDA_TOO_OLD.finding(
            "warning" if may_be_bridged else "error",
            f"torch is built with CUDA {build.version}, which needs NVIDIA driver {needs.driver} or "
            f"later; this is {driver}.",
            steps(
                older_torch,
                f"{'Or upgrade' if older_torch else 'Upgrade'} the driver to "
                f"{needs.toolkit_driver or needs.driver} or later",
            ),
            evidence=[snapshot.components["nvidia-driver"].origin, build.origin],
            sources=needs.sources,
            about=["torch", "nvidia-driver"],
        )
