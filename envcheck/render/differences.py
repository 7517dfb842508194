"""A list of differences, as `diff` and `fleet` both show it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from envcheck.model.comparison import Difference
from envcheck.model.text import listing
from envcheck.render.markdown import escape
from envcheck.render.style import Style

_SHOWN = {"high": 40, "medium": 15, "low": 10}
_LOOKS = {"high": "red", "medium": "yellow", "low": "dim"}
_PLURALS = {
    "library": "libraries",
    "gpu": "GPUs",
    "system": "system settings",
    "load-problem": "load problems",
}
_NAME_COLUMN = 36
ABSENT = "absent"


def shortened(differences: Sequence[Difference], verbose: bool) -> tuple[list[Difference], str]:
    """Those to show, and a sentence on the rest."""
    counts: Counter[str] = Counter()
    hidden: Counter[str] = Counter()
    shown = []
    for each in differences:
        counts[each.importance] += 1
        if verbose or counts[each.importance] <= _SHOWN[each.importance]:
            shown.append(each)
        else:
            hidden[each.subject] += 1
    rest = listing(
        f"{count} {subject if count == 1 else _PLURALS.get(subject, subject + 's')}"
        for subject, count in hidden.items()
    )
    return shown, rest and f"Also different: {rest}. --verbose lists them."


def difference_lines(differences: Sequence[Difference], style: Style) -> list[str]:
    shown, rest = shortened(differences, style.verbose)
    titles = [f"{each.subject} {each.name}" for each in shown]
    width = min(_NAME_COLUMN, max(map(len, titles), default=0))
    lines = []
    for each, title in zip(shown, titles, strict=True):
        head = f"  {style.paint(each.importance.ljust(6), _LOOKS[each.importance])}  "
        head += style.paint(title.ljust(width), "bold")
        indent = " " * (12 + width)
        first, *more = style.wrap(f"{each.before or ABSENT} -> {each.after or ABSENT}", indent, indent)
        lines += [f"{head}  {first[len(indent) :]}", *more]
        details = [each.note, origins(each) if style.verbose or each.importance == "high" else ""]
        lines += [style.paint(indent + detail, "dim") for detail in details if detail]
    return [*lines, *([style.paint(f"  {rest}", "dim")] if rest else [])]


def origins(difference: Difference) -> str:
    """Where a library lies, which its name does not tell."""
    if difference.subject != "library":
        return ""
    return " -> ".join(dict.fromkeys(filter(None, (difference.before_origin, difference.after_origin))))


def not_compared_text(subjects: Sequence[str]) -> str:
    words = {"env": "variables", "gpus": "GPUs", "rocm": "ROCm's parts"}
    return f"Only one side lists these in full: {listing(words.get(each, each) for each in subjects)}."


def difference_table(differences: Sequence[Difference], sides: tuple[str, str], verbose: bool) -> list[str]:
    """In Markdown."""
    shown, rest = shortened(differences, verbose)
    rows = [("Importance", "What", *sides, "Note")]
    for each in shown:
        note = "; ".join(filter(None, (each.note, origins(each))))
        title = f"{each.subject} {each.name}"
        rows.append((each.importance, title, each.before or ABSENT, each.after or ABSENT, note))
    head, *body = (f"| {' | '.join(map(escape, row))} |" for row in rows)
    return [head, "| --- " * 5 + "|", *body, *(["", rest] if rest else [])] if shown else []
