"""The runs that the benchmarks ingest. They are seeded, so Everdict and MLflow receive the same data."""

import random
import sysconfig
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

type JSONObject = dict[str, Any]

CASE_COUNT = 500
PAIR_COUNT = 200
SEARCH_PHRASE = "checksum of the patch is stale"
START_TIME = datetime(2024, 1, 1, tzinfo=UTC)


@cache
def _load_corpus() -> str:
    """Return the standard library's source, which compresses like the text that coding agents read."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text(errors="replace") for path in paths)


def _sample_text(rng: random.Random, length: int) -> str:
    corpus = _load_corpus()
    start = rng.randrange(len(corpus) - length)
    return corpus[start : start + length]


def get_pair(run_index: int, pair_count: int = PAIR_COUNT) -> tuple[str, str]:
    """Return the run's harness and model."""
    return f"harness-{run_index % pair_count // 10}", f"model-{run_index % 10}"


def get_created_at(run_index: int) -> datetime:
    return START_TIME + timedelta(minutes=run_index)


def build_trace(rng: random.Random, model: str, step_count: int = 10, text_length: int = 200) -> list[JSONObject]:
    """Return one LLM call and one tool call per step."""
    events: list[JSONObject] = []
    for step in range(step_count):
        cost = {
            "inputTokens": rng.randint(500, 9000),
            "outputTokens": rng.randint(20, 900),
            "usd": round(rng.random() / 50, 6),
        }
        text = _sample_text(rng, text_length)
        arguments = _sample_text(rng, text_length)
        events += [
            {"t": 2000 * step, "kind": "llm_call", "model": model, "cost": cost, "text": text},
            {"t": 2000 * step + 900, "kind": "tool_call", "id": f"c{step}", "name": "bash", "args": arguments},
        ]
    return events


def build_run_payload(
    run_index: int,
    dataset: str,
    *,
    with_traces: bool = False,
    with_usage: bool = False,
    case_count: int = CASE_COUNT,
    pair_count: int = PAIR_COUNT,
) -> JSONObject:
    rng = random.Random(run_index)
    harness, model = get_pair(run_index, pair_count)
    skill = random.Random(run_index % pair_count).uniform(0.2, 0.8)
    attempts = []
    for case_index in range(case_count):
        difficulty = case_index * 0.618 % 1
        passed = 0.7 * difficulty + 0.3 * rng.random() < skill
        scores = [{"metric": "resolved", "pass": passed}, {"metric": "quality", "value": round(rng.random(), 3)}]
        attempt: JSONObject = {"caseId": f"case-{case_index:04}", "scores": scores}
        if with_traces:
            attempt["trace"] = build_trace(rng, model)
        if with_usage:
            input_tokens = rng.randint(1000, 90_000)
            attempt["usage"] = {
                "inputTokens": input_tokens,
                "outputTokens": input_tokens // 9,
                "usd": input_tokens / 1e5,
                "seconds": input_tokens / 700,
            }
        attempts.append(attempt)
    return {
        "dataset": {"id": dataset},
        "harness": {"id": harness, "model": model},
        "createdAt": get_created_at(run_index).isoformat(),
        "traces": attempts,
    }


def build_search_payload(run_index: int) -> JSONObject:
    """One attempt of the run has SEARCH_PHRASE, so a search must read every trace."""
    payload = build_run_payload(run_index, "search", with_traces=True)
    payload["traces"][run_index % CASE_COUNT]["trace"][-1]["args"] += f" {SEARCH_PHRASE}"
    return payload


def get_score_value(score: JSONObject) -> float:
    return float(score["pass"] if "pass" in score else score["value"])


def list_attempt_values(payload: JSONObject) -> list[dict[str, float]]:
    """Return each attempt's scores and usage metrics."""
    rows = []
    for attempt in payload["traces"]:
        usage = attempt["usage"]
        scores = {score["metric"]: get_score_value(score) for score in attempt["scores"]}
        token_count = usage["inputTokens"] + usage["outputTokens"]
        rows.append(scores | {"usd": usage["usd"], "tokens": token_count, "seconds": usage["seconds"]})
    return rows


def compute_means(payload: JSONObject) -> dict[str, float]:
    """Return the mean of each score and usage metric, computed independently of Everdict and MLflow."""
    rows = list_attempt_values(payload)
    return {metric: sum(row[metric] for row in rows) / len(rows) for metric in rows[0]}
