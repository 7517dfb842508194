"""Operating systems, as people and tools name them."""

from __future__ import annotations

import re

from envcheck.model.images import tag_claims
from envcheck.model.snapshot import Component
from envcheck.pasted.facts import Facts, Trust

# os-release's ID for each. A derivative comes before what it derives from, which people often add.
_IDS = {
    "linuxmint": "linux mint|mint",
    "pop": r"pop!?_?\s?os",
    "manjaro": "manjaro",
    "cachyos": "cachyos",
    "endeavouros": "endeavour ?os",
    "ubuntu": "[kxl]?ubuntu",
    "debian": "debian",
    "rocky": "rocky",
    "almalinux": "alma ?linux",
    "centos": "centos",
    "ol": "oracle linux",
    "rhel": "rhel|red hat",
    "fedora": "fedora",
    "opensuse-tumbleweed": "tumbleweed",
    "opensuse-leap": "opensuse",
    "sles": "sles|suse linux enterprise",
    "azurelinux": "azure linux",
    "amzn": "amazon linux",
    "arch": "arch ?linux|arch",
    "nixos": "nixos",
    "gentoo": "gentoo",
    "windows": "windows|win ?1[01]",
    "macos": "macos",
}


def read_system_name(facts: Facts, value: str, origin: str, trust: Trust = Trust.TYPED) -> None:
    """From text such as `Ubuntu 18.04 on Linux 4.20.3` or `Windows 11, WSL2 with Ubuntu 24.04`."""
    text = value.lower()
    if "wsl" in text:
        facts.system["wsl"] = True
    if runtime := re.search(r"\b(?:docker|podman)\b", text):
        facts.system.setdefault("container", runtime[0])
    if kernel := re.search(r"(?:(?:on|,|with) linux|kernel) (\d\.\d{1,2}[\w.+-]{0,60})", text):
        facts.component("kernel", kernel[1], origin, Trust.TYPED)
    for os_id, pattern in _IDS.items():
        if (found := re.search(rf"\b(?:{pattern})(?![a-z])", text)) and not (
            os_id == "windows" and "wsl" in text
        ):
            version = _version(os_id, text[found.start() :])
            # A name with no version still tells which system it is, but yields to one that has both.
            facts.components.offer(
                "os", Component(version or "", origin, os_id), trust if version else Trust.HINT
            )
            return


def _version(os_id: str, text: str) -> str | None:
    text = re.sub(r"(\d) ?sp(\d)", r"\1.\2", re.split(r"kernel|\bon\b|x86|amd64|64.bit", text)[0])
    if os_id in ("arch", "manjaro", "cachyos", "endeavouros", "gentoo", "opensuse-tumbleweed"):
        return "rolling"
    if found := re.search(r"(?<![\d.])\d{1,4}(?:\.\d{1,2}){0,2}(?![\d])", text):
        return found[0]
    return tag_claims(f"{os_id}:{'-'.join(re.findall('[a-z]+', text)[:6])}").os_version
