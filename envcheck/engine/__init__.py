"""Docker and Podman, driven through their commands so that contexts, logins and proxies apply as usual."""

from envcheck.engine.client import ENGINES, Engine, find_engine, find_image
from envcheck.engine.containers import container, run_container, uninterrupted
from envcheck.engine.failures import EngineError, known_failure
from envcheck.engine.stored import StoredImage

__all__ = [
    "ENGINES",
    "Engine",
    "EngineError",
    "StoredImage",
    "container",
    "find_engine",
    "find_image",
    "known_failure",
    "run_container",
    "uninterrupted",
]
