"""Builders of small Inspect logs."""

import json
import zipfile

from tests.importers.helpers import write_file


def format_time(second):
    return f"2026-02-01T10:00:{second:02}+00:00"


def build_model_event(model="acme/m-1", usage=None, message=None, **fields):
    usage = usage or {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    choice = {"message": {"role": "assistant", "content": "4"} | (message or {})}
    output = {"model": model.partition("/")[2], "choices": [choice], "usage": usage, "time": 0.5}
    return {"event": "model", "timestamp": format_time(1), "model": model, "output": output} | fields


def wrap_in_span(span_type, start_second, end_second, events):
    return [
        {"event": "span_begin", "id": span_type, "type": span_type, "timestamp": format_time(start_second)},
        *({"span_id": span_type} | event for event in events),
        {"event": "span_end", "id": span_type, "timestamp": format_time(end_second)},
    ]


def build_sample(case_id, value="C", epoch=1, *, solver_events=None, scorer_events=(), **fields):
    solver_span = wrap_in_span("solvers", 0, 3, solver_events or [build_model_event()])
    return {
        "id": case_id,
        "epoch": epoch,
        "messages": [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "4"}],
        "scores": None if value is None else {"match": {"value": value, "explanation": "compared"}},
        "events": solver_span + wrap_in_span("scorers", 3, 9, scorer_events),
        "total_time": 9.0,
    } | fields


def build_eval_score(accuracy, **fields):
    return {"name": "match", "scorer": "match", "metrics": {"accuracy": {"value": accuracy}}} | fields


def write_log(path, samples, *scores, status="success", spec=None, headline=None, reductions=None, **fields):
    """The suffix of `path`, .json or .eval, selects the format. A .eval with the status "started" has no header."""
    size = len({sample["id"] for sample in samples}) or 10
    eval_spec = {"run_id": "run-1", "task_id": "task-1", "task": "sums", "task_version": 2, "created": format_time(0)}
    eval_spec |= {"model": "acme/m-1", "dataset": {"samples": size}} | (spec or {})
    start = {"version": 2, "eval": eval_spec, "plan": {"steps": [{"solver": "generate", "params": {}}]}}
    results = (
        {"completed_samples": len(samples) or size, "scores": list(scores), "headline": headline} if scores else None
    )
    header = {"status": status} | start | {"results": results} | fields
    if path.suffix == ".json":
        return write_file(path, header | {"samples": samples, "reductions": reductions})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("_journal/start.json", json.dumps(start))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
        if reductions:
            archive.writestr("reductions.json", json.dumps(reductions))
        if status != "started":
            archive.writestr("header.json", json.dumps(header))
    return path
