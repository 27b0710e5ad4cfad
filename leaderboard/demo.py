"""Synthetic runs that exercise every feature. Every harness, model and dataset here is fictional."""

import math
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from everdict.core.serialization import encode_json
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import Actor, get_operator_actor
from leaderboard.schemas.experiments import ArmSpec, ExperimentRequest
from leaderboard.schemas.suites import SuiteEntry, SuiteRequest
from leaderboard.services.experiments import save_experiment
from leaderboard.services.suites import save_suite
from scorecards.importers.base import (
    TraceEvent,
    build_llm_call_event,
    build_message_event,
    build_tool_call_event,
    build_tool_result_event,
)
from scorecards.schemas.ingest import RATINGS, FinishRequest
from scorecards.services.ingest import ingest_run
from scorecards.services.live_runs import append_attempts, finish_live_run, open_live_run

type JSONObject = dict[str, Any]


class ModelProfile(NamedTuple):
    skill: float  # in log-odds
    usd_per_million_input_tokens: float


@dataclass(frozen=True)
class DatasetProfile:
    id: str
    version: str
    case_count: int
    trial_count: int = 1
    has_judge: bool = False


@dataclass(frozen=True)
class HarnessProfile:
    id: str
    version: str
    skill: float  # in log-odds, added to the skill of the first observed model
    observed_models: tuple[str, ...]
    declared_model: str | None = None
    variant: str | None = None
    token_multiplier: float = 1


AURORA_LARGE = "lumen/aurora-2-large"
AURORA_MINI = "lumen/aurora-2-mini"
BASALT = "quarry/basalt-4"
CEDAR = "timber/cedar-70b"
DUNE = "sandy/dune-flash"
MODEL_PROFILES = {
    AURORA_LARGE: ModelProfile(1.1, 5.0),
    AURORA_MINI: ModelProfile(-0.1, 0.6),
    BASALT: ModelProfile(0.9, 1.8),
    CEDAR: ModelProfile(0.1, 0.9),
    DUNE: ModelProfile(-0.8, 0.2),
}

REPAIRS = DatasetProfile("made-up-repairs", "2", 160)
SHELL = DatasetProfile("made-up-shell", "1", 40, trial_count=5)
ESSAYS = DatasetProfile("made-up-essays", "1", 30, has_judge=True)
QUERIES = DatasetProfile("made-up-queries", "1", 120)
CASE_ID_PREFIXES = ["auth", "billing", "cache", "parser", "queue", "search", "storage", "ui"]

LANTERN = HarnessProfile("lantern", "3.1", 0.1, (BASALT,), BASALT, token_multiplier=1.6)
PLOVER = HarnessProfile("plover", "0.9", -0.3, (AURORA_LARGE,), AURORA_LARGE, token_multiplier=0.5)
ENSEMBLE = HarnessProfile("ensemble", "1.0", 0.6, (AURORA_LARGE, BASALT, DUNE), token_multiplier=2.2)
TINKER_SKILL_BY_VERSION = {"1.0": -0.3, "1.1": 0.1, "1.2": 0.4, "1.3": 0.3}
# The regression: tinker 1.3 reads files as ASCII, and two packages have most of the other characters.
BROKEN_HARNESS = ("tinker", "1.3")
NON_ASCII_SHARE_BY_PACKAGE = {"parser": 1.0, "search": 0.8}
DEFAULT_NON_ASCII_SHARE = 0.12


def populate_workspace(workspace: Workspace) -> None:
    actor = get_operator_actor(workspace)
    _ingest_repairs_history(actor)
    _ingest_repairs_special_cases(actor)
    _ingest_shell_and_essays_runs(actor)
    _ingest_grid_runs(actor)
    _create_live_run(actor, SHELL, _build_tinker("1.3", AURORA_LARGE), 0.05, error=None)
    _create_live_run(actor, SHELL, LANTERN, 4, error="the sandbox pool ran out of machines")
    _create_experiments(actor)
    _create_suite(actor)


def _build_tinker(version: str, model: str) -> HarnessProfile:
    return HarnessProfile("tinker", version, TINKER_SKILL_BY_VERSION[version], (model,), model)


def _replace_model(harness: HarnessProfile, model: str) -> HarnessProfile:
    return replace(harness, observed_models=(model,), declared_model=model)


def _ingest_repairs_history(actor: Actor) -> None:
    for days_ago, version in [(150, "1.0"), (120, "1.0"), (90, "1.1"), (60, "1.1"), (30, "1.2")]:
        for offset, model in enumerate((AURORA_LARGE, AURORA_MINI, CEDAR)):
            _ingest_run(actor, REPAIRS, _build_tinker(version, model), days_ago - offset)
        _ingest_run(actor, REPAIRS, LANTERN, days_ago - 8)
        # Model drift: the last run observes the mini model, but still declares the large one.
        plover = PLOVER if days_ago > 40 else replace(PLOVER, observed_models=(AURORA_MINI,))
        _ingest_run(actor, REPAIRS, plover, days_ago - 14)


def _ingest_repairs_special_cases(actor: Actor) -> None:
    _ingest_run(actor, REPAIRS, replace(LANTERN, variant="high effort", skill=0.5, token_multiplier=2.8), 12)
    _ingest_run(actor, REPAIRS, _replace_model(LANTERN, DUNE), 11)
    _ingest_run(actor, REPAIRS, ENSEMBLE, 9)
    _ingest_run(actor, REPAIRS, HarnessProfile("sealed-box", "7", 0.2, ()), 20)  # no known model
    _ingest_run(actor, REPAIRS, _build_tinker("1.2", AURORA_LARGE), 8, case_count=12)
    _ingest_run(actor, REPAIRS, _build_tinker("1.2", DUNE), 7, case_count=25)
    _ingest_run(actor, REPAIRS, _build_tinker("1.3", AURORA_LARGE), 1)
    _ingest_run(actor, replace(REPAIRS, version="1", case_count=100), _build_tinker("1.0", AURORA_LARGE), 170)

    summary_only_run = _build_header(REPAIRS, HarnessProfile("paper-agent", "2026", 0, (), CEDAR), 100)
    summary_only_run["summary"] = [{"metric": "tests_pass", "count": REPAIRS.case_count, "passRate": 0.55}]
    ingest_run(actor, encode_json(summary_only_run))


def _ingest_shell_and_essays_runs(actor: Actor) -> None:
    harnesses = [_build_tinker("1.2", AURORA_LARGE), _build_tinker("1.2", AURORA_MINI), LANTERN, PLOVER, ENSEMBLE]
    for offset, harness in enumerate(harnesses):
        for days_ago in (45, 15):
            _ingest_run(actor, SHELL, harness, days_ago + offset)
            _ingest_run(actor, ESSAYS, harness, days_ago + offset + 3)


def _ingest_grid_runs(actor: Actor) -> None:
    """Give tinker and lantern three models in common on every dataset, and leave some other pairs untested."""
    shared_pairs = [
        _build_tinker("1.2", BASALT),
        _replace_model(LANTERN, AURORA_LARGE),
        _replace_model(LANTERN, AURORA_MINI),
    ]
    for offset, harness in enumerate(shared_pairs):
        for dataset in (REPAIRS, SHELL, ESSAYS, QUERIES):
            _ingest_run(actor, dataset, harness, 35 + offset)
    tinker_pairs = [_build_tinker("1.2", model) for model in (AURORA_LARGE, AURORA_MINI, CEDAR)]
    for offset, harness in enumerate([*tinker_pairs, LANTERN, _replace_model(LANTERN, DUNE), PLOVER, ENSEMBLE]):
        _ingest_run(actor, QUERIES, harness, 33 + offset)
    # Its run on SHELL is still running, so this version has no rank in the suite.
    for dataset in (ESSAYS, QUERIES):
        _ingest_run(actor, dataset, _build_tinker("1.3", AURORA_LARGE), 2)


def _create_suite(actor: Actor) -> None:
    entries = [
        SuiteEntry(REPAIRS.id, weight=2),
        SuiteEntry(SHELL.id),
        SuiteEntry(QUERIES.id),
        SuiteEntry(ESSAYS.id, range=(0, 10)),
    ]
    save_suite(actor, SuiteRequest("release", entries))


def _create_experiments(actor: Actor) -> None:
    version_arms = [ArmSpec("tinker", "1.2", model=AURORA_LARGE), ArmSpec("tinker", "1.3")]
    harness_arms = [ArmSpec("tinker", model=AURORA_LARGE), ArmSpec("lantern", model=BASALT), ArmSpec("ensemble")]
    for name, dataset, arms in [
        ("Is tinker 1.3 safe to ship?", REPAIRS, version_arms),
        ("One model or several?", SHELL, harness_arms),
    ]:
        save_experiment(actor, ExperimentRequest(name, dataset.id, arms, controls={"timeout": "3600"}))


def _ingest_run(
    actor: Actor, dataset: DatasetProfile, harness: HarnessProfile, days_ago: float, case_count: int | None = None
) -> None:
    """A `case_count` below the dataset's creates a partial run."""
    attempts = _generate_attempts(dataset, harness, days_ago, case_count or dataset.case_count)
    ingest_run(actor, encode_json(_build_header(dataset, harness, days_ago) | {"traces": attempts}))


def _create_live_run(
    actor: Actor, dataset: DatasetProfile, harness: HarnessProfile, days_ago: float, error: str | None
) -> None:
    """Create a run of nine cases that failed with `error` or, if that is None, is still running."""
    run_id = open_live_run(actor, encode_json(_build_header(dataset, harness, days_ago))).run.id
    attempts = _generate_attempts(dataset, harness, days_ago, case_count=9)
    append_attempts(actor, run_id, encode_json({"traces": attempts}))
    if error:
        finish_live_run(actor, run_id, FinishRequest(error))


def _build_header(dataset: DatasetProfile, harness: HarnessProfile, days_ago: float) -> JSONObject:
    is_multi_model = len(harness.observed_models) > 1
    return {
        "dataset": {"id": dataset.id, "version": dataset.version, "size": dataset.case_count},
        "harness": {
            "id": harness.id,
            "version": harness.version,
            "model": harness.declared_model,
            "variant": harness.variant,
            "multiModel": is_multi_model,
        },
        "createdAt": datetime.now(UTC).replace(microsecond=0) - timedelta(days=days_ago),
        "judgeModel": BASALT if dataset.has_judge else None,
        "controls": {"timeout": 7200 if is_multi_model else 3600},
    }


def _build_seed(dataset: DatasetProfile, harness: HarnessProfile, days_ago: float) -> str:
    """Return a run's random seed. Any change to this text changes every score in the demo."""
    return (
        f"Benchmark(id={dataset.id!r}, version={dataset.version!r}, size={dataset.case_count}, "
        f"trials={dataset.trial_count}, judged={dataset.has_judge})"
        f"Agent(harness={harness.id!r}, version={harness.version!r}, skill={harness.skill}, "
        f"models={harness.observed_models!r}, declared={harness.declared_model!r}, variant={harness.variant!r}, "
        f"thirst={harness.token_multiplier}){days_ago}"
    )


def _generate_attempts(
    dataset: DatasetProfile, harness: HarnessProfile, days_ago: float, case_count: int
) -> list[JSONObject]:
    rng = random.Random(_build_seed(dataset, harness, days_ago))
    skill = harness.skill
    if harness.observed_models:
        skill += MODEL_PROFILES[harness.observed_models[0]].skill
    attempts = []
    for case_index in range(case_count):
        case_id = f"{CASE_ID_PREFIXES[case_index % len(CASE_ID_PREFIXES)]}-{101 + case_index}"
        difficulty = random.Random(dataset.id + case_id).gauss(0, 2.2)
        pass_probability = 1 / (1 + math.exp(difficulty - skill))
        has_decode_error = (harness.id, harness.version) == BROKEN_HARNESS and _has_non_ascii_file(dataset, case_id)
        if has_decode_error:
            pass_probability *= 0.05
        for _ in range(dataset.trial_count):
            attempt = {"caseId": case_id} | _generate_outcome(dataset, pass_probability, rng)
            if harness.observed_models:
                step_count = 2 + round((1 - pass_probability) * 4 * rng.random())
                trace = _generate_trace(case_id, harness, step_count, rng, has_decode_error)
                attempt |= {"trace": trace, "usage": {"seconds": round(trace[-1]["t"] / 1000, 1)}}
            attempts.append(attempt)
    return attempts


def _has_non_ascii_file(dataset: DatasetProfile, case_id: str) -> bool:
    share = NON_ASCII_SHARE_BY_PACKAGE.get(case_id.partition("-")[0], DEFAULT_NON_ASCII_SHARE)
    return random.Random(f"encoding {dataset.id} {case_id}").random() < share


def _generate_outcome(dataset: DatasetProfile, pass_probability: float, rng: random.Random) -> JSONObject:
    """Return an attempt's `scores` or `failure`, and its `rating`."""
    if rng.random() < 0.004:
        return {"failure": {"blame": "infrastructure", "message": "the sandbox did not start"}}
    if dataset.has_judge:
        return _generate_judge_outcome(pass_probability, rng)
    return _generate_test_outcome(pass_probability, rng)


def _generate_judge_outcome(pass_probability: float, rng: random.Random) -> JSONObject:
    value = min(max(round(1 + 9 * pass_probability + rng.gauss(0, 1), 1), 0), 10)
    detail = "Clear, and supported by its sources." if value > 6 else "Two claims have no source, and it ends abruptly."
    score = {"metric": "quality", "value": value, "graderId": "rubric", "detail": detail}
    return {"scores": [score], "rating": RATINGS[min(int(value / 2), 4)]}


def _generate_test_outcome(pass_probability: float, rng: random.Random) -> JSONObject:
    passed = rng.random() < pass_probability
    if passed:
        detail = "12 of 12 tests pass"
    elif rng.random() < 0.1:
        return {"failure": {"blame": "agent", "message": "timed out"}, "rating": "broken"}
    else:
        detail = f"{rng.randint(4, 11)} of 12 tests pass\nFAILED test_empty_input: IndexError"
    score = {"metric": "tests_pass", "pass": passed, "graderId": "pytest", "detail": detail}
    return {"scores": [score], "rating": rng.choice(RATINGS[2:] if passed else RATINGS[:3])}


def _generate_trace(
    case_id: str, harness: HarnessProfile, step_count: int, rng: random.Random, has_decode_error: bool
) -> list[TraceEvent]:
    package = case_id.partition("-")[0]
    content = "def load(items):\n    first = items[0]\n    return parse(first)"
    if has_decode_error:
        content = (
            'Traceback (most recent call last):\n  File "tinker/tools.py", line 88, in read_file\n'
            f"UnicodeDecodeError: 'ascii' codec can't decode byte 0xc3 in position {rng.randint(900, 4000)}"
        )
    tool_calls = [
        ("bash", f"grep -rn 'def load' {package}/", f"{package}/core.py:41:def load(items):", True),
        ("read_file", f"{package}/core.py", content, not has_decode_error),
        ("bash", f"pytest -q tests/{package}", "FAILED test_empty_input - IndexError\n1 failed, 11 passed", False),
        ("bash", "git apply fix.patch", "", True),
    ]
    time_ms = 0
    events = [build_message_event(time_ms, "user", f"Made-up task {case_id}: {package} fails on empty input.")]
    for step in range(step_count):
        model = harness.observed_models[0] if step % 2 == 0 else rng.choice(harness.observed_models)
        input_tokens = int(harness.token_multiplier * (step + 1) * rng.uniform(3000, 6000))
        output_tokens = int(harness.token_multiplier * rng.uniform(200, 900))
        usd = MODEL_PROFILES[model].usd_per_million_input_tokens * (input_tokens + 5 * output_tokens) / 1e6
        cost = {"inputTokens": input_tokens, "outputTokens": output_tokens, "usd": round(usd, 6)}
        latency_ms = int(output_tokens * rng.uniform(15, 40))
        time_ms += latency_ms
        events.append(build_llm_call_event(time_ms, model=model, cost=cost, latency_ms=latency_ms))

        call_id = f"call-{step}"
        tool_name, arguments, output, ok = tool_calls[step % len(tool_calls)]
        events.append(build_tool_call_event(time_ms, call_id, tool_name, arguments))
        time_ms += rng.randint(200, 9000)
        events.append(build_tool_result_event(time_ms, call_id, output, ok=ok))
    events.append(build_message_event(time_ms, "assistant", "I added a guard for the empty list."))
    return events
