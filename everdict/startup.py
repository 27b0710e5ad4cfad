"""Shortens the start of the `everdict` program."""

import sys

# These packages never import a module only for its side effects. Libraries do, to register their extensions.
_LAZY_PACKAGES = frozenset({"everdict", "scorecards", "leaderboard"})
_LAZY_MODULES = frozenset({"rest_framework.test"})  # only schema generation uses it


def defer_imports() -> None:
    """Treat each top-level import in _LAZY_PACKAGES as a `lazy import`, so that unused features cost no time."""
    sys.set_lazy_imports_filter(_is_lazy_import)
    sys.set_lazy_imports("all")
    # Django REST framework imports this unused package if it can, and with it the PostgreSQL driver.
    sys.modules["django.contrib.postgres"] = None  # type: ignore[assignment]


def _is_lazy_import(importer: str | None, name: str, fromlist: tuple[str, ...] | None) -> bool:
    """A false result also makes an explicit `lazy import` eager."""
    return (importer or "").partition(".")[0] in _LAZY_PACKAGES or name in _LAZY_MODULES
