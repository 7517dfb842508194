"""From the gathered facts to one consistent Snapshot, with what would settle the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator

from envcheck.matrix import Matrix
from envcheck.matrix.gpus import gpu_model, target_of_pci_id, target_of_product
from envcheck.matrix.rocm import RELEASES, rocm_from_hip
from envcheck.model.builds import build_from_version
from envcheck.model.machine import Gpu, System
from envcheck.model.snapshot import Build, Component, Install, Package, Snapshot, Unchecked
from envcheck.model.targets import target_from_override
from envcheck.model.versions import numbers, same_release, series
from envcheck.pasted.facts import Facts, Trust


def assemble(facts: Facts, name: str, matrix: Matrix) -> Snapshot:
    packages = _packages(facts)
    components, installs = _with_rocm(facts, packages, matrix)
    system = System(**facts.system, devices=tuple(facts.devices.values()))
    kernel = components.get("kernel")
    snapshot = Snapshot(
        "pasted",
        name,
        components,
        installs,
        packages,
        gpus=_gpus(facts, matrix),
        system=system._replace(wsl=system.wsl or bool(kernel and "microsoft" in kernel.version.lower())),
        env=facts.env,
        libraries=tuple({library.path: library for library in facts.libraries}.values()),
        load_problems=tuple(dict.fromkeys(facts.load_problems)),
    )
    return snapshot._replace(gaps=tuple(open_questions(snapshot)))


def has_facts(snapshot: Snapshot) -> bool:
    return snapshot._replace(name="", gaps=(), log=None) != Snapshot("pasted")


def open_questions(snapshot: Snapshot) -> Iterator[Unchecked]:
    """For each thing that the text leaves open, the command whose output would settle it."""
    build = snapshot.build()
    is_cuda = any(gpu.vendor == "nvidia" for gpu in snapshot.gpus) or "nvidia-driver" in snapshot.components
    has_driver = any(name in snapshot.components for name in ("amdgpu", "amdgpu-release", "nvidia-driver"))
    questions = (
        ("GPUs", snapshot.gpus, "nvidia-smi" if is_cuda else "rocminfo | grep -i name"),
        (
            "torch's build",
            build or "+" in (snapshot.version("torch") or ""),
            "python -m torch.utils.collect_env",
        ),
        ("ROCm", is_cuda or build or "rocm" in snapshot.components, "cat /opt/rocm/.info/version"),
        (
            "system",
            "os" in snapshot.components and "kernel" in snapshot.components,
            "uname -r; cat /etc/os-release",
        ),
        ("driver", has_driver, "nvidia-smi" if is_cuda else "dkms status; cat /sys/module/amdgpu/version"),
        (
            "device access",
            is_cuda or snapshot.system.devices or (build and build.sees_gpu),
            "id; ls -l /dev/kfd /dev/dri",
        ),
        ("variables", snapshot.env, "env | grep -E 'HSA_|HIP_|ROCR_|CUDA_|LD_'"),
    )
    return (
        Unchecked(subject, f"not stated; ask for `{command}`")
        for subject, known, command in questions
        if not known
    )


def _packages(facts: Facts) -> dict[str, Package]:
    packages, trust = dict(sorted(facts.packages.values.items())), facts.packages.trust
    torch = packages.get("torch") or (Package("") if facts.torch_says.get("hip") else None)
    if torch is None:
        return packages
    if facts.listed_torch and not same_release(facts.listed_torch, torch.version):
        torch = torch._replace(shadows=(f"{facts.listed_torch} in the package list",))
    if trust.get("torch", 0) > Trust.HINT:  # hints are then of another environment, or out of date
        packages = {
            name: each
            for name, each in packages.items()
            if trust[name] > Trust.HINT or not name.startswith("torch") or _is_tagged_alike(each, torch)
        }
    return {**packages, "torch": torch._replace(build=_torch_build(facts, torch))}


def _is_tagged_alike(package: Package, torch: Package) -> bool:
    return bool(package.build and torch.build) or "+" in package.version


def _torch_build(facts: Facts, torch: Package) -> Build | None:
    says, origin = facts.torch_says, torch.origin
    build = torch.build or build_from_version(torch.version, origin)
    if numbers(says.get("hip")):
        build = Build(
            "rocm",
            build.version if build and build.accelerator == "rocm" else None,
            says["hip"],
            origin=origin,
        )
    elif numbers(says.get("cuda")):
        build = Build("cuda", series(says["cuda"]), origin=origin)
    elif build is None and says.get("cuda") == says.get("hip") == "" and torch.version:
        build = Build("cpu", origin=origin)
    available = {"true": True, "yes": True, "false": False, "no": False}.get(
        says.get("available", "").lower()
    )
    targets = tuple(re.findall(r"gfx[\w-]+|(?:sm|compute)_\w+", says.get("targets", "")))
    return build._replace(sees_gpu=available, gpu_targets=targets) if build else None


def _with_rocm(
    facts: Facts, packages: dict[str, Package], matrix: Matrix
) -> tuple[dict[str, Component], tuple[Install, ...]]:
    """The ROCm that torch was built with is the one that loads; one that is stated besides is only installed."""
    stated = next(filter(None, [_as_release(facts, each, matrix) for each in facts.stated_rocm[:32]]), None)
    components = dict(facts.components.values)
    stated = stated or components.get("rocm")
    build = packages["torch"].build if "torch" in packages else None
    own = None
    if (
        build
        and build.accelerator == "rocm"
        and (version := build.version or rocm_from_hip(matrix, build.hip or ""))
    ):
        own = Component(version, build.origin)
    installs = []
    if (sdk := packages.get("rocm-sdk-core")) and numbers(sdk.version):
        own = Component(".".join(map(str, numbers(sdk.version)[:3])), sdk.origin)
        # A list that was filtered or cut short may lack the GPU's package, so the targets are not judged.
        installs.append(Install("site-packages", "pip", {"rocm": own}, active=True))
    if own and stated and series(own.version) != series(stated.version):
        installs.append(Install("the system", "classic", {"rocm": stated}))
        stated = None
    if used := max(filter(None, (own, stated)), key=lambda each: len(numbers(each.version)), default=None):
        components["rocm"] = used
    return components, tuple(installs)


def _as_release(facts: Facts, stated: Component, matrix: Matrix) -> Component | None:
    """The ROCm release that somebody meant. Another thing's version is filed under its own name."""
    parts = numbers(stated.version)
    if len(parts) < 2:
        return None
    known = [numbers(row.version)[:2] for row in matrix.rows(RELEASES)]
    if len(parts) > 2 and parts[2] >= 10_000:
        facts.component("hip", ".".join(map(str, parts[:3])), stated.origin, Trust.HINT)
        release = rocm_from_hip(matrix, stated.version)
        return stated._replace(version=release) if release else None
    if parts[0] in (30, 31):
        facts.component("amdgpu-release", stated.version, stated.origin, Trust.HINT)
    elif parts[0] in (5, 6) and (parts[:2] not in known or parts[2:3] > (5,)):
        facts.component("amdgpu", stated.version, stated.origin, Trust.HINT, "dkms")
    elif parts[:2] in known or (parts[0] < 20 and parts[:2] > (7, 0)) or parts[:2] == (1, 8):
        return stated._replace(version=".".join(map(str, parts[:3])))
    return None


def _gpus(facts: Facts, matrix: Matrix) -> tuple[Gpu, ...]:
    """Each vendor's from its best source: the tools list every device, and a form only what was typed."""
    gpus: list[Gpu] = []
    for vendor in ("amd", "nvidia"):
        sources = [
            [gpu for gpu in facts.gpus.get(trust, ()) if gpu.vendor == vendor]
            for trust in (Trust.LISTED, Trust.RUNNING, Trust.TYPED, Trust.HINT)
        ]
        sources = [[_identified(gpu, facts, matrix) for gpu in source[:256]] for source in sources if source]
        named = [source for source in sources if any(gpu.target for gpu in source)]
        best = _unmasked((named or sources or [[]])[0], named, facts)
        if all(_is_integrated(gpu, matrix) for gpu in best):  # an excerpt may have lost the discrete one
            discrete = (
                [gpu for gpu in source if gpu.target and not _is_integrated(gpu, matrix)] for source in named
            )
            best = [*next(filter(None, discrete), ()), *best]
        gpus += best
    if "nvidia-driver" in facts.components.values and not any(gpu.vendor == "nvidia" for gpu in gpus):
        gpus.append(Gpu(None, "nvidia", origin=facts.components.values["nvidia-driver"].origin))
    return tuple(_with_driver_facts(gpu, facts) if gpu.vendor == "amd" else gpu for gpu in gpus)


def _is_integrated(gpu: Gpu, matrix: Matrix) -> bool:
    model = gpu_model(matrix, gpu.target)
    return bool(gpu.integrated or (model and model.integrated))


def _with_driver_facts(gpu: Gpu, facts: Facts) -> Gpu:
    is_unloaded = facts.system.get("modules") == () and not facts.system.get("wsl") and gpu.bound is None
    return gpu._replace(
        firmware={**gpu.firmware, **facts.firmware}, bound=False if is_unloaded else gpu.bound
    )


def _identified(gpu: Gpu, facts: Facts, matrix: Matrix) -> Gpu:
    """rocminfo and torch show the overridden target, but the PCI id and the name are still the real ones."""
    if gpu.vendor != "amd" or (gpu.target and gpu.target != _overridden(facts)):
        return gpu
    real = target_of_pci_id(matrix, gpu.pci_id or "") or target_of_product(matrix, gpu.name or "")
    return gpu._replace(target=real or gpu.target)


def _unmasked(best: list[Gpu], sources: list[list[Gpu]], facts: Facts) -> list[Gpu]:
    """If the best source shows nothing but the override, another may name the real GPU."""
    overridden = _overridden(facts)
    if overridden and all(gpu.target == overridden for gpu in best):
        return next((source for source in sources if all(gpu.target != overridden for gpu in source)), best)
    return best


def _overridden(facts: Facts) -> str | None:
    return target_from_override(facts.env.get("HSA_OVERRIDE_GFX_VERSION", ""))
