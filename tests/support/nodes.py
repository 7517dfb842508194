"""Saved reports of an eight-GPU node, for tests that compare machines."""

from envcheck.model.libraries import Library
from envcheck.model.machine import Cache, DeviceNode, Gpu, System
from envcheck.model.report import Report
from envcheck.render import render
from support.snapshots import snapshot

EVERYTHING = ("packages", "env", "gpus", "devices", "rocm", "libraries")
STACK = {
    "kernel": "5.15.0-119-generic",
    "os": "ubuntu 22.04",
    "python": "3.10.12",
    "amdgpu": "dkms 6.8.5",
    "rocm": "6.2.4",
    "torch": "2.5.1+rocm6.2",
    "tqdm": "4.66.5",
}


def library(soname, build_id="a" * 40, folder="/usr/lib", **fields):
    return Library(f"{folder}/{soname}", soname, build_id=build_id, **{"asked_for": (soname,), **fields})


def node(number=1, count=8, env=(), **facts):
    """Two numbers differ in all that is no part of the stack. A fact of None is absent."""
    name = f"gpu{number:03}"
    renders = [f"/dev/dri/renderD{128 + number + slot}" for slot in range(count)]
    gpus = [
        Gpu("gfx90a", memory=(64 << 30) - (number << 20), unique_id=f"{number}-{path}", render_node=path)
        for path in renders
    ]
    system = System(
        name,
        f"user{number}",
        devices=tuple(DeviceNode(path, "ok") for path in ("/dev/kfd", *renders)),
        shared_memory=(252 << 30) - (number << 16),
        caches=(Cache(f"/tmp/{name}", True, (90 << 30) + number, "ext4"),),
    )
    variables = {
        "MIOPEN_USER_DB_PATH": f"/tmp/job{number}",
        "NCCL_TOPO_FILE": f"/etc/{name}.xml",
        **dict(env),
    }
    facts = {**STACK, "gpus": gpus, "system": system, "env": variables, "complete": EVERYTHING, **facts}
    made = snapshot(**{key: value for key, value in facts.items() if value is not None})
    return made._replace(
        components={key: each._replace(origin="/" + key) for key, each in made.components.items()}
    )


def save(path, facts):
    path.write_text(render(Report("untested", snapshot=facts), "json"))
    return path
