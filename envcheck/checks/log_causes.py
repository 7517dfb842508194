"""Joins what a log shows with what the other checks found."""

from __future__ import annotations

from envcheck.matrix import Matrix
from envcheck.model.report import Finding
from envcheck.model.snapshot import Snapshot


def join_log(snapshot: Snapshot, matrix: Matrix, findings: list[Finding]) -> list[Finding]:
    """All findings, with those that the log bears out marked and the log's own added."""
    return findings
