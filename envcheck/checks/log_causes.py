"""Joins what a log shows with what the other checks found."""

from __future__ import annotations

from envcheck.matrix import Matrix
from envcheck.model.report import Finding, Rule
from envcheck.model.snapshot import Snapshot

NOTHING_MATCHED = Rule(
    "log-nothing-matched",
    "known-bug",
    "A log was read, and none of its lines is a message that envcheck knows. That does not clear the "
    "environment, but an ordinary Python exception is more often the program's own.",
)


def join_log(snapshot: Snapshot, matrix: Matrix, findings: list[Finding]) -> list[Finding]:
    """All findings, with those that the log bears out marked and the log's own added."""
    if snapshot.log is None:
        return findings
    from envcheck.checks._log_findings import with_log  # a probe without a log loads none of this

    if joined := with_log(snapshot, matrix, findings):
        return joined
    nothing = NOTHING_MATCHED.finding(
        "info",
        "Nothing in the log matched a known message.",
        "Give the failing rank's own standard error, or `sudo dmesg`; a launcher's output often lacks it.",
        evidence=["no signature matched"],
    )
    return [*findings, nothing]
