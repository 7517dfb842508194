"""What 2 GB of unrelated files cost `probe --image`, and its memory on archives.

    eval "$(.ci/engine start DIR)"
    python benchmarks/images.py [--venv FOLDER] [--engine podman]

Needs root, and about 15 GB of disk. `--venv` adds a Python 3.11 environment, such as one with torch.
"""

from __future__ import annotations

import argparse
import gzip
import hashlib
import io
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

FILLER_FILES, FILLER_SIZE = 20_000, 100_000
MANY_FILES = 1_000_000
WITHOUT_ROOTS_POWERS = ("setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin")
SMALL, LARGE = "localhost/envcheck-benchmark:small", "localhost/envcheck-benchmark:large"


class Run(NamedTuple):
    seconds: float
    processor: float
    megabytes: float
    written: int
    facts: Any


def probe(*arguments: str, prefix: Sequence[str] = ()) -> Run:
    command = [*prefix, sys.executable, "-m", "envcheck", "probe", "--format", "json", "--image", *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        usage = os.wait4(process.pid, 0)[2]
    snapshot = json.loads(output)["snapshot"]
    facts = [snapshot[key] for key in ("components", "packages", "libraries")]
    return Run(
        time.perf_counter() - start,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1000,
        usage.ru_oublock * 512,
        facts,
    )


def write_filler(path: Path) -> None:
    """Files that compress about two to one, as libraries do."""
    chance, sixteen_values = random.Random(0), bytes(range(16)) * 16
    with tarfile.open(path, "w") as archive:
        for number in range(FILLER_FILES):
            member = tarfile.TarInfo(f"data/{number // 100}/{number}.bin")
            member.size = FILLER_SIZE
            archive.addfile(member, io.BytesIO(chance.randbytes(FILLER_SIZE).translate(sixteen_values)))


def write_many_names(path: Path) -> None:
    with path.open("wb") as stream:
        for number in range(MANY_FILES):
            name = f"src/project/{number // 1000}/{number // 10}/{random.randbytes(8).hex()}_kernel.cpp"
            stream.write(tarfile.TarInfo(name).tobuf(tarfile.USTAR_FORMAT))


def write_saved(path: Path, layers: Sequence[Path], tag: str) -> Path:
    """A `docker save` archive of these tar files, as a folder of links to them."""
    path.mkdir()
    digests = []
    for layer in layers:
        os.link(layer, path / layer.name)
        with layer.open("rb") as stream:
            total = hashlib.sha256()
            while chunk := stream.read(1 << 20):
                total.update(chunk)
        digests.append(f"sha256:{total.hexdigest()}")
    settings = {"Env": ["PATH=/opt/venv/bin:/usr/bin:/bin"]}
    rootfs = {"type": "layers", "diff_ids": digests}
    config = {"architecture": "amd64", "os": "linux", "config": settings, "rootfs": rootfs}
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": [layer.name for layer in layers]}]
    (path / "config.json").write_text(json.dumps(config))
    (path / "manifest.json").write_text(json.dumps(manifest))
    return path


def packed(folder: Path) -> Path:
    subprocess.run(["tar", "-cf", f"{folder}.tar", "-C", folder, *os.listdir(folder)], check=True)
    return Path(f"{folder}.tar")


def compress(source: Path, target: Path, method: str) -> Path:
    opened = gzip.open(target, "wb", 1) if method == "gzip" else zstandard.open(target, "wb")  # noqa: SIM115
    with source.open("rb") as reader, opened as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)
    return target


def with_compressed_layers(folder: Path, method: str) -> Path:
    copy = shutil.copytree(folder, Path(f"{folder}-{method}"), ignore=shutil.ignore_patterns("*.tar"))
    for layer in folder.glob("*.tar"):
        compress(layer, copy / layer.name, method)
    return copy


def software_layers(scratch: Path, venv: str | None) -> list[Path]:
    cache = Path(os.environ.get("ENVCHECK_TEST_CACHE") or Path.home() / ".cache/envcheck-tests")
    subprocess.run(
        [Path(__file__).parents[1] / ".ci/engine", "base", os.environ["ENVCHECK_TEST_ENGINE"]], check=True
    )
    layers = [Path(shutil.copy(cache / "base-bookworm.tar", scratch))]
    if venv:
        layers.append(scratch / "venv.tar")
        with tarfile.open(layers[-1], "w") as archive:
            archive.add(Path(venv, "lib"), "opt/venv/lib")
            link = tarfile.TarInfo("opt/venv/bin/python3")
            link.type, link.linkname = tarfile.SYMTYPE, "/usr/bin/python3"
            archive.addfile(link)
            settings = tarfile.TarInfo("opt/venv/pyvenv.cfg")
            text = b"home = /usr/bin\ninclude-system-site-packages = false\n"
            settings.size = len(text)
            archive.addfile(settings, io.BytesIO(text))
    return layers


def in_an_engine(engine: str, pairs: int) -> None:
    for label, prefix in (("as root", ()), ("through a container", WITHOUT_ROOTS_POWERS)):
        runs = [
            [probe(tag, "--engine", engine, prefix=prefix) for tag in (SMALL, LARGE)] for _ in range(pairs)
        ]
        assert all(small.facts == large.facts for small, large in runs)
        ratio = statistics.median(large.seconds / small.seconds for small, large in runs)
        seconds = statistics.median(large.seconds for _, large in runs)
        memory = max(large.megabytes for _, large in runs)
        print(f"{engine}, {label}: {seconds:.2f} s, {memory:.0f} MB; with 2 GB more / without = {ratio:.2f}")


def archives(scratch: Path, layers: list[Path]) -> Iterator[tuple[str, Path]]:
    large = scratch / "large"
    yield "docker save", scratch / "large.tar"
    yield "docker save, gzipped", compress(scratch / "large.tar", scratch / "large.tar.gz", "gzip")
    for method in ("gzip", "zstd"):
        yield f"{method} layers", with_compressed_layers(large, method)
    write_many_names(scratch / "names.tar")
    many = write_saved(scratch / "many", [*layers, scratch / "names.tar"], LARGE)
    yield f"gzip layers, {MANY_FILES:,} files in place of the 2 GB", with_compressed_layers(many, "gzip")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv")
    parser.add_argument("--engine", default="docker")
    parser.add_argument("--pairs", type=int, default=9)
    options = parser.parse_args()
    if "ENVCHECK_TEST_ENGINE" not in os.environ:
        parser.error('start a private engine first: eval "$(.ci/engine start DIR)"')
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        layers = software_layers(scratch, options.venv)
        write_filler(scratch / "filler.tar")
        small = packed(write_saved(scratch / "small", layers, SMALL))
        large = packed(write_saved(scratch / "large", [*layers, scratch / "filler.tar"], LARGE))
        try:
            for archive in (small, large):
                subprocess.run(
                    [options.engine, "load", "-q", "-i", archive], check=True, stdout=subprocess.DEVNULL
                )
            expected = probe(LARGE, "--engine", options.engine).facts
            print(
                f"{large.stat().st_size / 1e9:.1f} GB, {len(expected[1])} packages, {len(expected[2])} libraries"
            )
            in_an_engine(options.engine, options.pairs)
        finally:
            subprocess.run([options.engine, "rmi", SMALL, LARGE], check=False, capture_output=True)
        for label, path in archives(scratch, layers):
            run = probe(str(path))
            assert run.facts == expected
            cost = f"{run.seconds:.1f} s ({run.processor:.1f} s of CPU), {run.megabytes:.0f} MB"
            print(f"{label}: {cost}, {run.written / 1e6:.0f} MB written to disk")


if __name__ == "__main__":
    main()
