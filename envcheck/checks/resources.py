"""Shared memory, locked memory and caches."""

from __future__ import annotations

from envcheck.checks import Results
from envcheck.matrix import Matrix
from envcheck.model.report import Rule
from envcheck.model.snapshot import Snapshot
from envcheck.model.text import size_text

SHARED_MEMORY = Rule(
    "shm-too-small",
    "resource",
    "/dev/shm is small; a container gets 64 MiB unless told otherwise. DataLoader workers pass batches "
    "through it "
    "and die with a bus error, and RCCL and NCCL fail to start.",
)
LOCKED_MEMORY = Rule(
    "memlock-too-low",
    "resource",
    "The limit on locked memory is low. RCCL, NCCL and MPI pin their buffers for InfiniBand or RoCE, and "
    "fail in `ibv_reg_mr`.",
)
CACHE = Rule(
    "miopen-cache-unusable",
    "resource",
    "MIOpen cannot write its kernel cache or its tuning database. The first convolution then fails with "
    "`miopenStatusInternalError` or an SQLite error.",
)
CACHE_SHARED = Rule(
    "miopen-cache-on-network",
    "resource",
    "MIOpen's SQLite databases are on a network filesystem, where many ranks at once can find them locked.",
)

_ENOUGH_SHARED, _ENOUGH_LOCKED, _ENOUGH_CACHE = 512 << 20, 128 << 20, 16 << 20
_NETWORK_FILESYSTEMS = ("nfs", "nfs4", "lustre", "gpfs", "beegfs", "cifs", "ceph", "wekafs", "panfs")
_LOCAL_CACHE = 'export MIOPEN_USER_DB_PATH="/tmp/miopen-$USER" MIOPEN_CUSTOM_CACHE_DIR="/tmp/miopen-$USER"'


def check(snapshot: Snapshot, matrix: Matrix) -> Results:
    system, build = snapshot.system, snapshot.build()
    # Without a GPU nobody trains here; a pasted report mentions a limit only when it matters.
    if not snapshot.gpus and snapshot.source != "pasted":
        return
    if system.shared_memory is not None and system.shared_memory < _ENOUGH_SHARED:
        fixes = {
            None: "sudo mount -o remount,size=16G /dev/shm  # in a container, start it with --shm-size 16g",
            "kubernetes": "Mount an emptyDir with `medium: Memory` at /dev/shm",
        }
        fix = fixes.get(system.container, "Start the container with --shm-size 16g, or with --ipc host")
        message = (
            f"/dev/shm is only {size_text(system.shared_memory)}: too small for DataLoader, RCCL or NCCL."
        )
        yield SHARED_MEMORY.finding("warning", message, fix, about=["/dev/shm"])
    may_use_rdma = (
        "ib_uverbs" in system.modules if system.modules is not None else snapshot.source == "pasted"
    )
    if may_use_rdma and system.locked_memory is not None and 0 <= system.locked_memory < _ENOUGH_LOCKED:
        fix = (
            "Start the container with --ulimit memlock=-1"
            if system.container
            else "ulimit -l unlimited  # if refused, raise memlock in /etc/security/limits.conf"
        )
        message = f"The memlock limit is {size_text(system.locked_memory)}, too little to register InfiniBand buffers."
        yield LOCKED_MEMORY.finding("warning", message, fix, about=["memlock"])
    uses_miopen = build.accelerator == "rocm" if build else "miopen" in snapshot.components
    if uses_miopen and any(gpu.vendor == "amd" for gpu in snapshot.gpus):
        yield from _caches(snapshot)


def _caches(snapshot: Snapshot) -> Results:
    for cache in snapshot.system.caches:
        is_full = cache.free is not None and cache.free < _ENOUGH_CACHE
        if cache.writable is False or is_full:
            why = (
                "it is not writable"
                if cache.writable is False
                else f"only {size_text(cache.free or 0)} is free"
            )
            yield CACHE.finding(
                "warning", f"MIOpen cannot use {cache.path}: {why}.", _LOCAL_CACHE, about=[cache.path]
            )
            return
    shared = next(
        (cache for cache in snapshot.system.caches if cache.filesystem in _NETWORK_FILESYSTEMS), None
    )
    if shared:
        message = f"MIOpen's cache, {shared.path}, is on {shared.filesystem}."
        yield CACHE_SHARED.finding(
            "warning" if len(snapshot.gpus) > 1 else "info", message, _LOCAL_CACHE, about=[shared.path]
        )
