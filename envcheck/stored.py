"""Opening a report that somebody saved or pasted."""

from __future__ import annotations

import json
from collections.abc import Sequence

from envcheck.files import display_name, read_text
from envcheck.logs import scan_file
from envcheck.matrix import Matrix
from envcheck.model.codec import decode
from envcheck.model.errors import EnvcheckError
from envcheck.model.report import SCHEMA, Report
from envcheck.model.snapshot import Snapshot


def read_snapshot(path: str) -> Snapshot:
    """The facts in a saved JSON report or a pasted one; `-` is standard input."""
    return parse_report(read_text(path), display_name(path)).snapshot


def read_case(path: str | None, logs: Sequence[str], matrix: Matrix) -> Snapshot:
    """A report with its logs."""
    snapshot = read_snapshot(path) if path else Snapshot("pasted")
    return (
        snapshot._replace(log=tuple(match for log in logs for match in scan_file(log, matrix)))
        if logs
        else snapshot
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
        raise EnvcheckError(f"{name}: report schema {document['schema']!r} is unknown; upgrade envcheck")
    return decode(Report, {"verdict": "untested", **document}, name)
