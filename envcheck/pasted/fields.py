"""`Name: value` lines, as collect_env, issue templates, start-up banners and people write them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from envcheck.model.images import tag_claims
from envcheck.model.snapshot import Component, Package
from envcheck.pasted.facts import Facts, Trust
from envcheck.pasted.gpus import described_gpus
from envcheck.pasted.lines import Line
from envcheck.pasted.systems import read_system_name

Reader = Callable[[Facts, str, str], None]

_ABSENT = re.compile(
    r"(?i)(?:could not collect|n/?a|none|no cuda|_?no response_?|unknown|not installed|null|-)?\.?"
)
_VERSION = re.compile(r"(?<![\w.])(?:v|rocm-?)?(\d{1,4}(?:\.\d{1,8}){1,5})", re.IGNORECASE)
_PACKAGE_VERSION = re.compile(r"(?<![\w.])v?(\d{1,4}\.\d[\w.]{0,40}(?:\+[\w.-]{1,80})?)")
_NOISE = re.compile(r"\([^()]*\)|\b(?:versions?|ver|installed|used|the|my|your|info|details)\b|[?*]")
_BARE = re.compile(
    r"(?i)(rocm|python|pytorch|kernel|linux kernel|cuda|hip|miopen|ubuntu|glibc)[ -]v?(\d[\w.+-]*)(?: LTS)?"
)
_MAX_VALUE_LINES = 4


def read_fields(lines: Sequence[Line], facts: Facts) -> None:
    for name, value, line in _fields(lines):
        key = " ".join(_NOISE.sub(" ", name.lower()).split())
        reader = _READERS.get("gpu n" if re.fullmatch(r"gpu ?\d{1,2}", key) else key)
        if key in _TORCH_SAYS:
            facts.torch_says.setdefault(_TORCH_SAYS[key], "" if _ABSENT.fullmatch(value) else value)
        elif reader and not _ABSENT.fullmatch(value):
            reader(facts, value, line.origin)


def _fields(lines: Sequence[Line]) -> Iterator[tuple[str, str, Line]]:
    """A value follows its name on the same line, in the next table cell, or under a heading."""
    heading, room = "", 0
    for line in lines:
        cells = (
            [cell.strip() for cell in line.text.strip("|").split("|")] if line.text.startswith("|") else []
        )
        name, colon, value = line.text.partition(":") if len(cells) != 2 else (cells[0], ":", cells[1])
        if not colon and " = " in line.text:
            name, colon, value = line.text.partition(" = ")
        if line.is_command:
            heading = ""
        elif (
            colon
            and value.strip()
            and len(name) < 90
            and not value.startswith("//")
            and "(gfx" not in name
            and not name.lower().startswith("gfx")
        ):
            heading = ""
            yield name, value.strip(), line
        elif line.is_heading or line.text.endswith(":"):
            heading, room = line.text.rstrip(": "), _MAX_VALUE_LINES
            if "used to build" in heading:
                yield heading, "", line
        elif heading and room:
            room -= 1
            yield heading, line.text, line
        elif bare := _BARE.fullmatch(line.text):
            yield ("os", line.text, line) if bare[1].lower() == "ubuntu" else (bare[1], bare[2], line)


def _version(value: str) -> str | None:
    found = _VERSION.search(value)
    return found[1] if found else None


def _component(name: str, trust: Trust = Trust.TYPED, variant: str | None = None) -> Reader:
    return lambda facts, value, origin: facts.component(name, _version(value), origin, trust, variant)


def _package(name: str, trust: Trust = Trust.TYPED) -> Reader:
    def read(facts: Facts, value: str, origin: str) -> None:
        if (found := _PACKAGE_VERSION.search(value)) and not value.startswith((">", "<")):
            facts.package(name, Package(found[1].rstrip("."), origin), trust)

    return read


def _gpus(trust: Trust) -> Reader:
    def read(facts: Facts, value: str, origin: str) -> None:
        is_from_runtime = True if trust == Trust.RUNNING else None
        facts.gpu([gpu._replace(bound=is_from_runtime) for gpu in described_gpus(value, origin)], trust)

    return read


def _rocm(facts: Facts, value: str, origin: str) -> None:
    as_tuple = re.fullmatch(r"\((\d{1,2}), (\d{1,2})\)", value)  # ComfyUI's way
    if version := f"{as_tuple[1]}.{as_tuple[2]}" if as_tuple else _version(value):
        facts.stated_rocm.append(Component(version, origin))


def _cuda_or_rocm(facts: Facts, value: str, origin: str) -> None:
    """TensorFlow's template has only a CUDA field."""
    if "rocm" in value.lower():
        _rocm(facts, value, origin)


def _kernel(facts: Facts, value: str, origin: str) -> None:
    if found := re.search(r"(?<![\w.])\d{1,2}\.\d{1,2}(?:\.\d{1,3})?(?:[-+][\w.+-]{0,60})?", value):
        facts.component("kernel", found[0], origin, Trust.TYPED)


def _platform(facts: Facts, value: str, origin: str) -> None:
    """As `platform.platform()` gives it: `Linux-6.8.0-45-generic-x86_64-with-glibc2.39`."""
    found = re.match(r"Linux-(\d[^ ]*?)-(x86_64|aarch64|ppc64le)(?:-with-glibc(\d\.\d{1,2}))?", value)
    if not found:
        read_system_name(facts, value, origin)
        return
    facts.component("kernel", found[1], origin, Trust.RUNNING)
    facts.system["architecture"] = found[2]
    facts.component(
        "glibc", found[3], origin, Trust.HINT
    )  # old Pythons give the glibc that they were built on


def _driver(facts: Facts, value: str, origin: str) -> None:
    """NVIDIA's has three digits, AMD's releases two or one, and AMD's modules count like the kernel."""
    version = _version(value)
    major, _, rest = (version or "").partition(".")
    if len(major) == 3:
        facts.component("nvidia-driver", version, origin, Trust.TYPED)
    elif major in ("30", "31") or (version and "rocm" in value.lower()):
        facts.component("amdgpu-release", version, origin, Trust.TYPED)
    elif major in ("5", "6", "7") and int(rest.partition(".")[0]) > 7:
        facts.component("amdgpu", version, origin, Trust.TYPED, "dkms")
    elif major in ("5", "6") and re.fullmatch(r"\d(?:\.[0-4])?", rest):
        facts.component("amdgpu-release", version, origin, Trust.HINT)


def _image(facts: Facts, value: str, origin: str) -> None:
    name = value.split()[0]
    claims = tag_claims(name if ":" in name else f"image:{name}")
    facts.system.setdefault("container", "docker")
    if claims.rocm:
        facts.component("rocm", claims.rocm, origin, Trust.HINT)
    facts.component("python", claims.python, origin, Trust.HINT)
    for package in ("torch", "tensorflow", "vllm"):
        if version := getattr(claims, package):
            facts.package(package, Package(version, origin), Trust.HINT)


def _container(facts: Facts, value: str, origin: str) -> None:
    if runtime := re.search("(?i)docker|podman|apptainer|kubernetes", value):
        facts.system["container"] = runtime[0].lower()
    if re.fullmatch(r"[\w./-]+:[\w.-]+", value):
        _image(facts, value, origin)


def _each(names: str, reader: Reader) -> dict[str, Reader]:
    return dict.fromkeys(names.split("|"), reader)


_TORCH_SAYS = {
    **dict.fromkeys(("cuda to build pytorch", "torch.version.cuda"), "cuda"),
    **dict.fromkeys(("rocm to build pytorch", "torch.version.hip"), "hip"),
    **dict.fromkeys(("is cuda available", "cuda available", "torch.cuda.is_available"), "available"),
    **dict.fromkeys(("torch.cuda.get_arch_list", "arch list"), "targets"),
}
_READERS: dict[str, Reader] = {
    **_each("pytorch|torch.__version__", _package("torch", Trust.RUNNING)),
    **{
        name: _package(name)
        for name in (
            "torch",
            "torchvision",
            "torchaudio",
            "triton",
            "tensorflow",
            "tensorflow-rocm",
            "jax",
            "jaxlib",
        )
    },
    **{
        name: _package(name)
        for name in (
            "vllm",
            "numpy",
            "tqdm",
            "xformers",
            "bitsandbytes",
            "transformers",
            "flash-attn",
            "deepspeed",
        )
    },
    **_each(
        "os|operating system|distribution|distro|system|os platform and distribution|description",
        read_system_name,
    ),
    **_each("host os|linux distribution|os/distro|os and|environment", read_system_name),
    **_each("python platform|platform", _platform),
    **_each("kernel|linux kernel|host kernel|kernel release|uname -r|linux", _kernel),
    **_each("libc|glibc", _component("glibc", Trust.LISTED)),
    "python": _component("python", Trust.LISTED),
    **_each("rocm|rocm/hip|hip/rocm|rocm sdk|rocm release|container rocm|/opt/rocm/.info/", _rocm),
    **_each("cuda/cudnn|cuda/rocm|rocm/cuda|rocm/miopen|cuda", _cuda_or_rocm),
    "host rocm": _component("amdgpu-release"),
    **_each("hip|hip runtime|hip sdk", _component("hip", Trust.RUNNING)),
    **_each("miopen|miopen runtime", _component("miopen", Trust.RUNNING)),
    **{name: _component(name) for name in ("rocblas", "hipblaslt", "rccl", "rocr", "amdgpu-release")},
    **_each("nvidia driver|nvidia-driver", _component("nvidia-driver", Trust.LISTED)),
    **_each("driver|gpu driver|host driver|amd driver|amdgpu driver|kernel driver", _driver),
    **_each("amdgpu|/sys/module/amdgpu/|amdgpu module", _component("amdgpu", Trust.LISTED, "dkms")),
    **_each("gpu models and configuration|gpu n|amd arch|gcnarchname", _gpus(Trust.RUNNING)),
    **_each(
        "gpu|gpus|gpu model|gpu model and memory|gpu type|gpu name|gpu arch|graphics|graphics card",
        _gpus(Trust.TYPED),
    ),
    **_each(
        "amd gpu|gpu architecture|gpu target|video card|igpu|dgpu|apu|accelerator|hardware",
        _gpus(Trust.TYPED),
    ),
    **_each("device|device name|card series|card model|gfx", _gpus(Trust.HINT)),
    **_each("container image|docker image|image|base image", _image),
    **_each("container|container runtime|docker", _container),
}
