"""After any sequence of writes, every value equals that of a fresh workspace built from the final state."""

import random
from dataclasses import dataclass, field

import pytest

from tests.support.api_client import ApiClient
from tests.support.factories import build_attempt, build_llm_call

CASE_IDS = [f"c{index}" for index in range(10)]
ROSTERS = [CASE_IDS, CASE_IDS[:5], CASE_IDS[3:], [*CASE_IDS, "c10", "c11"], ["x0", "x1"]]
METRICS = ["ok", "steps"]
MODELS = ["gpt-5", "gpt-5-mini", "in-house", "deployment"]
STEP_COUNT = 80


def build_random_attempt(generator, case_id, directions, model):
    if generator.random() < 0.25:
        return build_attempt(case_id, None, failure={"blame": generator.choice(["agent", "agent", "grader"])})
    scores = [{"metric": "ok", "pass": generator.random() < 0.6}, {"metric": "steps", "value": generator.randint(1, 9)}]
    for score in scores:
        if score["metric"] in directions:
            score["lowerIsBetter"] = directions[score["metric"]]
    tokens = {"inputTokens": generator.randint(1, 9) * 1000, "outputTokens": 100}
    usage_fields = [
        {"usage": {"usd": generator.randint(1, 8) / 4}},
        {"usage": tokens},
        {"trace": [build_llm_call(model, **tokens)]},
    ]
    return {"caseId": case_id, "scores": scores} | generator.choice(usage_fields)


def merge_fields(fields, patch):
    return fields | {
        name: fields.get(name, {}) | value if isinstance(value, dict) else value for name, value in patch.items()
    }


@dataclass
class WorkspaceModel:
    """Applies random writes, and records the accepted ones."""

    api: ApiClient
    generator: random.Random
    runs: dict = field(default_factory=dict)  # id -> payload of each finished run
    live_runs: dict = field(default_factory=dict)  # id -> (payload, replace)
    settings: dict = field(default_factory=lambda: {"lowerIsBetter": {}, "rosters": {}, "excludedCases": {}})
    model_settings: dict = field(default_factory=lambda: {"aliases": {}, "prices": {}})
    edits: dict = field(default_factory=dict)  # id -> the edited fields, which a replacement keeps
    payload_count: int = 0

    def build_payload(self):
        generator = self.generator
        self.payload_count += 1
        roster = self.get_dataset().get("rosters", {}).get("1") or CASE_IDS
        case_ids = generator.sample(roster, min(len(roster), generator.choice([2, 9, 12, 12])))
        directions = {metric: generator.random() < 0.7 for metric in METRICS if generator.random() < 0.15}
        observed_model = generator.choice([None, None, *MODELS])
        payload = {
            "dataset": {"id": "pinch", "version": "1"},
            "harness": {"id": generator.choice("abc"), "model": generator.choice(MODELS)},
            "sourceId": f"source-{generator.randrange(12)}",
            "createdAt": f"2026-01-{generator.randint(1, 28):02}T00:{self.payload_count:02}:00Z",
            "traces": [build_random_attempt(generator, case_id, directions, observed_model) for case_id in case_ids],
        }
        if generator.random() < 0.2:
            payload["dataset"]["cases"] = sorted({*case_ids, *generator.choice(ROSTERS)})
            if generator.random() < 0.5:
                payload["unlisted"] = "failed"
        if generator.random() < 0.1:
            payload["error"] = "crashed"
        return payload

    def get_dataset(self):
        return self.api.request("GET", "datasets/pinch").json()

    def ingest_run(self):
        payload, replace = self.build_payload(), self.generator.random() < 0.3
        response = self.api.post("scorecards/ingest", payload, replace=replace)
        if response.status_code < 300 and response.headers["Everdict-Outcome"] != "kept":
            self.runs[response.json()["id"]] = payload
            self.live_runs.pop(response.json()["id"], None)
        return replace

    def open_live_run(self):
        payload, replace = self.build_payload(), self.generator.random() < 0.3
        header = {name: value for name, value in payload.items() if name not in ("traces", "error")}
        response = self.api.post("scorecards", header, replace=replace)
        if response.status_code < 300:
            run_id = response.json()["id"]
            self.live_runs = {
                key: item for key, item in self.live_runs.items() if item[0]["sourceId"] != payload["sourceId"]
            }
            self.live_runs[run_id] = (payload, replace)
            if self.api.post(f"scorecards/{run_id}/results", {"traces": payload["traces"]}).status_code != 200:
                self.discard_live_run(run_id)

    def discard_live_run(self, run_id):
        assert self.api.request("DELETE", f"scorecards/{run_id}", onlyRunning=True).status_code == 204
        del self.live_runs[run_id]

    def finish_live_run(self):
        if not self.live_runs:
            return False
        run_id = self.generator.choice(list(self.live_runs))
        payload, replace = self.live_runs[run_id]
        response = self.api.post(f"scorecards/{run_id}/finish", {"error": payload.get("error")})
        if response.status_code != 200:
            self.discard_live_run(run_id)
            return False
        del self.live_runs[run_id]
        self.edits[response.json()["id"]] = self.edits.get(run_id, {})  # the id is new if both runs were kept
        self.runs[response.json()["id"]] = payload | {"sourceId": response.json()["sourceId"]}
        return replace

    def delete_run(self):
        if self.runs:
            run_id = self.generator.choice(list(self.runs))
            assert self.api.request("DELETE", f"scorecards/{run_id}").status_code == 204
            del self.runs[run_id]
            self.live_runs.pop(run_id, None)

    def change_direction(self):
        self.update_settings(
            "lowerIsBetter", self.generator.choice(METRICS), self.generator.choice([True, False, None])
        )

    def change_roster(self):
        # Null is sent only to clear an admin's roster: it would otherwise withdraw the runs' declarations.
        choices = [*ROSTERS, None, None, None] if self.settings["rosters"] else ROSTERS
        self.update_settings("rosters", "1", self.generator.choice(choices))

    def update_settings(self, setting, key, value):
        path, settings, body = "datasets/pinch", self.settings, {"version": "1"}
        if setting in self.model_settings:
            path, settings, body = "models", self.model_settings, {}
        if self.api.request("PATCH", path, body | {setting: {key: value}}).status_code == 200:
            merged = settings[setting] | {key: value}
            settings[setting] = {name: item for name, item in merged.items() if item is not None}

    def change_exclusion(self):
        self.update_settings(
            "excludedCases", self.generator.choice(CASE_IDS[:4]), self.generator.choice(["broken", None])
        )

    def change_alias(self):
        self.update_settings("aliases", self.generator.choice(MODELS[2:]), self.generator.choice([*MODELS, None]))

    def change_price(self):
        price = {"input": self.generator.randint(1, 5), "output": 10}
        self.update_settings("prices", self.generator.choice(MODELS), self.generator.choice([price, None]))

    def edit_run(self):
        if not self.runs:
            return
        generator = self.generator
        run_id = generator.choice(list(self.runs))
        patch = generator.choice(
            [
                {"hidden": generator.random() < 0.6},
                {"harness": {"id": generator.choice("abc")}},
                {"harness": {"model": generator.choice(MODELS)}},
                {"dataset": {"version": generator.choice("12")}},
            ]
        )
        before = self.api.get(f"scorecards/{run_id}")
        response = self.api.request("PATCH", f"scorecards/{run_id}", patch)
        if response.status_code == 200 and response.json() != before:
            self.edits[run_id] = merge_fields(self.edits.get(run_id, {}), patch)

    def get_finished_sizes(self):
        return {run["id"]: run["attempts"] for run in self.api.list_runs() if run["status"] != "running"}

    def apply_random_write(self):
        writes = [self.ingest_run] * 5 + [self.open_live_run, self.finish_live_run] * 2
        writes += [self.edit_run, self.edit_run, self.change_exclusion, self.change_alias, self.change_price]
        write = self.generator.choice([*writes, self.delete_run, self.change_direction, self.change_roster])
        sizes_before, payloads_before = self.get_finished_sizes(), dict(self.runs)
        has_replace_option = write()
        if not has_replace_option and write != self.delete_run:
            sizes_after = self.get_finished_sizes()
            for run_id, size in sizes_before.items():
                # The attempts that `unlisted` generates follow the roster, so they can disappear.
                if not payloads_before[run_id].get("unlisted"):
                    assert sizes_after[run_id] >= size


def fetch_responses(api):
    runs = api.list_runs()
    responses = {"runs": runs, "dataset": api.get("datasets/pinch")}
    for run in runs:
        responses[run["id"]] = api.get(f"scorecards/{run['id']}/results")
        run.pop("receivedAt")
    for metric in [*METRICS, None]:
        params = {"dataset": "pinch", "metric": metric or ""}
        for window in ("latest", "best", "mean"):
            responses[metric, window] = api.get_leaderboard(**params, window=window, ranges=True, partial="include")
        responses[metric, "overview"] = api.request("GET", "scorecards/overview", dataset="pinch").json()
        responses[metric, "trend"] = api.get("scorecards/trend", **params)
        responses[metric, "metrics"] = api.get("scorecards/metrics", **params)
        responses[metric, "diff"] = api.get(
            "scorecards/diff", baseline=runs[0]["id"], candidate=runs[-1]["id"], **params
        )
    return responses


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(6, 24))])
def test_any_write_sequence_equals_a_fresh_workspace(api, other_api, seed):
    model = WorkspaceModel(api, random.Random(seed))
    for _ in range(STEP_COUNT):
        model.apply_random_write()
    for run_id in list(model.live_runs):
        model.discard_live_run(run_id)
    assert len(model.runs) >= 3

    # `restored` keeps the id, and accepts cases that the final roster does not list.
    other_api.post("datasets", {"id": "pinch", "version": "1"} | model.settings)
    assert other_api.request("PUT", "models", model.model_settings).status_code == 200
    stored_runs = {run["id"]: run for run in api.list_runs()}
    assert stored_runs.keys() == model.runs.keys()
    for run_id in model.generator.sample(list(model.runs), len(model.runs)):
        restored = {"id": run_id, "receivedAt": "2026-02-01T00:00:00Z", "digest": ""}
        other_api.ingest(merge_fields(model.runs[run_id], model.edits.get(run_id, {})) | {"restored": restored})
    other_api.post("scorecards/backfill-models", {"recompute": True})
    assert api.post("scorecards/backfill-models", {"recompute": True}).json()["updated"] == 0

    actual, expected = fetch_responses(api), fetch_responses(other_api)
    for key in expected:
        assert actual[key] == expected[key], key
