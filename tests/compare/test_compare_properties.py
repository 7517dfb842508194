import functools
import json
import typing
from collections.abc import Mapping

from hypothesis import given
from hypothesis import strategies as st

from envcheck.compare import compare
from envcheck.fleet.survey import Survey
from envcheck.model.report import Report
from envcheck.model.snapshot import Snapshot
from envcheck.render import diff, fleet
from envcheck.render.style import Style

WORDS = ["", "1", "1.2", "1.2+a", "torch", "os", "rocm", "packages", "libraries", "gpus", "pasted", "host"]
SCALARS = {
    str: st.sampled_from([*WORDS, "libmpi.so", "\x1b[31m|\n\udc80"]),
    int: st.integers() | st.just(10**400),
    bool: st.booleans(),
    type(None): st.none(),
}
COMPARED = (
    "source",
    "components",
    "packages",
    "gpus",
    "system",
    "env",
    "libraries",
    "load_problems",
    "complete",
)


@functools.cache
def any_of(kind):
    """Whatever a stored report may hold for this type, from so few words that two reports share some."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        return st.lists(any_of(arguments[0]), max_size=3).map(tuple)
    if origin is Mapping:
        return st.dictionaries(any_of(str), any_of(arguments[1]), max_size=3)
    if origin is typing.Literal:
        return st.sampled_from(arguments)
    if origin:
        return st.one_of(*map(any_of, arguments))
    if kind in SCALARS:
        return SCALARS[kind]
    fields = typing.get_type_hints(kind)
    return st.builds(
        kind, **{name: any_of(fields[name]) for name in (COMPARED if kind is Snapshot else fields)}
    )


reports = any_of(Snapshot).map(lambda snapshot: Report("untested", snapshot=snapshot))


def assert_safe(module, result):
    json.loads(module.render(result, "json", Style()))
    for format in ("text", "markdown"):
        assert module.render(result, format, Style(verbose=True)).replace("\n", "").isprintable()


@given(reports, reports)
def test_any_two_reports_compare_the_same_both_ways(one, other):
    assert compare(one, one).same
    forward, backward = compare(one, other), compare(other, one)
    assert {each[:2] for each in forward.differences} == {each[:2] for each in backward.differences}
    assert_safe(diff, forward)
    survey = Survey()
    for node, report in (("n1", one), ("n2", other), ("n3", one)):
        survey.add(node, report)
    result = survey.conclude()
    assert {"n1", "n3"} <= set(result.groups[0].nodes.names)
    assert_safe(fleet, result)
