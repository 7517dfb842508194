"""Will this GPU stack run here, and if not, what fixes it? See docs/api.md."""

# Every command and every cluster node imports this file, so the API is loaded only when it is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from envcheck.api import IncompatibleStackError, check, format_report, probe, require
    from envcheck.model.errors import EnvcheckError
    from envcheck.model.report import Finding, Report
    from envcheck.version import __version__

__all__ = [
    "EnvcheckError",
    "Finding",
    "IncompatibleStackError",
    "Report",
    "__version__",
    "check",
    "format_report",
    "probe",
    "require",
]

_HOMES = {
    "EnvcheckError": "model.errors",
    "Finding": "model.report",
    "Report": "model.report",
    "__version__": "version",
}


def __getattr__(name: str) -> object:
    import importlib

    if name not in __all__:
        raise AttributeError(f"module 'envcheck' has no attribute {name!r}")
    return getattr(importlib.import_module(f"envcheck.{_HOMES.get(name, 'api')}"), name)
