"""The matrix as answers: what works with this GPU, this ROCm, this torch?"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from envcheck.matrix import rocm as tables
from envcheck.matrix.basis import is_firm
from envcheck.matrix.gpus import GPUS, gpu_model, target_of_product
from envcheck.matrix.stacks import STACKS, suits
from envcheck.matrix.table import Matrix
from envcheck.matrix.torch import TORCH_BUILDS, targets_of, torch_release
from envcheck.model.errors import EnvcheckError, suggestion
from envcheck.model.targets import generation
from envcheck.model.versions import numbers, same_release, series


class Question(NamedTuple):
    gpu: str | None = None
    rocm: str | None = None
    torch: str | None = None


def question(matrix: Matrix, gpu: str | None, rocm: str | None, torch: str | None) -> Question:
    """A question as the user put it, with a product name turned into its target."""
    for option, version in (("--rocm", rocm), ("--torch", torch)):
        if version is not None and not numbers(version):
            raise EnvcheckError(f"{option} {version}: not a version number")
    if gpu is None:
        return Question(None, rocm, torch)
    name = gpu.strip().lower().partition(":")[0]
    target = name if generation(name) else target_of_product(matrix, gpu)
    if target is None:
        hint = suggestion(gpu, (row.target for row in matrix.rows(GPUS)))
        raise EnvcheckError(f"--gpu {gpu}: not a gfx target or an AMD product that the matrix knows{hint}")
    return Question(target, rocm, torch)


def answer(matrix: Matrix, asked: Question) -> dict[str, list[dict[str, Any]]]:
    """The rows that fit, by subject."""
    return {
        "releases": list(_releases(matrix, asked)),
        "torch_builds": list(_builds(matrix, asked)) if any(asked) else [],
        "stacks": list(_stacks(matrix, asked)),
    }


def _releases(matrix: Matrix, asked: Question) -> Iterator[dict[str, Any]]:
    for release in sorted(matrix.rows(tables.RELEASES), key=lambda row: numbers(row.version)):
        version = release.version
        gpus = tables.support_for(matrix, tables.GPU_SUPPORT, version)
        frameworks = tables.support_for(matrix, tables.FRAMEWORK_SUPPORT, version)
        torch = _sorted(series(each) for row in frameworks for each in row.versions.get("torch", ()))
        supported = list(dict.fromkeys(target for row in gpus for target in row.supported))
        if (
            _fits(asked.rocm, version)
            and (not asked.gpu or asked.gpu in supported)
            and (not asked.torch or series(asked.torch) in torch)
        ):
            systems = tables.support_for(matrix, tables.SYSTEM_SUPPORT, version)
            drivers = tables.support_for(matrix, tables.DRIVER_SUPPORT, version)
            bases = (release.basis, *(row.basis for row in gpus))
            yield {
                "rocm": version,
                "date": release.date,
                "basis": next((each for each in bases if not is_firm(each)), "stated"),
                "components": dict(release.components),
                "gpus": supported,
                "torch": torch,
                "systems": {
                    entry: list(kernels) for row in systems for entry, kernels in row.kernels.items()
                },
                "drivers": _sorted(series(each) for row in drivers for each in row.amdgpu),
                "sources": list(release.sources),
            }


def _builds(matrix: Matrix, asked: Question) -> Iterator[dict[str, Any]]:
    model = gpu_model(matrix, asked.gpu)
    for row in matrix.rows(TORCH_BUILDS):
        if (
            not row.torch
            or row.build.accelerator != "rocm"
            or not _fits(asked.rocm, row.build.version)
            or not _fits(asked.torch, row.torch)
        ):
            continue
        known, release = targets_of(matrix, row), torch_release(matrix, f"{row.torch}.999")
        targets = list(known.gpu_targets) if known else []
        stand_in = (
            next((each for each in model.runs_code_of if each in targets), None)
            if model and asked.gpu not in targets
            else None
        )
        if not asked.gpu or asked.gpu in targets or stand_in:
            yield {
                "torch": release.version if release else row.torch,
                "torchvision": release.torchvision if release else None,
                "tag": row.tag,
                "index": matrix.torch_index(row.tag),
                "gpus": targets,
                "override_as": stand_in,
                "sources": list(row.sources),
            }


def _stacks(matrix: Matrix, asked: Question) -> Iterator[dict[str, Any]]:
    for stack in matrix.rows(STACKS) if any(asked) else matrix.site_rows(STACKS):
        fits_versions = _fits(asked.rocm, stack.components.get("rocm")) and _fits(
            asked.torch, stack.packages.get("torch")
        )
        if fits_versions and (not asked.gpu or suits(matrix, stack, asked.gpu)):
            yield stack._asdict()


def _fits(wanted: str | None, version: str | None) -> bool:
    return wanted is None or same_release(wanted, version)


def _sorted(versions: Iterable[str]) -> list[str]:
    return sorted(set(versions), key=numbers)
