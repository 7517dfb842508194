"""The result of `fleet`."""

from __future__ import annotations

import json

from envcheck.model.codec import encode
from envcheck.model.comparison import Fleet, NodeFinding, NodeGroup, Nodes
from envcheck.model.report import SCHEMA
from envcheck.model.text import printable
from envcheck.render.differences import difference_lines, difference_table, not_compared_text
from envcheck.render.markdown import escape
from envcheck.render.style import Style
from envcheck.render.text import finding_lines
from envcheck.version import __version__

FORMATS = ("text", "json", "markdown")
_GROUPS_SHOWN = 12


def render(fleet: Fleet, format: str, style: Style) -> str:
    if format == "json":
        return json.dumps(_document(fleet), indent=2) + "\n"
    blocks = (_text if format == "text" else _markdown)(fleet, style)
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _document(fleet: Fleet) -> dict[str, object]:
    document = {"schema": SCHEMA, "envcheck": __version__, **encode(fleet)}
    # Findings have the fields that they have in every other report, and their nodes beside them.
    for key, inner in (("findings", "finding"), ("waived", "finding"), ("unchecked", "unchecked")):
        document[key] = [each.pop(inner) | each for each in document[key]]
    return document


def _text(fleet: Fleet, style: Style) -> list[list[str]]:
    blocks = []
    groups, rest = _groups(fleet, style)
    for group in groups:
        lines = [f"{style.paint(_counted(group.nodes), 'bold')}: {printable(_standing(group, fleet))}"]
        lines += style.wrap(group.stack, "  ", "  ") if group.stack else []
        lines += difference_lines(group.differences, style)
        lines += style.wrap(not_compared_text(group.not_compared), "  ", "  ") if group.not_compared else []
        blocks.append(lines)
    blocks.append(style.wrap(rest) if rest else [])
    for failure in fleet.failures:
        heading = f"{style.paint(_counted(failure.nodes), 'bold')}: {style.paint(failure.state, 'red')}"
        blocks.append([heading, *style.wrap(failure.reason, "  ", "  ")])
    for found in fleet.findings:
        heading, *lines = finding_lines(found.finding, style)
        blocks.append([f"{heading} {printable(_where(found, fleet))}", *lines])
    blocks.append(
        [style.paint(line, "dim") for note in _notes(fleet, style) for line in style.wrap(note, "", "  ")]
    )
    return [*blocks, [style.paint(_conclusion(fleet), "red" if fleet.bad_nodes.names else "green")]]


def _markdown(fleet: Fleet, style: Style) -> list[list[str]]:
    blocks = [[f"### envcheck fleet: {escape(_conclusion(fleet))}"]]
    groups, rest = _groups(fleet, style)
    for group in groups:
        blocks += [
            [f"#### {escape(_counted(group.nodes))}: {escape(_standing(group, fleet))}"],
            [f"Stack: {escape(group.stack)}"] if group.stack else [],
            difference_table(group.differences, (group.compared_with, group.nodes.folded), style.verbose),
            [escape(not_compared_text(group.not_compared))] if group.not_compared else [],
        ]
    failures = [
        f"- **{each.state}** {escape(f'{each.nodes.folded}: {each.reason}')}" for each in fleet.failures
    ]
    findings = [line for found in fleet.findings for line in _finding_item(found, fleet)]
    notes = [f"- {escape(note)}" for note in _notes(fleet, style)]
    blocks.append([escape(rest)] if rest else [])
    for title, items in (("Without a report", failures), ("Findings", findings), ("Notes", notes)):
        blocks += [[f"#### {title}"], items] if items else []
    return blocks


def _finding_item(found: NodeFinding, fleet: Fleet) -> list[str]:
    finding = found.finding
    heading = f"- **{finding.severity}** {escape(f'{finding.id} {_where(found, fleet)}: {finding.message}')}"
    return [heading, *([f"  - Fix: {escape(' '.join(finding.fix.splitlines()))}"] if finding.fix else [])]


def _groups(fleet: Fleet, style: Style) -> tuple[tuple[NodeGroup, ...], str]:
    hidden = len(fleet.groups) - _GROUPS_SHOWN
    if style.verbose or hidden < 2:
        return fleet.groups, ""
    return fleet.groups[:_GROUPS_SHOWN], f"There are {hidden} more groups. --verbose lists them."


def _counted(nodes: Nodes) -> str:
    return f"{nodes.folded} ({len(nodes.names)} nodes)" if len(nodes.names) > 1 else nodes.folded


def _standing(group: NodeGroup, fleet: Fleet) -> str:
    if not group.compared_with:
        return group.verdict
    baseline = fleet.reference if group.compared_with == "reference" else group.compared_with
    relation = "differs from" if group.differences else "agrees with"
    return f"{group.verdict}; {relation} {baseline}"


def _where(found: NodeFinding, fleet: Fleet) -> str:
    everywhere = found.nodes == fleet.nodes and len(fleet.nodes.names) > 1
    figures = f" (as worded for {found.worded_for})" if found.worded_for else ""
    return f"on {'every node' if everywhere else found.nodes.folded}{figures}"


def _notes(fleet: Fleet, style: Style) -> list[str]:
    notes = [f"waived: {each.finding.id} {_where(each, fleet)}: {each.waiver}" for each in fleet.waived]
    if style.verbose:
        unchecked = ((*each.unchecked, each.nodes.folded) for each in fleet.unchecked)
        return notes + [f"unchecked: {check} on {nodes}: {reason}" for check, reason, nodes in unchecked]
    count = len({each.unchecked.check for each in fleet.unchecked})
    return notes + [f"{count} check{'s' * (count > 1)} could not be made. --verbose says why."] * bool(count)


def _conclusion(fleet: Fleet) -> str:
    total, bad, stacks = len(fleet.nodes.names), len(fleet.bad_nodes.names), len(fleet.groups)
    seen = f"{total} node{'s' * (total != 1)}, {stacks} stack{'s' * (stacks != 1)}"
    return f"{seen}; {bad} fail{'s' * (bad == 1)}: {fleet.bad_nodes.folded}" if bad else f"{seen}; none fails"
