import pytest

from scorecards.models import Scorecard
from tests.support.factories import build_attempt, build_llm_call, build_run_payload


@pytest.fixture
def runs(api):
    """Three runs, newest first: with an observed model, with only a declared model, and with no model."""
    traced_attempt = build_attempt("c", trace=[build_llm_call("acme/gpt-4o-mini")])
    return [
        api.ingest(build_run_payload(harness="a", model="gpt-4o", day=3, traces=[traced_attempt])),
        api.ingest(build_run_payload(harness="b", model="declared", day=2)),
        api.ingest(build_run_payload(harness="c", day=1)),
    ]


def test_backfill_restores_null_models_in_own_workspace_only(api, runs, other_api):
    other_api.ingest(build_run_payload())
    Scorecard.objects.update(models=None)
    assert api.get_row_values("model") == [None] * 3
    assert api.get_row_values("model", window="mean") == [None] * 3

    assert api.post("scorecards/backfill-models").json() == {"scanned": 3, "updated": 3}
    assert api.post("scorecards/backfill-models").json() == {"scanned": 3, "updated": 0}

    assert api.get_row_values("model", window="mean") == api.get_row_values("model")
    assert api.list_runs() == runs
    assert other_api.list_runs()[0]["models"] is None
    assert api.get_row_values("model", "drift") == [("acme/gpt-4o-mini", True), ("declared", False), (None, False)]


def test_backfill_command_restores_null_models(api, runs, everdict):
    Scorecard.objects.filter(harness_id="a").update(models=None)
    assert everdict("backfill_models").stdout == "acme: scanned 3, updated 1\n"
    assert api.list_runs() == runs


def test_recompute_regroups_runs_under_current_settings(api, runs, settings):
    api.ingest(build_run_payload(harness="a", model="gpt-4o-mini", day=4))
    assert api.get_row_values("runs", harness="a") == [1, 1]

    settings.EVERDICT_MODEL_VENDORS = ["acme"]
    assert api.post("scorecards/backfill-models", {"recompute": True}).json() == {"scanned": 4, "updated": 1}
    assert api.get_row_values("runs", harness="a") == [2]
    assert len(api.list_runs(model="gpt-4o-mini")) == 2
