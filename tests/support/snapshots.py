"""Snapshots for tests of the checks, in few words."""

from envcheck.model.machine import Gpu
from envcheck.model.snapshot import COMPONENTS, Component, Package, Snapshot


def snapshot(gpus=(), **facts):
    """`snapshot(["gfx90a"], rocm="6.2.4", os="ubuntu 22.04", torch="2.5.1+rocm6.2", env={...})`.

    A keyword is a Snapshot field, a component or a package; a value is a version or the record itself.
    """
    fields = {name: facts.pop(name) for name in Snapshot._fields if name in facts}
    components, packages = {}, {}
    for keyword, value in facts.items():
        name = keyword.replace("_", "-")
        if name in COMPONENTS:
            components[name] = _component(value) if isinstance(value, str) else value
        else:
            packages[name] = Package(value) if isinstance(value, str) else value
    devices = tuple(_gpu(each) if isinstance(each, str) else each for each in gpus)
    return Snapshot(components=components, packages=packages, gpus=devices)._replace(**fields)


def _component(text):
    variant, _, version = text.rpartition(" ")
    return Component(version, variant=variant or None)


def _gpu(target):
    return Gpu(target, "nvidia" if target.startswith("sm_") else "amd")
