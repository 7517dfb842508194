"""One fact against what a condition wants of it: a version range, a pattern, an amount, or true or false."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from envcheck.matrix.facts import Form, Reading
from envcheck.model.text import listing, size_text
from envcheck.model.versions import COMPARISONS, is_range, within

_UNITS = {"": 1, "b": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40}
_EXAMPLES = {
    "version": "a version range such as '>=6.1,<6.3 | 7.0.2'",
    "text": "a pattern such as 'gfx90a | gfx11*'",
    "number": "a range of numbers such as '>=2,<0x83'",
    "size": "a range of sizes such as '<=4 GiB'",
    "flag": "true or false",
}


def any_of(answers: Iterable[bool | None]) -> bool | None:
    """`or` for answers that may be unknown."""
    seen = set(answers)
    return True if True in seen else None if None in seen else False


def compare(form: Form, have: Reading, wanted: Any) -> bool | None:
    """Whether a reading is as wanted; None if that cannot be told. True and false ask whether it is there."""
    if have is None:
        return None
    if isinstance(wanted, bool):
        values = have if isinstance(have, tuple) else (have,)
        present = any_of(None if each is None else each is not False for each in values)
        return None if present is None else present == wanted
    if isinstance(have, bool):
        return False
    if isinstance(have, tuple):
        return any_of(compare(form, each, wanted) for each in have)
    if form == "version":
        return within(str(have), _text(wanted))
    if form == "text":
        return any(_fits(str(have).lower(), each.strip()) for each in _text(wanted).lower().split("|"))
    amount = float("inf") if have == -1 else int(have)
    return any(all(sign(amount, bound) for sign, bound in clauses) for clauses in _amounts(_text(wanted)))


def shown(form: Form, have: Reading, wanted: Any) -> str:
    """A reading for the evidence. Of several values, those that were wanted."""
    if isinstance(have, bool):
        return "yes" if have else "no" if form == "flag" else "none"
    if isinstance(have, tuple):
        fitting = [each for each in have if each and compare(form, each, wanted)]
        return listing(fitting, 4) or ("none" if isinstance(wanted, bool) else f"not {_text(wanted)}")
    if isinstance(have, int) and form == "size":
        return "unlimited" if have == -1 else size_text(have)
    if isinstance(have, int) and "0x" in _text(wanted):
        return hex(have)
    return str(have) or "present"


def misfit(form: Form, wanted: Any) -> str | None:
    """Why a fact of this form cannot be compared with `wanted`, if it cannot."""
    items = wanted if isinstance(wanted, list) else [wanted]
    plain = all(type(item) in (str, int, float) and str(item).strip() for item in items)
    if isinstance(wanted, bool) or (items and plain and _readable(form, _text(wanted))):
        return None
    return f"expected {_EXAMPLES[form]}, found {'a table' if isinstance(wanted, dict) else repr(wanted)[:60]}"


def _readable(form: Form, text: str) -> bool:
    if form in ("number", "size"):
        try:
            return bool(_amounts(text))
        except (KeyError, ValueError):
            return False
    return is_range(text) if form == "version" else form == "text"


def _text(wanted: Any) -> str:
    return " | ".join(map(str, wanted)) if isinstance(wanted, list) else str(wanted)


def _fits(text: str, pattern: str) -> bool:
    """`*` stands for any run of characters. Not fnmatch, which compiles a regex for each pattern."""
    if "*" not in pattern:
        return text == pattern
    first, *middle, last = pattern.split("*")
    position = len(first)
    for part in middle:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return text.startswith(first) and text.endswith(last) and len(text) - len(last) >= position


def _amounts(text: str) -> list[list[tuple[Callable[[float, float], bool], float]]]:
    alternatives = text.lower().replace(" ", "").split("|")
    return [[_clause(clause) for clause in alternative.split(",")] for alternative in alternatives]


def _clause(clause: str) -> tuple[Callable[[float, float], bool], float]:
    amount = clause.lstrip("<>=!")
    sign = COMPARISONS[clause[: len(clause) - len(amount)]]
    if amount.startswith("0x"):
        return sign, int(amount, 16)
    unit = amount.lstrip("0123456789.")
    return sign, float(amount[: len(amount) - len(unit)]) * _UNITS[unit]
