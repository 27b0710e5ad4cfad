"""How evaluation reports, per-instance details and mini-swe-agent runs are scored."""

import json

import pytest

from tests.importers.helpers import get_parse_error, parse_run, parse_runs, write_file
from tests.importers.peer_scripts import run_peer_script

INSTANCE_IDS = [f"acme__tool-{index}" for index in range(10)]
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}
REPLY = {"role": "assistant", "content": "Done.", "extra": {"response": {"model": "gpt-5", "usage": USAGE}}}


def get_result(parsed):
    summary = parsed.get_summary("resolved")
    return summary.pass_rate, summary.count


def write_report(directory, total_instances=10, **id_lists):
    report = {"total_instances": total_instances, "submitted_ids": INSTANCE_IDS, "resolved_ids": []} | id_lists
    return write_file(directory / "report.json", report)


def write_trajectory(directory, case_id, messages=(REPLY,), model="gpt-5", resolved=None, **info):
    info = {"exit_status": "Submitted", "submission": "patch", "config": {"model": {"model_name": model}}} | info
    write_file(directory / case_id / f"{case_id}.traj.json", {"info": info, "messages": messages})
    if resolved is not None:
        write_file(directory / "logs" / case_id / "report.json", {case_id: {"resolved": resolved}})


def test_report_ignores_predictions_for_unselected_instances(tmp_path):
    path = write_report(tmp_path, 2, resolved_ids=INSTANCE_IDS[:2])
    parsed = parse_run(path, dataset="d", harness="h")
    assert get_result(parsed) == (1, 2)
    assert parsed.attempts[0].tags == {"repository": "acme/tool"}
    assert parse_run(path, dataset="swe-bench-verified", harness="h").run.dataset.size == 500


@pytest.mark.parametrize(
    "id_lists", [{"error_ids": INSTANCE_IDS}, {"unresolved_ids": INSTANCE_IDS, "infra_failure_ids": INSTANCE_IDS}]
)
def test_report_without_a_graded_patch_is_unranked(tmp_path, api, everdict, id_lists):
    path = write_report(tmp_path, **id_lists)
    parsed = parse_run(path, dataset="d", harness="h")
    assert (parsed.list_passed(), parsed.list_blames()) == ([None] * 10, ["infrastructure"] * 10)
    assert "no patch was graded" in everdict("ingest", path, "--dataset", "d", "--harness", "h").stderr
    assert [row for row in api.get_leaderboard("d")["rows"] if row["rank"]] == []


def test_report_counts_errors_as_unresolved_if_a_patch_was_graded(tmp_path):
    path = write_report(tmp_path, resolved_ids=INSTANCE_IDS[:9], error_ids=INSTANCE_IDS[9:])
    assert get_result(parse_run(path, dataset="d", harness="h")) == (0.9, 10)


def test_report_of_empty_patches_scores_zero(tmp_path):
    assert get_result(parse_run(write_report(tmp_path, empty_patch_ids=INSTANCE_IDS), dataset="d", harness="h")) == (
        0,
        10,
    )


def test_multilingual_leaderboard_has_300_cases(tmp_path):
    entry = {"name": "Fixer", "folder": "20260101_fixer", "resolved": 40}
    path = write_file(tmp_path / "site.json", {"leaderboards": [{"name": "Multilingual", "results": [entry]}]})
    parsed = parse_run(path)
    assert (parsed.run.dataset.id, get_result(parsed)) == ("swe-bench-multilingual", (0.4, 300))
    write_file(path, {"leaderboards": [{"name": "Other", "results": [entry]}]})
    assert get_parse_error(path).options == ("dataset", "cases")


def test_details_file_is_imported_without_metadata(tmp_path):
    details = {"a": {"resolved": True, "cost": 1, "api_calls": 4}, "b": {"resolved": False, "cost": 2, "api_calls": 2}}
    path = write_file(tmp_path / "per_instance_details.json", details)
    assert get_parse_error(path).options == ("dataset", "harness")
    parsed = parse_run(path, dataset="d", harness="h")
    assert (get_result(parsed), parsed.get_summary("usd").mean) == ((0.5, 2), 1.5)


def test_published_details_files_match_their_totals(samples):
    runs = parse_runs(samples / "swebench/extracted/bash-only", dataset="d", harness="h")
    runs_by_model = {parsed.run.harness.model: parsed for parsed in runs}
    assert len(runs_by_model) == 17
    assert get_result(runs_by_model["gpt-5"]) == (0.65, 500)
    assert get_result(runs_by_model["claude-3-7-sonnet-20250219"]) == (0.102, 500)
    assert runs_by_model["gpt-5"].get_summary("usd").mean == pytest.approx(0.2804, abs=5e-5)
    assert runs_by_model["gpt-5"].get_summary("api_calls").mean == pytest.approx(13.208)


def test_empty_patch_is_unresolved(tmp_path):
    write_trajectory(tmp_path, "a", resolved=True)
    write_trajectory(tmp_path, "b", submission="")
    parsed = parse_run(tmp_path, dataset="d")
    assert (get_result(parsed), parsed.list_blames(), parsed.warnings) == ((0.5, 2), [None, "agent"], [])


def test_instances_without_a_report_are_blamed_by_cause(tmp_path):
    write_trajectory(tmp_path, "a", resolved=True)
    for case_id, log in (("b", ">>>>> Patch Apply Failed"), ("c", "image not found")):
        write_trajectory(tmp_path, case_id)
        write_file(tmp_path / "logs" / case_id / "run_instance.log", log)
    write_trajectory(tmp_path, "d", exit_status="RateLimitError", submission="")
    write_trajectory(tmp_path, "e", exit_status="LimitsExceeded", submission="")
    write_trajectory(tmp_path, "f")
    write_file(tmp_path / "preds.json", {"a": {"model_patch": "patch"}, "g": {"model_patch": ""}})
    parsed = parse_run(tmp_path, dataset="d")
    assert parsed.list_passed() == [True, False, False, False, False, None, False]
    assert parsed.list_blames() == [None, "agent", "infrastructure", "infrastructure", "agent", None, "infrastructure"]

    write_file(tmp_path / "preds.json", {"g": {"model_patch": ""}, "h": {"model_patch": "patch"}})
    assert len(parse_run(tmp_path, dataset="d").attempts) == 6


def test_run_with_only_outages_is_unscored(tmp_path):
    write_trajectory(tmp_path, "a", exit_status="AuthenticationError", submission="")
    assert parse_run(tmp_path, dataset="d").list_passed() == [None]


def test_format_errors_and_compactions_count_as_model_calls(tmp_path):
    format_error = {"role": "user", "content": "No command.", "extra": REPLY["extra"]}
    summary = {"role": "user", "content": "Summary.", "extra": {"compaction": {"response": REPLY}}}
    write_trajectory(tmp_path, "a", [format_error, summary, REPLY], resolved=True)
    (usage,) = parse_run(tmp_path, dataset="d").list_usages()
    assert (usage.tokens, usage.calls) == (3300, {"gpt-5": 3})


@pytest.mark.parametrize(
    ("model", "service_tier", "expected_usd"),
    [("openai/gpt-5", None, 0.00225), ("openai/gpt-5", "priority", 0.0045), ("hosted_vllm/gpt-5", None, None)],
)
def test_untracked_cost_is_estimated_at_the_sellers_price(tmp_path, model, service_tier, expected_usd):
    response = REPLY["extra"]["response"] | {"service_tier": service_tier}
    write_trajectory(tmp_path, "a", [REPLY | {"extra": {"response": response}}], model, resolved=True)
    assert parse_run(tmp_path, dataset="d").list_usages()[0].usd == pytest.approx(expected_usd)


@pytest.mark.peers
def test_real_trajectories_and_report_give_the_reports_score(tmp_path):
    counts = json.loads(run_peer_script("swebench_peer.py", tmp_path).splitlines()[-1])
    report = json.loads((tmp_path / "gpt-5.r1.json").read_text())
    expected = (report["resolved_instances"] / report["total_instances"], report["total_instances"])
    assert (expected, counts) == ((0.25, 4), {"calls": 7, "compactions": 1})
    assert get_result(parse_run(tmp_path / "gpt-5.r1.json", dataset="d", harness="h")) == expected
    parsed = parse_run(tmp_path, dataset="d")
    assert get_result(parsed) == expected
    assert sum(usage.tokens for usage in parsed.list_usages()) == counts["calls"] * 1100
