"""Filters do not change a trend's regression or model-change annotations."""

import pytest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload


def ingest_traced_run(api, day, pass_count, observed, declared=None):
    attempts = [
        build_attempt(f"c{index}", index < pass_count, trace=[build_llm_call(observed)]) for index in range(100)
    ]
    return api.ingest(build_run_payload(day=day, model=declared or observed, traces=attempts))["id"]


def get_points(api, **params):
    series = api.get("scorecards/trend", dataset="pinch", **params)["series"]
    return {point["scorecardId"]: point for item in series for point in item["points"]}


@pytest.mark.parametrize("params", [{}, {"baseline": "first"}, {"model": "small"}, {"from": "2026-01-03"}, {"last": 1}])
@pytest.mark.parametrize("declared", ["large", "small"])
def test_model_change_is_compared_with_the_previous_run_of_the_harness(api, params, declared):
    ingest_traced_run(api, 1, 80, "large")
    previous_id = ingest_traced_run(api, 2, 80, "large")
    changed_id = ingest_traced_run(api, 3, 61, "small", declared)
    point = get_points(api, **params)[changed_id]
    assert (point["modelChangedFrom"], point["baselineId"], point["regressed"]) == ("large", previous_id, True)
    assert point["deltaVsBaseline"] == pytest.approx(-0.19)


@pytest.mark.parametrize("params", [{}, {"from": "2026-01-03"}, {"to": "2026-01-02"}, {"last": 1}, {"model": "b"}])
def test_interleaved_models_report_no_model_change(api, params):
    for day, model in enumerate("abab", 1):
        ingest_traced_run(api, day, 50, model)
    assert {point["modelChangedFrom"] for point in get_points(api, **params).values()} == {None}


@pytest.mark.parametrize("params", [{}, {"from": "2026-01-03"}, {"last": 1}])
def test_default_baseline_is_previous_run(api, params):
    run_ids = [ingest_traced_run(api, day, pass_count, "m") for day, pass_count in ((1, 40), (2, 80), (3, 45))]
    points = get_points(api, **params)
    assert [run_id for run_id, point in points.items() if point["regressed"]] == [run_ids[2]]
    assert points[run_ids[2]]["baselineId"] == run_ids[1]


@pytest.mark.parametrize(
    "params",
    [{}, {"last": 1}, {"last": 2}, {"from": "2026-01-04"}, {"baseline": "first"}, {"baseline": "first", "last": 1}],
)
def test_partial_run_is_not_the_baseline_of_a_complete_run(api, params):
    scores = ["1" * 10, "1" * 90 + "0" * 10, "1" * 10, "1" * 40 + "0" * 60]
    ids = [api.ingest(build_run_payload(item, version=str(day), day=day))["id"] for day, item in enumerate(scores, 1)]
    point = get_points(api, **params)[ids[-1]]
    assert (point["baselineId"], point["regressed"]) == (ids[1], True)


def test_model_change_follows_later_writes(api):
    first_id = ingest_traced_run(api, 1, 80, "large")
    changed_id = ingest_traced_run(api, 3, 80, "small")
    assert get_points(api)[changed_id]["baselineId"] == first_id
    inserted_id = ingest_traced_run(api, 2, 80, "large")
    assert get_points(api)[changed_id]["baselineId"] == inserted_id


def test_no_run_is_compared_with_itself(api):
    run_id = ingest_traced_run(api, 1, 50, "m")
    for baseline in ("first", "previous", run_id):
        point = get_points(api, baseline=baseline)[run_id]
        assert (point["baselineId"], point["deltaVsBaseline"]) == (None, None)
