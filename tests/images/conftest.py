import pytest

from support.engine import base_image, engine, podman, podman_base_image, registry
from support.layers import FIFO, layer

__all__ = ["base_image", "engine", "podman", "podman_base_image", "registry"]


@pytest.fixture(scope="session")
def tricky_layers():
    """Three layers that use every rule of stacking under /t, and what they must add up to."""
    first = {
        "t/": "",
        "t/kept": "kept",
        "t/replaced": "old",
        "t/deleted": "gone",
        "t/deleted-folder/inner": "gone",
        "t/opaque/old": "gone",
        "t/opaque/sub/old": "gone",
        "t/merged/lower": "lower",
        "t/was-folder/inner": "gone",
        "t/was-file": "gone",
        "t/original": "first",
        "t/hard": "=> t/original",
        "t/back/old": "gone",
        "t/pipe": FIFO,
    }
    second = {
        "t/": "",
        "t/replaced": "new",
        "t/.wh.deleted": "",
        "t/.wh.deleted-folder": "",
        "t/.wh.back": "",
        "t/opaque/": "",
        "t/opaque/.wh..wh..opq": "",
        "t/opaque/sub/new": "new",
        "t/merged/upper": "upper",
        "t/was-folder": "file",
        "t/was-file/": "",
        "t/original": "second",
        "t/absolute": "-> /t/merged",
        "t/dangling": "-> nowhere",
    }
    third = {"t/back/new": "new", "t/ space * $(x) 'é'": "odd", "t/-n": "dash", f"t/{'n' * 200}": "long"}
    expected = {
        "t/kept": "kept",
        "t/replaced": "new",
        "t/opaque/": "",
        "t/opaque/sub/": "",
        "t/opaque/sub/new": "new",
        "t/merged/": "",
        "t/merged/lower": "lower",
        "t/merged/upper": "upper",
        "t/was-folder": "file",
        "t/was-file/": "",
        "t/original": "second",
        "t/hard": "first",
        "t/absolute": "-> /t/merged",
        "t/dangling": "-> nowhere",
        "t/back/": "",
        "t/pipe": FIFO,
        **third,
    }
    return [layer(first), layer(second), layer(third)], expected
