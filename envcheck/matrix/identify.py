"""Fills in what follows from a Snapshot's facts: a GPU's target from its name, ROCm's version from HIP's."""

from __future__ import annotations

import functools

from envcheck.matrix.gpus import gpu_model, target_of_nvidia_product, target_of_pci_id, target_of_product
from envcheck.matrix.rocm import releases_of, rocm_from_hip
from envcheck.matrix.table import Matrix
from envcheck.model.builds import build_from_name, build_from_version
from envcheck.model.machine import Gpu
from envcheck.model.snapshot import Build, Component, Package, Snapshot
from envcheck.model.versions import same_release


def identify(snapshot: Snapshot, matrix: Matrix) -> Snapshot:
    """The same snapshot with fewer unknowns. It never changes a fact that was read."""
    packages = {name: _package(name, package, matrix) for name, package in snapshot.packages.items()}
    once_each = functools.cache(lambda vendor, pci_id, name: _target(matrix, vendor, pci_id, name))
    gpus = tuple(
        _gpu(gpu, gpu.target or once_each(gpu.vendor, gpu.pci_id, gpu.name), matrix) for gpu in snapshot.gpus
    )
    snapshot = snapshot._replace(packages=packages, gpus=gpus)
    return snapshot._replace(components=_components(snapshot, matrix))


def _package(name: str, package: Package, matrix: Matrix) -> Package:
    build = (
        package.build
        or build_from_version(package.version, package.origin)
        or build_from_name(name, package.origin)
    )
    if build and build.hip:
        build = _with_release(build, rocm_from_hip(matrix, build.hip))
    return package if build is package.build else package._replace(build=build)


def _with_release(build: Build, release: str | None) -> Build:
    """HIP's patch number can say which release a wheel tagged `rocm6.1` holds."""
    says_more = release and (
        not build.version or (same_release(release, build.version) and len(release) > len(build.version))
    )
    return build._replace(version=release) if says_more else build


def _target(matrix: Matrix, vendor: str, pci_id: str | None, name: str | None) -> str | None:
    if vendor == "nvidia":
        return target_of_nvidia_product(matrix, name) if name else None
    return (target_of_pci_id(matrix, pci_id) if pci_id else None) or (
        target_of_product(matrix, name) if name else None
    )


def _gpu(gpu: Gpu, target: str | None, matrix: Matrix) -> Gpu:
    model = gpu_model(matrix, target) if gpu.vendor == "amd" and gpu.integrated is None else None
    return gpu._replace(target=target, integrated=model.integrated if model else gpu.integrated)


def _components(snapshot: Snapshot, matrix: Matrix) -> dict[str, Component]:
    components, build, install = dict(snapshot.components), snapshot.build(), snapshot.active_install
    if build and build.accelerator == "cuda" and build.version:
        components.setdefault("cuda", Component(build.version, build.origin))
    # With the disk in view, torch's word is taken only for the copy that it ships.
    if build and build.accelerator == "rocm" and (install.layout == "bundled" if install else True):
        stated = components.get("rocm")
        if build.version and (not stated or stated.origin == build.origin != ""):
            components["rocm"] = Component(build.version, build.origin)
        if build.hip:
            components.setdefault("hip", Component(build.hip.partition("-")[0], build.origin))
    hip = components.get("hip")
    is_one_release = not install or install.layout != "distribution"
    if (
        hip
        and "rocm" not in components
        and is_one_release
        and (release := rocm_from_hip(matrix, hip.version))
    ):
        components["rocm"] = Component(release, f"deduced from HIP {hip.version}")
    if install and install.layout in ("bundled", "pip") and "rocm" in components:
        components = {**_parts_of_release(matrix, components["rocm"].version), **components}
    return components


def _parts_of_release(matrix: Matrix, rocm: str) -> dict[str, Component]:
    """A wheel's libraries have bare names and no headers, but each came from the release that it names."""
    parts = {}
    for name in ("rocr", "miopen", "rocblas", "rccl"):
        versions = {row.components.get(name) for row in releases_of(matrix, rocm)}
        if len(versions) == 1 and (version := versions.pop()):
            parts[name] = Component(version, f"deduced from ROCm {rocm}")
    return parts
