"""Builders of small ingest payloads."""


def build_attempt(case_id, score=True, metric="ok", **fields):
    """A boolean `score` is a pass flag, a number is a value, and None is unscored."""
    scores = [] if score is None else [{"metric": metric, "pass" if isinstance(score, bool) else "value": score}]
    return {"caseId": case_id, "scores": scores} | fields


def build_run_payload(
    scores=(True,), harness="codex", *, model=None, version=None, variant=None, day=None, usage=None, **fields
):
    """`scores` has one item per case: a score, or a list of trial scores. The string "110" is pass, pass, fail."""
    scores = [digit == "1" for digit in scores] if isinstance(scores, str) else scores
    attempt_fields = {"metric": fields.pop("metric", "ok")} | ({"usage": usage} if usage else {})
    attempts = [
        build_attempt(f"c{case_index:03}", trial_score, **attempt_fields)
        for case_index, score in enumerate(scores)
        for trial_score in (score if isinstance(score, list) else [score])
    ]
    header = {
        "dataset": {"id": "pinch", "version": "1"},
        "harness": {"id": harness, "version": version, "model": model, "variant": variant},
        "createdAt": day and f"2026-01-{day:02}T12:00:00Z",
    }
    return header | ({} if "summary" in fields else {"traces": attempts}) | fields


def build_trials(*pass_counts, trial_count=5):
    """Return `scores` in which each case passes the given number of its `trial_count` trials."""
    return [[trial < pass_count for trial in range(trial_count)] for pass_count in pass_counts]


def build_llm_call(model, **cost):
    return {"t": 0, "kind": "llm_call", "model": model} | ({"cost": cost} if cost else {})


def get_metric_summary(run, metric="ok"):
    return next(summary for summary in run["summary"] if summary["metric"] == metric)
