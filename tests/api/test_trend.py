import pytest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload


def build_run_with_passes(pass_count, case_count=20, **fields):
    return build_run_payload([index < pass_count for index in range(case_count)], **fields)


def get_point_values(api, *fields, **params):
    """Return a tuple of `fields` for each point of each series."""
    trend = api.get("scorecards/trend", dataset="pinch", **params)
    return [tuple(point[field] for field in fields) for series in trend["series"] for point in series["points"]]


@pytest.fixture
def run_ids(api):
    """The runs of January 1, 2 and 3, with pass rates of 100%, 40% and 45%."""
    return [
        api.ingest(build_run_with_passes(pass_count, version=str(day), day=day))["id"]
        for day, pass_count in enumerate([20, 8, 9], 1)
    ]


def test_point_deltas_and_regressions_match_comparison(api, run_ids):
    fields = "deltaVsBaseline", "regressed"
    assert get_point_values(api, *fields, baseline="first") == [(None, False), (-0.6, True), (-0.55, True)]
    assert get_point_values(api, *fields) == [(None, False), (-0.6, True), (0.05, False)]
    for run_id, delta, has_regressed in get_point_values(api, "scorecardId", *fields, baseline=run_ids[1])[::2]:
        comparison = api.get("scorecards/diff", baseline=run_ids[1], candidate=run_id)
        assert delta == comparison["delta"]
        assert has_regressed == (comparison["verdict"] == "regressed")


@pytest.mark.parametrize("baseline", ["first", "previous"])
@pytest.mark.parametrize("last", [1, 2, 6, 7, 9])
def test_last_param_does_not_change_remaining_points(api, baseline, last):
    for day, pass_count in enumerate([20, 8, 9, 9, 18, 7, 8], 1):
        api.ingest(build_run_with_passes(pass_count, day=day))
    fields = "scorecardId", "baselineId", "deltaVsBaseline", "regressed"
    all_points = get_point_values(api, *fields, baseline=baseline)
    assert get_point_values(api, *fields, baseline=baseline, last=last) == all_points[-last:]


def test_runs_with_equal_timestamps_keep_ingest_order(api):
    run_ids = [api.ingest(build_run_with_passes(pass_count, 9, day=1))["id"] for pass_count in range(8)]
    expected = [(run_ids[6], run_ids[0]), (run_ids[7], run_ids[0])]
    assert get_point_values(api, "scorecardId", "baselineId", baseline="first", last=2) == expected


def test_first_baseline_is_oldest_complete_run_in_date_range(api, run_ids):
    for day in (4, 5, 6):
        api.ingest(build_run_with_passes(20, day=day))
    for _ in range(3):
        api.ingest(build_run_payload("0", version="1", day=1))  # partial
    assert get_point_values(api, "baselineId", baseline="first", last=1) == [(run_ids[0],)]
    assert get_point_values(api, "baselineId", baseline="first", last=1, **{"from": "2026-01-02"}) == [(run_ids[1],)]


def test_date_without_time_includes_whole_day(api, run_ids):
    assert get_point_values(api, "scorecardId", **{"from": "2026-01-02", "to": "2026-01-02"}) == [(run_ids[1],)]


def test_partial_run_is_excluded_and_counted(api, run_ids):
    api.ingest(build_run_payload("0", version="3"))
    assert len(get_point_values(api, "score")) == 3
    assert api.get("scorecards/trend", dataset="pinch")["excluded"]["partial"] == 1


def test_summary_only_run_has_delta_but_never_regresses(api, run_ids):
    api.ingest(build_run_payload(summary=[{"metric": "ok", "count": 20, "passRate": 0.25}]))
    assert get_point_values(api, "deltaVsBaseline", "regressed", baseline="first")[-1] == (-0.75, False)


def test_observed_model_change_is_marked_but_alternating_models_are_not(api):
    for day, (declared_model, observed_model) in enumerate(["aa", "bb", "aa", "bb", "cc", "ax"], 1):
        attempt = build_attempt("c", trace=[build_llm_call(observed_model)])
        api.ingest(build_run_payload(model=declared_model, day=day, traces=[attempt]))
    points = get_point_values(api, "createdAt", "modelChangedFrom")
    assert [(created_at, model) for created_at, model in points if model] == [("2026-01-06T12:00:00Z", "a")]
