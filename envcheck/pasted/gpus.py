"""GPUs in pasted text: a description in a form, and the output of rocminfo, lspci and the SMI tools."""

from __future__ import annotations

import re
from collections.abc import Sequence

from envcheck.model.machine import Gpu
from envcheck.pasted.facts import Facts, Trust
from envcheck.pasted.lines import Line

_TARGET = re.compile(
    r"\b(gfx\d{1,2}\d[0-9a-f])\b(?!-generic)((?::(?:sramecc|xnack)[+-]){0,2})", re.IGNORECASE
)
_NVIDIA = re.compile(
    r"(?i)nvidia|geforce|quadro|tesla|titan|\b[gr]tx ?\w?\d|\b(?:[ahvpb][12]00|[ah]800|l40s?|a10g?|t4)\b|\bsm_\d"
)
_AMD = re.compile(
    r"(?i)\bamd\b|radeon|instinct|\bmi ?\d{2,3}|\brx ?\d|navi|vega|strix|gfx\d"
    r"|\b(?:[5-9]\d[05]0(?: ?xtx?| ?gre|s)?|[wr]\d{4}|\d[4689]0m)\b"
)
_COUNT = re.compile(r"(?i)^(\d{1,2}) ?(?:[x*\u00d7] ?| (?=[a-z]))(?!gi?b)|(?<=[\s)])[x*\u00d7] ?(\d{1,2})$")
_MEMORY = re.compile(r"(?i)\b(\d{1,3}) ?Gi?B\b")
_LSPCI = re.compile(
    r"(?:VGA compatible controller|Display controller|3D controller|Processing accelerators)[^:]{0,8}: (.+)"
)
_SMI_ROW = re.compile(
    r"\| \d{1,2} ((?:NVIDIA|Tesla|GeForce|Quadro|TITAN) [\w .-]{1,40}?) (?:On|Off|WDDM|TCC) \|"
)
_MOST = 256


def described_gpus(text: str, origin: str) -> list[Gpu]:
    """From `2x AMD Radeon RX 7900 XTX (gfx1100), RTX 3090`."""
    gpus: list[Gpu] = []
    for part in re.split(
        r"[,;] (?![^()]{0,80}\))| (?:and|&|\+) ", re.sub(r"^(?:cuda|hip):\d+ | : native$", "", text)
    )[:16]:
        gpu = _described(part.strip(), origin)
        if gpu and gpus and gpu.target and not gpu.name and not gpus[-1].target and gpus[-1].vendor == "amd":
            gpus = [
                each._replace(target=gpu.target) if each is gpus[-1] else each for each in gpus
            ]  # `RX 6600, gfx1032`
        elif gpu:
            count = _COUNT.search(part.strip())
            gpus += [gpu] * (max(int(count[1] or count[2]), 1) if count else 1)
    return gpus


def _described(text: str, origin: str) -> Gpu | None:
    target, memory = _TARGET.search(text), _MEMORY.search(text)
    vendor = "amd" if target else "nvidia" if _NVIDIA.search(text) else "amd" if _AMD.search(text) else None
    if vendor is None or re.search(r"(?i)epyc|threadripper|core processor", text):
        return None
    capability = re.search(r"\bsm_\d{2,3}\b", text)
    name = re.sub(r"\(\s*\)", "", _TARGET.sub("", _COUNT.sub("", text))).strip(" :-/")
    return Gpu(
        target[1].lower() if target else capability[0] if capability else None,
        vendor,
        name[:120] or None,
        features=tuple(target[2].split(":")[1:]) if target else (),
        memory=int(memory[1]) << 30 if memory else None,
        origin=origin,
    )


def read_gpu_listings(lines: Sequence[Line], facts: Facts) -> None:
    facts.gpu(_rocminfo(lines)[:_MOST], Trust.LISTED)
    on_bus, from_smi = [], []
    for line in lines:
        if (found := _LSPCI.search(line.text)) and (gpu := _on_bus(found[1], line.origin)):
            on_bus.append(gpu)
        elif found := _SMI_ROW.match(line.text):
            from_smi.append(Gpu(None, "nvidia", found[1], origin=line.origin))
        elif found := re.match(
            r"(?:TARGET_GRAPHICS_VERSION:|GPU\[\d{1,2}\] : GFX Version:) (gfx\w{3,4})$", line.text
        ):
            from_smi.append(Gpu(found[1], origin=line.origin))
    if not facts.gpus[Trust.LISTED]:
        facts.gpu((from_smi or on_bus)[:_MOST], Trust.LISTED if from_smi else Trust.HINT)


def _on_bus(description: str, origin: str) -> Gpu | None:
    vendor = "nvidia" if "NVIDIA" in description else "amd" if "AMD" in description else None
    pci_id = re.search(r"(?:\[1002:|Device )([0-9a-f]{4})\b", description)
    name = re.sub(r"^.*\[AMD/ATI\] |^NVIDIA Corporation | \(rev \w+\)| \[\w{4}:\w{4}\]", "", description)
    return Gpu(None, vendor, name[:120], pci_id[1] if pci_id else None, origin=origin) if vendor else None


def _rocminfo(lines: Sequence[Line]) -> list[Gpu]:
    """Whole or filtered. An agent starts at its Name line; CPUs, NPUs and generic targets are passed over."""
    gpus: list[Gpu] = []
    in_gpu = in_pool = False
    for line in lines:
        name, _, value = (part.strip() for part in line.text.partition(":"))
        if name == "Name" and not value.startswith("amdgcn-"):
            in_gpu, in_pool = bool(_TARGET.fullmatch(value)), False
            gpus += [Gpu(value.lower(), bound=True, origin=line.origin)] if in_gpu else []
        elif name == "Name" and (target := _TARGET.search(value)):
            if not gpus or (not in_gpu and gpus[-1].target != target[1]):  # only the ISA lines were kept
                gpus.append(Gpu(target[1], bound=True, origin=line.origin))
            gpus[-1] = gpus[-1]._replace(features=tuple(target[2].split(":")[1:]))
        elif in_gpu and name == "Segment":
            in_pool = value.startswith("GLOBAL")
        elif in_gpu:
            gpus[-1] = _with_field(gpus[-1], name, value, in_pool)
    return gpus


def _with_field(gpu: Gpu, name: str, value: str, in_pool: bool) -> Gpu:
    number = re.match(r":? ?(\d{1,12})", value)
    if name == "Marketing Name" and not gpu.name:
        return gpu._replace(name=value[:120] or None)
    if name == "Uuid" and value != "GPU-XX":
        return gpu._replace(unique_id=value[len("GPU-") :][:32])
    if name == "Memory Properties" and "APU" in value and gpu.target != "gfx942":  # MI300A is no mere iGPU
        return gpu._replace(integrated=True)
    if name == "Chip ID" and number:
        return gpu._replace(pci_id=f"{int(number[1]):04x}")
    if name == "Packet Processor uCode" and number:
        return gpu._replace(firmware={**gpu.firmware, "mec": int(number[1])})
    return (
        gpu._replace(memory=int(number[1]) << 10)
        if name == "Size" and number and in_pool and not gpu.memory
        else gpu
    )
