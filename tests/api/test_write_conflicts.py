"""A run is scored before the workspace lock is taken. These tests change its inputs between the two steps."""

from unittest.mock import Mock

import pytest

from scorecards.domain.attempts import prepare_attempts
from scorecards.domain.scoring import score_run
from scorecards.models import Attempt, Scorecard
from scorecards.services import ingest, live_runs
from scorecards.services.writes import MAX_WRITE_TRIES
from tests.api.helpers import LiveRunClient
from tests.support.factories import build_attempt, build_run_payload, get_metric_summary

# The agent's failure scores 0 if higher is better, and is unscored if lower is better.
ATTEMPTS = [build_attempt("a", 4.0), build_attempt("b", None, failure={"blame": "agent"})]


@pytest.fixture(autouse=True)
def dataset(api):
    api.post("datasets", {"id": "pinch", "rosters": {"1": ["a", "b"]}})


@pytest.fixture
def patch_score_run(monkeypatch):
    """Return a function that patches `score_run` to call `callback(try_number)` after scoring, and returns the mock."""

    def apply_patch(callback):
        def score_run_then_call_back(*args, **kwargs):
            scored_run = score_run(*args, **kwargs)
            callback(mock.call_count)
            return scored_run

        mock = Mock(side_effect=score_run_then_call_back)
        for module in (ingest, live_runs):
            monkeypatch.setattr(module, "score_run", mock)
        return mock

    return apply_patch


@pytest.fixture
def prepare_attempts_mock(monkeypatch):
    mock = Mock(wraps=prepare_attempts)
    for module in (ingest, live_runs):
        monkeypatch.setattr(module, "prepare_attempts", mock)
    return mock


def send_ingest_request(api, **fields):
    # Prepared attempts are reused only while the run's timestamp, which selects the prices, stays the same.
    return api.post("scorecards/ingest", build_run_payload(traces=ATTEMPTS, day=1, **fields))


def send_live_run(api, **fields):
    live_run = LiveRunClient(api, **fields)
    live_run.append_attempts(*ATTEMPTS)
    return live_run.finish()


def update_dataset(api, **changes):
    assert api.request("PATCH", "datasets/pinch", changes).status_code == 200


def toggle_direction(api, try_number):
    update_dataset(api, lowerIsBetter={"ok": try_number % 2 == 1})


@pytest.mark.parametrize("send_run", [send_ingest_request, send_live_run])
@pytest.mark.parametrize(
    ("changes", "expected_count", "expected_mean"),
    [({"rosters": {"1": ["a", "b", "c", "d"]}}, 4, 1), ({"lowerIsBetter": {"ok": True}}, 1, 4)],
    ids=["roster", "direction"],
)
def test_run_is_rescored_when_dataset_rules_change(
    api, patch_score_run, prepare_attempts_mock, send_run, changes, expected_count, expected_mean
):
    # The second try repeats the update, which changes nothing.
    score_run_mock = patch_score_run(lambda try_number: update_dataset(api, **changes))

    run = send_run(api, unlisted="failed").json()

    summary = get_metric_summary(run)  # under the original rules, both the count and the mean would be 2
    assert (summary["count"], summary["mean"]) == (expected_count, expected_mean)
    assert score_run_mock.call_count == 2
    assert prepare_attempts_mock.call_count == 1
    assert api.list_runs() == [run]
    assert Attempt.objects.count() == run["attempts"]


@pytest.mark.parametrize("send_run", [send_ingest_request, send_live_run])
def test_run_is_scored_once_without_conflict(api, patch_score_run, send_run):
    score_run_mock = patch_score_run(lambda try_number: None)
    summary = get_metric_summary(send_run(api, unlisted="failed").json())
    assert (summary["count"], summary["mean"]) == (2, 2)
    assert score_run_mock.call_count == 1


def test_ingest_is_revalidated_against_changed_roster(api, patch_score_run):
    patch_score_run(lambda try_number: update_dataset(api, rosters={"1": ["a"]}))
    assert "'b'" in api.get_ingest_error(build_run_payload(traces=ATTEMPTS))
    assert not Scorecard.objects.exists()


def test_ingest_returns_run_that_concurrent_duplicate_stored(api, patch_score_run):
    def send_duplicate(try_number):
        if try_number == 1:
            assert send_ingest_request(api, sourceId="s").status_code == 201

    patch_score_run(send_duplicate)
    response = send_ingest_request(api, sourceId="s")
    assert response["Everdict-Outcome"] == "unchanged"
    assert api.list_runs() == [response.json()]


def test_finish_includes_attempt_appended_during_scoring(api, patch_score_run):
    live_run = LiveRunClient(api)
    live_run.append_attempts(build_attempt("a", True))
    score_run_mock = patch_score_run(lambda try_number: live_run.append_attempts(build_attempt("b", False)))

    run = live_run.finish().json()

    assert (run["attempts"], get_metric_summary(run)["passRate"]) == (2, 0.5)
    assert score_run_mock.call_count == 2


@pytest.mark.parametrize(
    ("send_run", "expected_statuses"), [(send_ingest_request, []), (send_live_run, ["running"])], ids=["ingest", "live"]
)
def test_persistent_conflict_returns_503(api, patch_score_run, prepare_attempts_mock, send_run, expected_statuses):
    score_run_mock = patch_score_run(lambda try_number: toggle_direction(api, try_number))

    response = send_run(api)

    assert response.status_code == 503
    assert "Retry-After" in response
    assert score_run_mock.call_count == MAX_WRITE_TRIES
    assert prepare_attempts_mock.call_count == 1
    assert [run["status"] for run in api.list_runs()] == expected_statuses
    assert api.get_row_values("rank") == []


def test_retry_reuses_prepared_attempts_without_created_at(api, patch_score_run, prepare_attempts_mock):
    patch_score_run(lambda try_number: update_dataset(api, lowerIsBetter={"ok": True}))
    api.ingest(build_run_payload(traces=ATTEMPTS))
    assert prepare_attempts_mock.call_count == 1
