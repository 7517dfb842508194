"""Known bugs: the faults of particular releases, which a Snapshot shows before a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from envcheck.matrix import conditions
from envcheck.matrix.conditions import Condition
from envcheck.matrix.table import Matrix, Table
from envcheck.model.report import Kind, Rule, Severity

_DOUBT = {
    "suspected": " The cause is suspected, not confirmed.",
    "unsolved": " This is unsolved: no cause was found.",
}
_ID_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-")


class Bug(NamedTuple):
    id: str
    when: Condition
    """The stacks that have it. The first fact is the one that sets them apart."""
    effect: str
    fix: str
    sources: Sequence[str]
    kind: Kind = "known-bug"
    severity: Severity = "warning"
    cause: Literal["confirmed", "suspected", "unsolved"] = "confirmed"
    unless: Condition = {}
    """Stacks that are spared. This must be known to hold, whereas a `not` in `when` must be known not to."""
    mitigated: Condition = {}
    """That the workaround is in place."""
    symptoms: Sequence[str] = ()
    """The log signatures that it causes."""
    replaces: Sequence[str] = ()

    @property
    def rule(self) -> Rule:
        meaning = self.effect + _DOUBT.get(self.cause, "")
        return Rule(self.id, self.kind, meaning, tuple(self.sources), tuple(self.replaces))


def _faults(bug: Bug) -> Iterator[str]:
    if not bug.id or not _ID_CHARACTERS.issuperset(bug.id):
        yield f"id: expected lower-case letters, digits and hyphens, found {bug.id[:60]!r}"
    for name in ("when", "effect", "fix"):
        if not getattr(bug, name):
            yield f"{name}: this is empty"
    for name in ("when", "unless", "mitigated"):
        yield from conditions.faults(getattr(bug, name), name)


BUGS = Table("bug", Bug, "bugs", _faults)


def known_bugs(matrix: Matrix) -> dict[str, Bug]:
    """Every bug by its id. A site's row takes the place of a shipped one with the same id."""
    bugs: dict[str, Bug] = {}
    for bug in matrix.rows(BUGS):
        bugs.setdefault(bug.id, bug)
    return bugs
