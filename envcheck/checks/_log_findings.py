"""Turns the messages in a log into findings, the best supported first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from envcheck.checks._log_weighing import Scales, Sighting, Standing, Weighed, named_by
from envcheck.matrix import Matrix
from envcheck.matrix.blanks import fill
from envcheck.matrix.debugging import debugging_for
from envcheck.matrix.signatures import Signature, signatures
from envcheck.model.report import Finding, Kind, Severity
from envcheck.model.snapshot import Snapshot

MAX_LINES = 3
"""How many lines of the log one finding quotes for its own message."""

_SEVERITY: dict[str, Severity] = {"fatal": "error", "fault": "warning", "note": "info", "harmless": "info"}
_LEAD_IN = {
    Standing.PROVEN: "Cause:",
    Standing.LIKELY: "Likeliest cause, not confirmed:",
    Standing.SUSPECTED: "Suspected, not confirmed:",
}


class _Entry(NamedTuple):
    order: tuple[bool, Standing, bool]
    """Whether it is a further guess at one message; its standing; whether the message is a general one."""
    finding: Finding
    original: Finding | None = None
    """The other check's finding that it takes the place of."""


def with_log(snapshot: Snapshot, matrix: Matrix, findings: Sequence[Finding]) -> list[Finding] | None:
    """All findings, or None if the log holds nothing to speak of."""
    known, scales = signatures(matrix), Scales(snapshot, matrix, findings)
    seen = [known[name] for name in scales.sightings if name in known and known[name].role != "context"]
    if not seen:
        return None
    entries = [
        entry
        for signature in seen
        if not _is_consequence(signature, seen)
        for entry in _Message(signature, snapshot, matrix, scales).entries(findings)
    ]
    joined: dict[Finding, Finding] = {}
    for entry in sorted(entries, key=lambda entry: entry.order):
        key = entry.original or entry.finding
        joined[key] = _merged(joined[key], entry.finding) if key in joined else entry.finding
    return [*joined.values(), *(finding for finding in findings if finding not in joined)]


def _is_consequence(signature: Signature, seen: Sequence[Signature]) -> bool:
    return any(
        named_by(signature.follows, other.id) and not named_by(other.follows, signature.id)
        for other in seen
        if other.role in ("fatal", "fault") and other.id != signature.id
    )


def _merged(first: Finding, second: Finding) -> Finding:
    """One finding that two messages bear out."""
    severity = "error" if second.severity == "error" else first.severity
    return first._replace(severity=severity, evidence=tuple(dict.fromkeys(first.evidence + second.evidence)))


class _Message:
    """One signature that the log holds."""

    def __init__(self, signature: Signature, snapshot: Snapshot, matrix: Matrix, scales: Scales) -> None:
        self._signature, self._scales = signature, scales
        self._sightings = scales.sightings[signature.id]
        self._settings = [row.setting for row in debugging_for(signature.debug, snapshot, matrix)]

    def entries(self, findings: Sequence[Finding]) -> Iterator[_Entry]:
        signature, first = self._signature, self._sightings[0]
        severity = _SEVERITY[signature.role]
        if signature.role == "harmless":
            yield self._own(signature.kind, severity, first, "Harmless: {}", "Nothing needs doing.")
            return
        # A known bug lists its own symptoms, and quotes the line.
        lines = {sighting.match.line for sighting in self._sightings}
        quoting = [each for each in findings if each.in_log and not lines.isdisjoint(each.evidence)]
        same = {
            finding: sighting
            for sighting in self._sightings
            for finding in self._scales.linked(signature.findings, signature.about, sighting)
        }
        yield from (self._borne_out(finding, severity, None) for finding in quoting)
        yield from (self._borne_out(finding, severity, sighting) for finding, sighting in same.items())
        if same:
            return
        weighed = [each for cause in signature.cause if (each := self._scales.weigh(cause, self._sightings))]
        kept = _worth_saying(weighed, signature.kind, {finding.kind for finding in quoting})
        yield from self._causes(kept)
        if (signature.role == "note" and not kept) or not (kept or quoting):
            ruled_out = any(not (cause.rare or cause.values) for cause in signature.cause)
            message = "{} The facts rule out its usual causes." if ruled_out else "{}"
            yield self._own(signature.kind, severity, first, message, signature.fix)

    def _causes(self, kept: Sequence[Weighed]) -> Iterator[_Entry]:
        for number, (cause, standing, sighting, linked, evidence) in enumerate(kept):
            if linked:
                yield from (self._borne_out(finding, cause.severity, sighting) for finding in linked)
                continue
            # Without another check's word for it, a cause is never more than a warning.
            severity = "warning" if cause.severity == "error" else cause.severity
            message = f"{{}} {_LEAD_IN[standing]} {cause.text}."
            own = self._own(
                cause.kind or self._signature.kind, severity, sighting, message, cause.fix
            ).finding
            further = number > 0 and standing is Standing.SUSPECTED
            finding = own._replace(
                evidence=(*own.evidence, *evidence),
                sources=tuple(dict.fromkeys((*cause.sources, *own.sources))),
                in_log=not further,
            )
            yield _Entry((further, standing, self._signature.general), finding)

    def _own(self, kind: Kind, severity: Severity, sighting: Sighting, message: str, fix: str) -> _Entry:
        """A finding under the signature's id. `{}` in the message stands for the signature's meaning."""
        signature, values = self._signature, self._values(sighting)
        others = (each for each in self._sightings if each is not sighting)
        steps = [fill(fix, values)] if fix else []
        if self._settings:
            steps.append(f"To learn more, run again with {' '.join(self._settings)}")
        finding = Finding(
            signature.id,
            kind,
            severity,
            fill(message.replace("{}", signature.meaning, 1), values),
            "\n".join(steps),
            evidence=tuple(dict.fromkeys(map(_quoted, (sighting, *others))))[:MAX_LINES],
            sources=tuple(signature.sources),
            about=tuple(name for key in ("package", "library") if (name := values.get(key))),
            in_log=True,
        )
        return _Entry(
            (False, Standing.LIKELY if signature.general else Standing.PROVEN, signature.general), finding
        )

    def _values(self, sighting: Sighting) -> Mapping[str, str]:
        """A message of several lines spreads its values over them."""
        values: dict[str, str] = {}
        for each in (sighting, *self._sightings):
            if not any(name in values for name in each.match.values):
                values.update(each.match.values)
        return {**sighting.values, **values}

    def _borne_out(self, finding: Finding, wanted: Severity, sighting: Sighting | None) -> _Entry:
        """Another check's finding, raised by one step at most."""
        raised: dict[tuple[Severity, Severity], Severity] = {
            ("info", "warning"): "warning",
            ("info", "error"): "warning",
            ("warning", "error"): "error",
        }
        marked = finding._replace(
            severity=raised.get((finding.severity, wanted), finding.severity),
            evidence=(*finding.evidence, _quoted(sighting)) if sighting else finding.evidence,
            in_log=True,
        )
        standing = Standing.LIKELY if finding.severity == "info" else Standing.PROVEN
        return _Entry((False, standing, self._signature.general), marked, finding)


def _worth_saying(weighed: Sequence[Weighed], kind: Kind, explained: set[Kind]) -> list[Weighed]:
    """The best cause of each kind, and no guesses once the matter is settled."""
    settled = any(_settles(each) for each in weighed)
    kinds, kept = set(explained), []
    for each in sorted(weighed, key=lambda each: each.standing):
        guess = (settled and each.standing > Standing.PROVEN) or (
            explained and each.standing is Standing.SUSPECTED
        )
        if each.linked or not (guess or (each.cause.kind or kind) in kinds):
            kept.append(each)
            kinds.add(each.cause.kind or kind)
    return kept


def _settles(weighed: Weighed) -> bool:
    if not weighed.linked:
        return weighed.standing is Standing.PROVEN
    enough = ("error", "warning") if weighed.cause.severity == "error" else ("error",)
    return any(finding.severity in enough for finding in weighed.linked)


def _quoted(sighting: Sighting) -> str:
    line, times = sighting.match.line, sighting.match.times
    return line if times == 1 else f"{line} ({times} times)"
