"""A Snapshot as labelled lines, for the terminal and for Markdown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from envcheck.model.builds import HEADLINE_PACKAGES, build_name
from envcheck.model.libraries import Library
from envcheck.model.machine import Gpu
from envcheck.model.snapshot import Component, Install, Package, Snapshot
from envcheck.model.text import size_text

Row = tuple[str, str]

_NAMES = {
    "rocm": "ROCm",
    "hip": "HIP",
    "rocr": "ROCr",
    "miopen": "MIOpen",
    "rocblas": "rocBLAS",
    "hipblaslt": "hipBLASLt",
    "rccl": "RCCL",
    "cuda": "CUDA",
}
_PARTS = ("hip", "rocr", "miopen", "rocblas", "rccl")


def summary(snapshot: Snapshot) -> list[Row]:
    """The stack at a glance."""
    system, components, python = snapshot.system, snapshot.components, snapshot.components.get("python")
    place = ("WSL" if system.wsl else None, system.container and f"in a container ({system.container})")
    rows = [
        ("System", _joined(*_components(snapshot, "os", "kernel", "glibc"), *place)),
        ("Driver", _joined(*_components(snapshot, "amdgpu", "amdgpu-release", "nvidia-driver"))),
        ("GPUs", _gpus(snapshot)),
        ("ROCm", _joined(_rocm(snapshot), *_components(snapshot, *_PARTS))),
        ("Also here", _joined(*(_install(each) for each in snapshot.installs if not each.active))),
        ("Python", f"{python.version} {_path(python.origin)}".strip() if python else ""),
        (
            "Packages",
            _joined(
                *(
                    _package(name, snapshot.packages[name])
                    for name in HEADLINE_PACKAGES
                    if name in snapshot.packages
                )
            ),
        ),
        (
            "Variables",
            _joined(
                *(
                    f"{name}={value}"
                    for name, value in snapshot.env.items()
                    if "VISIBLE_DEV" in name or "OVERRIDE" in name
                )
            ),
        ),
        ("Libraries", _library_count(snapshot)),
        ("Live", _joined(*(f"{step.name} {step.outcome}" for step in snapshot.live))),
    ]
    return [
        (label, text) for label, text in rows if text and (components or label != "GPUs" or snapshot.gpus)
    ]


def details(snapshot: Snapshot) -> list[tuple[str, list[Row]]]:
    """Every fact, in titled sections."""
    sections = {
        "Components": [
            (name, _joined(each.version, each.variant, each.commit, each.origin))
            for name, each in snapshot.components.items()
        ],
        "ROCm installs": [(each.path, _install_in_full(each)) for each in snapshot.installs],
        "GPUs": [(str(index), _gpu_in_full(gpu)) for index, gpu in enumerate(snapshot.gpus)],
        "Machine": [(label, text) for label, text in _machine(snapshot) if text],
        "Variables": list(snapshot.env.items()),
        "Libraries": [
            (each.soname or each.path.rpartition("/")[2], _library(each)) for each in snapshot.libraries
        ],
        "Packages": [
            (name, _joined(each.version, each.editable and f"editable in {each.location}"))
            for name, each in snapshot.packages.items()
        ],
    }
    return [(title, rows) for title, rows in sections.items() if rows]


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _path(origin: str) -> str:
    return f"({origin})" if origin.startswith("/") else ""


def _components(snapshot: Snapshot, *names: str) -> Iterator[str]:
    return (_component(name, snapshot.components[name]) for name in names if name in snapshot.components)


def _component(name: str, component: Component) -> str:
    if name == "os":
        return f"{component.variant or ''} {component.version}".strip()
    if component.variant == "in-tree":
        return f"{name} (in-tree)"
    note = _joined(component.variant, component.variant and (component.commit or "")[:10])
    return " ".join(filter(None, (_NAMES.get(name, name), component.version, note and f"({note})")))


def _rocm(snapshot: Snapshot) -> str:
    install = snapshot.active_install
    where = (
        ""
        if not install
        else "(bundled with torch)"
        if install.layout == "bundled"
        else f"({install.layout}, {install.path})"
    )
    return f"{snapshot.version('rocm') or ''} {where}".strip()


def _install(install: Install) -> str:
    release = install.components.get("rocm")
    return f"ROCm {release.version + ' ' if release else ''}in {install.path}"


def _install_in_full(install: Install) -> str:
    parts = (_component(name, each) for name, each in install.components.items())
    return _joined(install.active and "in use", install.layout, *parts, " ".join(install.gpu_targets))


def _gpus(snapshot: Snapshot) -> str:
    kinds = Counter(_gpu(gpu) for gpu in snapshot.gpus)
    return _joined(*(f"{count} x {kind}" for kind, count in kinds.items())) or (
        "none" if "gpus" in snapshot.complete else ""
    )


def _gpu(gpu: Gpu) -> str:
    notes = _joined(
        gpu.target and gpu.name,
        gpu.memory and size_text(gpu.memory),
        gpu.integrated and "integrated",
        gpu.bound is False and "no driver",
    )
    name = gpu.target or gpu.name or f"{gpu.vendor} {gpu.pci_id or 'GPU'}"
    return f"{name} ({notes})" if notes else name


def _gpu_in_full(gpu: Gpu) -> str:
    firmware = " ".join(f"{name}={version:#x}" for name, version in gpu.firmware.items())
    return _joined(
        _gpu(gpu),
        *gpu.features,
        gpu.pci_id and f"PCI id {gpu.pci_id}",
        gpu.render_node,
        firmware and f"firmware {firmware}",
    )


def _package(name: str, package: Package) -> str:
    """With its build, where the version does not show it."""
    build = package.build
    is_hidden = build and build.accelerator[:2] not in f"{name} {package.version}".replace("torch", "")
    return " ".join(
        filter(None, (name, package.version, f"({build_name(build)})" if build and is_hidden else None))
    )


def _machine(snapshot: Snapshot) -> Iterator[Row]:
    system = snapshot.system
    yield "architecture", system.architecture or ""
    yield "kernel options", " ".join(system.kernel_options)
    yield "modules", " ".join(system.modules or ())
    yield from (
        (node.path, _joined(node.state, node.group and f"group {node.group}", node.detail))
        for node in system.devices
    )
    yield "/dev/shm", size_text(system.shared_memory) if system.shared_memory is not None else ""
    yield (
        "memlock",
        ""
        if system.locked_memory is None
        else "unlimited"
        if system.locked_memory < 0
        else size_text(system.locked_memory),
    )
    yield from (
        ("MIOpen cache", _joined(each.path, each.filesystem, each.writable is False and "not writable"))
        for each in system.caches
    )


def _library_count(snapshot: Snapshot) -> str:
    predicted = sum(each.predicted for each in snapshot.libraries)
    observed = sum(each.observed for each in snapshot.libraries)
    missed = sum(each.predicted and not each.observed for each in snapshot.libraries) if observed else 0
    return _joined(
        predicted and f"{predicted} predicted",
        observed and f"{observed} observed",
        missed and f"{missed} predicted but not seen",
    )


def _library(library: Library) -> str:
    seen = " and ".join(
        word for word, holds in (("predicted", library.predicted), ("observed", library.observed)) if holds
    )
    targets = "GPU code unreadable" if library.gpu_targets is None else " ".join(library.gpu_targets)
    displaced = (f"in place of {copy.path}" for copy in library.displaced)
    return _joined(
        library.path,
        library.version,
        library.package,
        library.found_by and f"by {library.found_by}",
        seen,
        library.state,
        targets,
        *displaced,
    )
