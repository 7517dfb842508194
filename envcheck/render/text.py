"""The terminal report: the stack, the findings and the verdict, on about one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from envcheck.model.report import Finding, Report
from envcheck.model.text import printable
from envcheck.render.details import details
from envcheck.render.facts import Row, summary
from envcheck.render.style import Style

_LOOKS = {
    "error": "red",
    "warning": "yellow",
    "info": "cyan",
    "incompatible": "red",
    "untested": "yellow",
    "known-good": "green",
}
_MAX_LABEL, _MAX_EVIDENCE, _MAX_NOTES = 28, 3, 3


def render(report: Report, style: Style) -> str:
    notes = report.with_severity("info")
    shown = [
        each
        for each in report.findings
        if style.verbose or each.severity != "info" or each.in_log or each.location
    ]
    brief = [each for each in notes if each not in shown]
    blocks = [
        _table(summary(report.snapshot), style),
        *(_verbose(report, style) if style.verbose else ()),
        *(finding_lines(finding, style) for finding in shown),
        [line for finding in brief[:_MAX_NOTES] for line in _note(finding, style)],
        _verdict(report, style),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def finding_lines(finding: Finding, style: Style) -> list[str]:
    """One finding: its heading, message, evidence and fix."""
    place = f"{finding.location.file}:{finding.location.line}: " if finding.location else ""
    heading = style.paint(place, "bold") + style.paint(finding.severity, _LOOKS[finding.severity])
    lines = [f"{heading} {style.paint(finding.id, 'bold')}", *style.wrap(finding.message, "  ", "  ")]
    evidence = (
        (*finding.evidence, *(f"source: {each}" for each in finding.sources))
        if style.verbose
        else finding.evidence[:_MAX_EVIDENCE]
    )
    lines += [style.paint(line, "dim") for each in evidence for line in style.wrap(each, "  - ", "    ")]
    for number, step in enumerate(finding.fix.splitlines()):
        # Sentences start with a capital. A command stays on one line, so that it can be copied.
        layout = style if step[:1].isupper() else style._replace(width=None)
        lines += layout.wrap(step, "       " if number else "  fix: ", "       ")
    return lines


def tally(report: Report) -> str:
    """Such as `1 error, 2 warnings, 3 unchecked`."""
    counts = Counter("note" if each.severity == "info" else each.severity for each in report.findings)
    parts = [f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count] or [
        "no findings"
    ]
    parts += [
        f"{len(items)} {word}"
        for word, items in (("waived", report.waived), ("unchecked", report.unchecked))
        if items
    ]
    return ", ".join(parts)


def _note(finding: Finding, style: Style) -> list[str]:
    first, *rest = style.wrap(f"info {finding.id}: {finding.message}", "", "  ")
    return [style.paint("info", "cyan") + first[len("info") :], *rest]


def _table(rows: Sequence[Row], style: Style, indent: str = "") -> list[str]:
    width = min(max((len(label) for label, _ in rows), default=0), _MAX_LABEL) + 2
    lines = []
    for label, text in rows:
        start = f"{indent}{printable(label)}  ".ljust(len(indent) + width)
        first, *rest = style.wrap(text, start, indent + " " * width)
        lines += [style.paint(start, "dim") + first[len(start) :], *rest]
    return lines


def _verbose(report: Report, style: Style) -> Iterator[list[str]]:
    waived = [(each.finding.id, f"{each.finding.message} ({each.reason})") for each in report.waived]
    unchecked = [(each.check, each.reason) for each in report.unchecked]
    for title, rows in (*details(report.snapshot), ("Waived", waived), ("Unchecked", unchecked)):
        if rows:
            yield [style.paint(title, "bold"), *_table(rows, style, "  ")]


def _verdict(report: Report, style: Style) -> list[str]:
    first, *rest = style.wrap(f"{report.verdict}: {report.verdict_reason}".rstrip(": "), "", "  ")
    footer = f"{tally(report)}; matrix of {report.matrix_date}" + (
        "" if style.verbose else "; -v shows everything"
    )
    # A pasted report is all gaps, and what would fill them is the next thing to ask for.
    asks = report.snapshot.gaps if report.snapshot.source == "pasted" and not style.verbose else ()
    return [
        *(
            style.paint(line, "dim")
            for gap in asks
            for line in style.wrap(f"{gap.check}: {gap.reason}", "? ", "  ")
        ),
        style.paint(report.verdict, _LOOKS[report.verdict]) + first[len(report.verdict) :],
        *rest,
        *(style.paint(line, "dim") for line in style.wrap(footer)),
    ]
