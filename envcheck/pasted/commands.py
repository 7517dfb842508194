"""The output of the commands that maintainers ask for: uname, env, dpkg, dkms, ls, ulimit, ldd, dmesg."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Sequence

from envcheck.collect.drivers import driver_release
from envcheck.collect.environment import gpu_variables
from envcheck.model.libraries import Library, LoadProblem
from envcheck.model.machine import DeviceNode
from envcheck.model.snapshot import Component
from envcheck.model.versions import numbers
from envcheck.pasted.facts import Facts, Trust
from envcheck.pasted.lines import MAX_LINE, Line
from envcheck.pasted.systems import read_system_name

Found = re.Match[str]

_ASSIGNMENT = re.compile(
    r"""(?:export |ENV |set |declare -x |env |-e |--env )?([A-Z][A-Z0-9_]{2,60})(?:=|: ?| = )("[^"]*"|'[^']*'|\S*) ?"""
)
_SYSTEM_PACKAGES = {
    "miopen-hip": "miopen",
    "hip-runtime-amd": "hip",
    "rocblas": "rocblas",
    "rccl": "rccl",
    "hsa-rocr": "rocr",
    "hipblaslt": "hipblaslt",
}
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_UNMAPPED = ("65534", "nobody", "nogroup")


def read_commands(lines: Sequence[Line], facts: Facts) -> None:
    groups = _groups(lines)
    if groups:
        facts.system["groups"] = groups
    read_system_name(facts, *_os_release(lines), Trust.LISTED)
    for previous, line in zip([None, *lines], lines, strict=False):
        _variables(facts, line)
        # A bare answer is read together with the command that asked for it.
        text = (
            f"{previous.text}: {line.text}"
            if previous and previous.is_command and len(line.text) < 60 and " " not in line.text
            else line.text
        )
        for pattern, read in _OUTPUTS:
            if found := pattern.search(text[:MAX_LINE]):
                read(facts, found, line.origin)


def _variables(facts: Facts, line: Line) -> None:
    """One to a line as `env` prints them, or several before a command."""
    at = 0
    while found := _ASSIGNMENT.match(line.text, at):
        value = found[2].strip("\"'")
        is_unset = "=" not in found[0] and value.lower() in ("", "none", "unset", "not", "n/a")
        if not is_unset and "$" not in value.replace("$LD_LIBRARY_PATH", ""):
            facts.env.update(gpu_variables({found[1]: value.replace("$LD_LIBRARY_PATH", "")}))
        at = found.end()


def _os_release(lines: Sequence[Line]) -> tuple[str, str]:
    fields: dict[str, str] = {}
    origin = ""
    for line in lines:
        name, _, value = line.text.partition("=")
        if name in ("NAME", "VERSION", "PRETTY_NAME", "VERSION_ID"):
            fields.setdefault(name, value.strip('"'))
            origin = origin or line.origin
    return fields.get(
        "PRETTY_NAME"
    ) or f"{fields.get('NAME', '')} {fields.get('VERSION') or fields.get('VERSION_ID', '')}", origin


def _groups(lines: Sequence[Line]) -> tuple[str, ...]:
    """From `id`: each group's number and name."""
    found = next(
        filter(None, (re.match(r"uid=\d+\S* gid=\d+\S* groups=(\S+)", line.text) for line in lines)), None
    )
    return tuple(re.findall(r"[\w.-]+", found[1])) if found else ()


def _device(facts: Facts, found: Found, origin: str) -> None:
    """From `ls -l`. Root can open what belongs to a group of its own user namespace, and nothing else."""
    mode, owner, group, name = found.groups()
    path, groups = "/dev/kfd" if name == "kfd" else f"/dev/dri/{name}", facts.system.get("groups", ())
    if mode[7:9] == "rw" or (group in groups and mode[4:6] == "rw"):
        state = "ok"
    elif owner in _UNMAPPED:
        state, group = "denied", "65534"
        facts.system.setdefault("container", "podman")
    else:
        state = "denied" if groups and "root" not in groups and "+" not in mode else "unknown"
    facts.devices[path] = DeviceNode(path, state, group, f"{mode} {owner} at {origin}")


def _device_error(facts: Facts, found: Found, origin: str) -> None:
    state = {"N": "missing", "P": "denied", "O": "blocked"}[found[2][0]]
    old = facts.devices.get(found[1])
    facts.devices[found[1]] = DeviceNode(
        found[1], state, old.group if old else "render", f"{found[2]} at {origin}"
    )


def _system_package(facts: Facts, found: Found, origin: str) -> None:
    name, version = found[1], found[2]
    parts = numbers(version)
    if name == "amdgpu-dkms":
        facts.component("amdgpu-dkms", version, origin, Trust.LISTED)
        facts.component("amdgpu-release", driver_release(version), origin, Trust.LISTED)
    elif name in _SYSTEM_PACKAGES:
        facts.component(_SYSTEM_PACKAGES[name], ".".join(map(str, parts[:3])), origin, Trust.TYPED)
    else:
        facts.stated_rocm.insert(0, Component(".".join(map(str, parts[:3])), origin))


def _dkms(facts: Facts, found: Found, origin: str) -> None:
    facts.component("amdgpu-dkms", found[1], origin, Trust.TYPED)
    facts.system["dkms_kernels"] = (*facts.system.get("dkms_kernels", ()), *filter(None, [found[2]]))[:64]


def _linked(facts: Facts, found: Found, origin: str) -> None:
    name, path = found[1], found[2]
    if path == "not found":
        facts.load_problems.append(LoadProblem("missing", name))
    else:
        facts.libraries.append(Library(posixpath.normpath(path), name, predicted=True, asked_for=(name,)))


def _locked_memory(facts: Facts, found: Found, origin: str) -> None:
    facts.system["locked_memory"] = -1 if found[1] == "unlimited" else int(found[1]) << 10


def _shared_memory(facts: Facts, found: Found, origin: str) -> None:
    unit = found[2].lower() or ("k" if "%" in found[0] else "")  # df counts in KiB
    facts.system["shared_memory"] = int(float(found[1]) * _UNITS[unit])


def _firmware(facts: Facts, found: Found, origin: str) -> None:
    facts.firmware.setdefault(found[1].lower(), int(found[2], 16))


def _kernel_options(facts: Facts, found: Found, origin: str) -> None:
    options = (
        each
        for each in found[1].split()
        if re.match("amdgpu|amdttm|ttm|iommu|amd_iommu|intel_iommu|nomodeset|pci", each)
    )
    facts.system["kernel_options"] = tuple(options)


def _not_loaded(facts: Facts, found: Found, origin: str) -> None:
    facts.system["modules"] = ()


def _wsl(facts: Facts, found: Found, origin: str) -> None:
    facts.system["wsl"] = True


def _rocm(facts: Facts, found: Found, origin: str) -> None:
    facts.stated_rocm.append(Component(found[1], origin))


def _component(name: str, variant: str | None = None) -> Callable[[Facts, Found, str], None]:
    return lambda facts, found, origin: facts.component(name, found[1], origin, Trust.LISTED, variant)


_KERNEL = r"(\d{1,2}\.\d{1,2}\.\d[\w.+~-]{0,60})"
_DOTTED = r"(\d{1,4}(?:\.\d{1,8}){1,5})"
_PACKAGES = "|".join(("amdgpu-dkms", "rocm-core", "rocm-libs", "rocm-dev", "rocm-dkms", *_SYSTEM_PACKAGES))
_OUTPUTS = [
    (re.compile(pattern), read)
    for pattern, read in (
        (rf"(?:^Linux [\w.-]{{1,64}}|Linux version|^uname -r:) {_KERNEL}", _component("kernel")),
        (rf"(?:ROCk module version|amdgpu version:|amdgpu/version:) {_DOTTED}", _component("amdgpu", "dkms")),
        (r"Driver Version: (\d{3}\.\d{1,3}(?:\.\d{1,3})?)", _component("nvidia-driver")),
        (r"^ldd \([^)]{1,60}\) (\d\.\d{1,2})", _component("glibc")),
        (rf"(?:\.info/version:|\| ROCm version:) {_DOTTED}", _rocm),
        (
            rf"^(?:i[iUF] )?({_PACKAGES})(?:[\d.]{{3,8}})?"
            r"(?:/\S+ |:amd64 |\.x86_64 |\.noarch | |-(?=\d))(?:\d:)?(\d[\w.~+-]{2,60})",
            _system_package,
        ),
        (r"^amdgpu[/,] ?(\d[\w.~-]{2,60})(?:, (\d[\w.+-]{2,60}), \w+: installed|: added)", _dkms),
        (r"^(c[rwx-]{9}[+.]?) \d+ ([\w.-]+) ([\w.-]+) \d+, ?\d+ .{0,40}?(kfd|renderD\d+)$", _device),
        (
            r"(/dev/kfd|/dev/dri)\b['\"]?(?: read-write)?: (No such file|Permission denied|Operation not permitted)",
            _device_error,
        ),
        (r"^([\w.+-]{1,100}\.so[\d.]{0,30}) => (not found|/\S+)", _linked),
        (
            r"(?i)(?:ulimit -l:?|max locked memory \(kbytes, -l\)|^memlock:) (\d{1,12}|unlimited)\b",
            _locked_memory,
        ),
        (r"^(?:shm|tmpfs) (\d{1,12}(?:\.\d)?)([KMGT]?) \S+ \S+ \d+% /dev/shm", _shared_memory),
        (
            r"(?i)(?:shm[-_ ]size[=: ]{1,2}|^/dev/shm(?: size)?: )['\"]?(\d{1,12}(?:\.\d)?) ?([kmgt]?)",
            _shared_memory,
        ),
        (
            r"(?i)\b(MES|MEC|SMC|SDMA)\b(?: feature version: \d{1,6},)?"
            r" (?:firmware|fw)(?: version)?:? (0x[0-9a-f]{1,8})",
            _firmware,
        ),
        (
            r"(?i)(?:command line:|cmdline:|kernel (?:parameters|options):|BOOT_IMAGE=\S+) (.+)",
            _kernel_options,
        ),
        (r"ROCk module is NOT loaded", _not_loaded),
        (r"WSL environment detected|microsoft-standard-WSL", _wsl),
    )
]
