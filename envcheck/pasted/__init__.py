"""A Snapshot from whatever was pasted into a bug report: collect_env, rocminfo, pip list and the rest."""

from __future__ import annotations

from envcheck.matrix import Matrix
from envcheck.model.snapshot import Snapshot
from envcheck.pasted.assemble import assemble
from envcheck.pasted.commands import read_commands
from envcheck.pasted.facts import Facts
from envcheck.pasted.fields import read_fields
from envcheck.pasted.gpus import read_gpu_listings
from envcheck.pasted.lines import plain_lines
from envcheck.pasted.packages import read_package_listings
from envcheck.pasted.summary import read_summary


def read_pasted(text: str, name: str, matrix: Matrix) -> Snapshot:
    """Every reader sees every line, so that the forms may come in any order and mixture."""
    lines, facts = plain_lines(text), Facts()
    for read in (read_summary, read_fields, read_package_listings, read_gpu_listings, read_commands):
        read(lines, facts)
    return assemble(facts, name, matrix)
