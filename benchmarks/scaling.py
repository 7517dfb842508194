"""What ten times the packages or libraries cost a probe: `python benchmarks/scaling.py`. It needs gcc."""

import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import envcheck

SITE = "opt/venv/lib/python3.10/site-packages"


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def with_packages(root: Path, count: int) -> None:
    for number in range(count):
        requires = "".join(f"Requires-Dist: p{(number + step) % count}>=1.0\n" for step in range(1, 6))
        text = f"Name: p{number}\nVersion: 1.{number}\n{requires}\n{'About. ' * 500}"
        write(root / SITE / f"p{number}-1.{number}.dist-info/METADATA", text.encode())


def with_libraries(root: Path, count: int) -> None:
    """A torch whose extension module needs this many libraries, each a renamed copy of one real one."""
    torch = root / SITE / "torch"
    write(torch / "version.py", b"__version__ = '2.5.1+cpu'\n")
    compile_library = ["gcc", "-shared", "-nostdlib", "-x", "c", "/dev/null", "-x", "none", "-o"]
    subprocess.run([*compile_library, root / "first.so", "-Wl,-soname,libn00000.so"], check=True)
    files = [torch / f"lib/libn{number:05}.so" for number in range(count)]
    for file in files:
        write(file, (root / "first.so").read_bytes().replace(b"libn00000.so", file.name.encode()))
    module = torch / "_C.cpython-310-x86_64-linux-gnu.so"
    subprocess.run([*compile_library, module, "-Wl,--no-as-needed,-rpath,$ORIGIN/lib", *files], check=True)


def seconds(fill: Callable[[Path, int], None], subject: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), count)
        assert len(getattr(envcheck.probe(root=folder).snapshot, subject)) >= count
        return min(
            timeit.repeat(lambda: envcheck.format_report(envcheck.probe(root=folder)), number=1, repeat=7)
        )


def main() -> None:
    for subject, fill, count in (("packages", with_packages, 500), ("libraries", with_libraries, 200)):
        few, many = seconds(fill, subject, count), seconds(fill, subject, count * 10)
        print(
            f"{count * 10} {subject} take {many / few:.1f} times as long as {count} ({many * 1000:.0f} "
            f"ms, {few * 1000:.0f} ms)"
        )


if __name__ == "__main__":
    main()
