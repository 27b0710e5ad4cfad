"""Keeps runs that do not name their model from being pooled as trials of one agent."""

from scorecards.importers.base import Diagnostic, ImportOptions, ParsedRun
from scorecards.importers.controls import compute_fingerprint

_AGENTS_WITHOUT_MODEL = ("oracle", "nop")  # Harbor's and Terminal-Bench's reference solution and empty agent
_MAX_NAME_LENGTH = 100


def separate_unnamed_model(parsed: ParsedRun, run_name: str | None, options: ImportOptions) -> None:
    """Make `run_name` the variant of `parsed` if another run is already in its row."""
    harness = parsed.run.harness
    if harness.model or options.model or options.variant or harness.id in _AGENTS_WITHOUT_MODEL:
        return
    # With a hash, because a scheduled job can give every run the same name.
    parts = (harness.variant, (run_name or "")[:_MAX_NAME_LENGTH], f"#{compute_fingerprint(parsed.run.source_id)[:6]}")
    parsed.fallback_variant = " ".join(filter(None, parts))
    message = "the run does not name its model, so it shares no row with another such run"
    parsed.warnings.append(Diagnostic(message, options=("model",)))
