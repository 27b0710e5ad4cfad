"""Every write path gives an attempt without `trial` the lowest number that its case has not used."""

import json

import pytest

from everdict.client import Client
from everdict.workspaces.services.access import get_operator_actor
from scorecards.domain.validation import parse_run
from scorecards.pipeline import upload
from scorecards.pipeline.backends import LocalBackend
from scorecards.schemas.runs import IngestParams
from tests.support.factories import build_attempt, build_run_payload

SUBMITTED_TRIALS = [None, 2, None]
EXPECTED_TRIALS = [0, 2, 1]
TRIAL_FIELDS = [{} if trial is None else {"trial": trial} for trial in SUBMITTED_TRIALS]
# Each attempt's score is its index in the submitted order.
PAYLOAD = build_run_payload(traces=[build_attempt("a", index, **fields) for index, fields in enumerate(TRIAL_FIELDS)])


def list_stored_trials(api):
    """Return the trial numbers of the only run, in the order that its attempts were submitted."""
    (run,) = api.list_runs()
    attempts = api.get(f"scorecards/{run['id']}/results")["results"]
    return [attempt["trial"] for attempt in sorted(attempts, key=lambda attempt: attempt["values"]["ok"])]


def test_rest_allocates_lowest_unused_trial(api):
    api.ingest(PAYLOAD)
    assert list_stored_trials(api) == EXPECTED_TRIALS


def test_ingest_command_allocates_lowest_unused_trial(api, everdict, tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(PAYLOAD))
    assert everdict("ingest", path).exit_code == 0
    assert list_stored_trials(api) == EXPECTED_TRIALS


@pytest.mark.parametrize("to_iterable", [list, iter], ids=["list", "stream"])
@pytest.mark.parametrize("chunk_bytes", [upload.MAX_CHUNK_BYTES, 1], ids=["one request", "one request per attempt"])
def test_import_pipeline_allocates_lowest_unused_trial(api, workspace, monkeypatch, to_iterable, chunk_bytes):
    monkeypatch.setattr(upload, "MAX_CHUNK_BYTES", chunk_bytes)
    run = parse_run(json.dumps(PAYLOAD).encode())
    attempts, run.attempts = run.attempts, None
    upload.upload_run(LocalBackend(get_operator_actor(workspace)), run, to_iterable(attempts), IngestParams())
    assert list_stored_trials(api) == EXPECTED_TRIALS


def test_client_allocates_lowest_unused_trial(api, monkeypatch):
    client = Client("http://testserver", api.key)
    monkeypatch.setattr(client, "post", lambda path, body: api.post(path, body).json())
    with client.record("pinch@1", "codex") as live_run:
        for index, fields in enumerate(TRIAL_FIELDS):
            live_run.add("a", {"ok": index}, **fields)
    assert list_stored_trials(api) == EXPECTED_TRIALS
