import json

import pytest

from tests.importers.helpers import (
    dump_stored_runs,
    get_attempt,
    get_only_run,
    get_parse_error,
    parse_path,
    parse_run,
    write_file,
)
from tests.importers.lm_eval_outputs import RESULTS_FILE, SAMPLES_FILE, build_record, write_output
from tests.support.factories import get_metric_summary

RECORDS = [build_record(index, acc=float(index > 0)) for index in range(4)]
AGGREGATES = {"acc,none": 0.75, "acc_stderr,none": 0.25}


def test_published_results_match_their_recorded_totals(samples, api, everdict):
    result = everdict("ingest", samples / "lm-eval")
    unmatched_runs = {(run["dataset"]["id"], run["models"]["declared"]): run for run in api.list_runs()}
    assert result.stdout.endswith("\n34 imported\n")
    assert "as recorded" not in result.stderr
    for path in samples.glob("lm-eval/**/results_*.json"):
        recorded = json.loads(path.read_bytes())
        for task, counts in recorded["n-samples"].items():
            run = unmatched_runs.pop((task, recorded["model_name"]))
            (mean,) = [value for key, value in recorded["results"][task].items() if key.startswith("exact_match,")]
            assert get_metric_summary(run, "exact_match")["passRate"] == pytest.approx(mean)
            assert (run["cases"], run["dataset"]["size"]) == (counts["effective"], counts["original"])
    assert unmatched_runs == {}

    datasets = {run["dataset"]["id"] for run in api.list_runs() if run["summaryOnly"]}
    assert datasets == {"kobest_boolq", "kobest_hellaswag", "kobest_wic", "math_perturbed_full", "math_rephrased_full"}
    assert "contains 10 of 5,000 samples, so the run is summary-only" in result.stderr
    assert api.get_row_values("score", "partial", dataset="winogrande") == [(0.8, True), (0.3, True), (0, True)]


def test_samples_become_attempts_and_replace_the_summary_only_run(tmp_path, api, everdict):
    write_output(tmp_path, AGGREGATES, **{"n-shot": {"sums": 5}})
    everdict("ingest", tmp_path)
    assert api.get_row_values("passRate", "summaryOnly", dataset="sums") == [(0.75, True)]
    write_output(tmp_path, AGGREGATES, RECORDS, **{"n-shot": {"sums": 5}})
    assert everdict("ingest", tmp_path).stdout.endswith("\n1 replaced\n")
    run = get_only_run(api)
    attempt = get_attempt(api, run, 0)
    assert (run["harness"]["variant"], run["dataset"]["version"]) == ("5-shot", "1.0")
    assert run["createdAt"].startswith("2026-02-01T10:00:00")
    assert attempt["verdict"] is False
    assert [event["text"] for event in attempt["trace"]] == ["2 + 2?", "4"]


@pytest.mark.parametrize("has_filter_names", [True, False])
def test_each_filter_is_a_metric(has_filter_names, tmp_path):
    records = [
        build_record(index, filter_name if has_filter_names else None, exact_match=float(index < pass_count))
        for filter_name, pass_count in (("strict", 1), ("flexible", 3))
        for index in range(4)
    ]
    aggregates = {"exact_match,flexible": 0.75, "exact_match,strict": 0.25}
    write_output(tmp_path, aggregates, records, task_config={"filter_list": [{"name": "strict"}, {"name": "flexible"}]})
    parsed = parse_run(tmp_path)
    assert parsed.warnings == []
    assert len(parsed.attempts) == 4
    assert {metric: parsed.get_summary(metric).pass_rate for metric in aggregates} == aggregates


def test_corpus_metrics_are_run_scores_next_to_sample_metrics(tmp_path):
    records = [record | {"perplexity": -2.0, "f1": [1, 0]} for record in RECORDS]
    write_output(tmp_path, {"perplexity,none": 7.389, "f1,none": 0.5} | AGGREGATES, records)
    parsed = parse_run(tmp_path)
    assert (parsed.run.headline, parsed.warnings) == ("acc", [])
    run_scores = {summary.metric: summary.mean for summary in parsed.scored.summary if summary.run_level}
    assert run_scores == {"perplexity": 7.389, "f1": 0.5}


@pytest.mark.parametrize("has_samples", [True, False])
def test_headline_is_the_first_mean_with_or_without_samples(has_samples, tmp_path):
    metric_list = [{"metric": "perplexity", "aggregation": "perplexity"}, {"metric": "acc", "aggregation": "mean"}]
    records = RECORDS if has_samples else None
    write_output(tmp_path, {"perplexity,none": 7.0} | AGGREGATES, records, task_config={"metric_list": metric_list})
    assert parse_run(tmp_path).scored.headline == "acc"


@pytest.mark.parametrize("has_samples", [True, False])
def test_predict_only_run_has_no_score(has_samples, tmp_path):
    records = [build_record(index, bypass=["4", "4"]) for index in range(4)] if has_samples else None
    write_output(tmp_path, {"bypass,none": 999, "bypass_stderr,none": "N/A"}, records)
    parsed = parse_run(tmp_path)
    assert (parsed.scored.headline_summary, parsed.scored.cases) == (None, 4)
    assert "has no scores, because lm-eval was run with predict_only" in parsed.warning_text


def test_stated_direction_overrides_the_metric_name(tmp_path):
    records = [build_record(index, bias=0.5, wer=0.5) for index in range(4)]
    write_output(tmp_path, {"bias,none": 0.5, "wer,none": 0.5}, records, higher_is_better={"sums": {"bias": True}})
    scores = parse_run(tmp_path).attempts[0].scores
    assert {score.metric: score.lower_is_better for score in scores} == {"bias": None, "wer": True}


def test_documents_have_tags_and_an_input_digest(tmp_path):
    records = [
        record | {"doc": {"topic": topic, "label": index % 2, "question": f"{index}?"}, "doc_hash": f"{index}" * 64}
        for index, (record, topic) in enumerate(zip(RECORDS, ["add", "add", "add", "divide"], strict=True))
    ]
    write_output(tmp_path, AGGREGATES, records)
    attempt = parse_run(tmp_path).attempts[3]
    assert (attempt.tags, attempt.input_digest) == ({"topic": "divide"}, "3" * 12)


def test_task_with_only_corpus_metrics_is_ranked_in_its_direction(tmp_path, api, everdict):
    records = [build_record(index, perplexity=-2.0) for index in range(4)]
    for index, (model, perplexity) in enumerate((("worse", 9.0), ("better", 7.0)), 1):
        fields = {"model_name": model, "date": index * 1e8, "higher_is_better": {"sums": {"perplexity": False}}}
        write_output(tmp_path / model, {"perplexity,none": perplexity}, records, **fields)
    everdict("ingest", tmp_path)
    rows = api.get_row_values("model", "score", "summaryOnly", dataset="sums")
    assert rows == [("better", 7, False), ("worse", 9, False)]


def test_mismatch_between_samples_and_recorded_mean_is_reported(tmp_path):
    task_config = {"metric_list": [{"metric": "acc", "aggregation": "mean"}]}
    write_output(tmp_path, {"acc,none": 0.5}, RECORDS, task_config=task_config)
    assert "acc is 0.7500 here and 0.5000 as recorded" in parse_run(tmp_path).warning_text


def test_group_with_a_metric_is_summary_only_over_its_tasks(tmp_path, api, everdict):
    results = {
        "all": {"alias": "all", "acc,none": 0.5},
        "sums": AGGREGATES,
        "words": {"acc,none": 0.25, "sample_len": 4},
    }
    counts = {task: {"original": 10, "effective": 4} for task in ("sums", "words")}
    write_output(tmp_path, {}, results=results, group_subtasks={"all": ["sums", "words"]}, **{"n-samples": counts})
    everdict("ingest", tmp_path)
    assert api.get_row_values("score", "cases", "partial", dataset="all") == [(0.5, 8, True)]
    assert api.get_leaderboard("words")["metrics"] == ["acc"]


def test_missing_document_count_is_inferred_from_standard_error(tmp_path):
    output = {
        "results": {"sums": {"acc": 0.75, "acc_stderr": 0.25}, "prose": {"ppl": 7.0}},
        "versions": {"sums": 0},
        "config": {"model": "hf-causal", "model_args": "pretrained=acme/m-1,dtype=half", "num_fewshot": 0},
    }
    (parsed,), (error,) = parse_path(write_file(tmp_path / "out.json", output))
    assert (parsed.run.dataset.id, parsed.scored.model, parsed.scored.cases) == ("sums", "acme/m-1", 4)
    assert parsed.scored.headline_summary.pass_rate == 0.75
    assert "prose: the number of scored documents is not recorded" in error.message


def test_different_prompts_warn_and_secrets_are_not_stored(tmp_path, api, everdict):
    config = {"model": "local-completions", "model_args": "model=m-1,api_key=canary,base_url=https://u:canary@llm.test"}
    for index, prompt in enumerate(("<function ask at 0x1>", "<function ask at 0x2>", "Answer: {{question}}"), 1):
        fields = {"config": config, "date": index * 1e8}
        write_output(tmp_path / str(index), AGGREGATES, RECORDS, task_config={"doc_to_text": prompt}, **fields)
    assert everdict("ingest", tmp_path / "1", tmp_path / "2").stderr == ""
    assert "prompt differs; a variant separates them (see --variant)" in everdict("ingest", tmp_path / "3").stderr
    assert "canary" not in dump_stored_runs(api)


def test_samples_file_imports_its_task_and_requires_its_results_file(tmp_path, api, everdict):
    results_path, samples_path = write_output(tmp_path, AGGREGATES, RECORDS), tmp_path / SAMPLES_FILE
    assert everdict("ingest", samples_path, results_path).stdout.endswith("1 imported, 1 unchanged\n")
    results_path.unlink()
    assert "requires the results_<time>.json with the same timestamp" in everdict("ingest", samples_path).stderr


@pytest.mark.parametrize(
    ("name", "reason"), [(SAMPLES_FILE, "line 4: not valid JSON"), (RESULTS_FILE, "not valid JSON")]
)
def test_truncated_file_is_rejected_by_name(name, reason, tmp_path):
    write_output(tmp_path, AGGREGATES, RECORDS)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    assert f"{name}: {reason}" in get_parse_error(tmp_path).message
