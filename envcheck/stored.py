"""Opening a report that somebody saved or pasted."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from envcheck.files import display_name, read_text
from envcheck.matrix import Matrix, load_matrix
from envcheck.model.codec import decode
from envcheck.model.errors import EnvcheckError
from envcheck.model.report import SCHEMA, Report
from envcheck.model.snapshot import Snapshot
from envcheck.model.text import scrub, size_text

MAX_PASTED = 4 << 20
_HINT = "paste the output of `envcheck probe`, `python -m torch.utils.collect_env`, `rocminfo` or `pip list`"


def read_snapshot(path: str, matrix: Matrix | None = None) -> Snapshot:
    """The facts in a saved JSON report or a pasted one; `-` is standard input."""
    return read_case(path, (), matrix or load_matrix())


def read_case(path: str | None, logs: Sequence[str], matrix: Matrix) -> Snapshot:
    """A report, the logs that go with it, or both."""
    if path is None and not logs:
        raise EnvcheckError("there is nothing to check: give a report, a log or both")
    name = display_name(path or logs[0])
    text = "" if path is None else read_text(path)
    saved = _json_in(text)
    snapshot = (
        parse_report(saved, name).snapshot if saved else _pasted(text, name, matrix, may_be_empty=bool(logs))
    )
    if not logs:
        return snapshot
    from envcheck.logs import scan_file

    return snapshot._replace(
        log=(*(snapshot.log or ()), *(match for log in logs for match in scan_file(log, matrix)))
    )


def parse_report(text: str, name: str) -> Report:
    """A JSON report, as it was judged when it was saved."""
    try:
        document = json.loads(text)
    except ValueError as error:
        raise EnvcheckError(f"{name}: not valid JSON: {error}") from None
    except RecursionError:
        raise EnvcheckError(f"{name}: not valid JSON: nested too deeply") from None
    if not isinstance(document, dict) or "schema" not in document or "snapshot" not in document:
        raise EnvcheckError(f"{name}: not an envcheck report; make one with `envcheck probe --format json`")
    if document["schema"] != SCHEMA:
        raise EnvcheckError(f"{name}: report schema {document['schema']!r:.40} is unknown; upgrade envcheck")
    return decode(Report, {"verdict": "untested", **document}, name)


def _json_in(text: str) -> str | None:
    """A whole file of JSON, or a JSON report inside a code fence."""
    head = text.lstrip()
    if (head.startswith("{") and head[1:200].lstrip()[:1] in ('"', "}", "")) or head.rstrip()[:2] == "[]":
        return text
    start = re.search(r'\{\s{0,8}"schema": ?\d', text)
    return text[start.start() :].partition("\n```")[0] if start and '"snapshot"' in text else None


def _pasted(text: str, name: str, matrix: Matrix, *, may_be_empty: bool) -> Snapshot:
    from envcheck.logs import scan_text
    from envcheck.pasted import read_pasted
    from envcheck.pasted.assemble import has_facts

    if len(text) > MAX_PASTED:
        raise EnvcheckError(
            f"{name}: over {size_text(MAX_PASTED)}, too long for a pasted report; give a log with --log"
        )
    snapshot = read_pasted("\n".join(map(scrub, text.split("\n"))), name, matrix)
    # People paste the error together with the environment.
    matches = scan_text(text, matrix) if text else ()
    if not (has_facts(snapshot) or matches or may_be_empty):
        raise EnvcheckError(
            f"{name}: {'no fact that envcheck knows is in it' if text.strip() else 'it is empty'}; {_HINT}"
        )
    return snapshot._replace(log=matches or None)
