"""Time each feature against Everdict's own baseline for the same work, and print the ratio beside its target."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from bench.everdict_driver import EverdictDriver
from bench.load import repeat_concurrently, upload_slowly
from bench.measurement import ITERATION_COUNT, HttpClient, measure_seconds
from bench.runner import run_everdict, run_inspect, run_xargs
from bench.workload import JSONObject, build_run_payload
from tests.support.postgres import create_database, run_cluster


@dataclass(frozen=True)
class Ratio:
    label: str
    operation: Callable[[], object]
    baseline: Callable[[], object]
    max_ratio: float
    setup_steps: Sequence[Callable[[], object]] = ()  # untimed, before each pair of measurements
    load: Callable[[], AbstractContextManager[object]] = nullcontext  # active during `operation` only


def build_requests(everdict: EverdictDriver, *paths: str) -> Callable[[], object]:
    """Return an operation that requests each of `paths`, which are relative to /api/scorecards/."""
    return lambda: [everdict.api_client.request("GET", f"/api/scorecards/{path}") for path in paths]


def iterate_overview_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    """Every pair has a recent run, so the overview also looks for regressions, which a leaderboard does not."""
    datasets, pair_count = [f"suite-{index}" for index in range(10)], 50
    run_indices = itertools.count(pair_count)

    def ingest_recent_run(dataset: str) -> None:
        payload = build_run_payload(next(run_indices), dataset, with_usage=True, pair_count=pair_count)
        everdict.api_client.post("/api/scorecards/ingest", payload | {"createdAt": None})

    for dataset in datasets:
        everdict.seed_database("ingest_runs", dataset=dataset, run_count=pair_count, pair_count=pair_count)
        for _ in range(pair_count):
            ingest_recent_run(dataset)
    query = "&".join(f"dataset={dataset}" for dataset in datasets)
    for ranges, written_count in (("true", 0), ("false", 0), ("true", 1), ("true", 10)):
        yield Ratio(
            f"Overview of 10 datasets / 10 leaderboards, ranges={ranges}, after writes to {written_count} of them",
            build_requests(everdict, f"overview?{query}&ranges={ranges}"),
            build_requests(everdict, *(f"leaderboard?dataset={dataset}&ranges={ranges}" for dataset in datasets)),
            max_ratio=1,
            setup_steps=[partial(ingest_recent_run, dataset) for dataset in datasets[:written_count]],
        )


def iterate_versus_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    datasets = [f"versus-{index}" for index in range(10)]
    for dataset in datasets:
        everdict.seed_database("ingest_runs", dataset=dataset, run_count=20, pair_count=20)
    query = "baseline=harness-0&candidate=harness-1&model=model-0"
    dataset_query = "&".join(f"dataset={dataset}" for dataset in datasets)
    cells = everdict.api_client.get(f"/api/scorecards/versus?{query}&{dataset_query}")["cells"]
    run_ids = [(cell["baseline"]["scorecardIds"][0], cell["candidate"]["scorecardIds"][0]) for cell in cells]
    for selection, paths in (
        ("name", [f"diff?{query}&dataset={dataset}" for dataset in datasets]),
        ("id", [f"diff?baseline={baseline}&candidate={candidate}" for baseline, candidate in run_ids]),
    ):
        yield Ratio(
            f"Head to head on 10 datasets / 10 compares by {selection}",
            build_requests(everdict, f"versus?{query}&{dataset_query}"),
            build_requests(everdict, *paths),
            max_ratio=1,
        )


def iterate_effects_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    everdict.seed_database("ingest_runs", dataset="effects", run_count=200, pair_count=200)
    yield Ratio(
        "Effects on 200 rows of 500 cases / that leaderboard with ranges",
        build_requests(everdict, "effects?dataset=effects"),
        build_requests(everdict, "leaderboard?dataset=effects&ranges=true"),
        max_ratio=3,
    )


def build_run_with_errors(run_index: int) -> JSONObject:
    """Return a traced run in which each attempt ends with two failed tool results instead of its last two calls."""
    payload = build_run_payload(run_index, "explain-errors", with_traces=True)
    for attempt in payload["traces"]:
        for event in attempt["trace"][-3::2]:
            event |= {"kind": "tool_result", "ok": False, "output": event.pop("args")}
    return payload


def iterate_explain_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    builders: dict[str, Callable[[int], JSONObject]] = {
        "no errors": lambda run_index: build_run_payload(run_index, "explain", with_traces=True),
        "2 distinct errors per attempt": build_run_with_errors,
    }
    for label, build_payload in builders.items():
        bodies = [msgspec.json.encode(build_payload(run_index)) for run_index in range(ITERATION_COUNT + 2)]

        def ingest_run(bodies: list[bytes] = bodies) -> str:
            return str(everdict.api_client.post("/api/scorecards/ingest", bodies.pop())["id"])

        explain = build_requests(everdict, f"explain?baseline={ingest_run()}&candidate={ingest_run()}")
        yield Ratio(f"Explain two traced runs / ingest one, {label}", explain, ingest_run, max_ratio=2)


def iterate_cases_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    everdict.seed_database("ingest_runs", dataset="cases", run_count=200, pair_count=200)
    yield Ratio(
        "The case matrix of 200 rows and 500 cases / that leaderboard with ranges",
        build_requests(everdict, "cases?dataset=cases&matrix=true&limit=500"),
        build_requests(everdict, "leaderboard?dataset=cases&ranges=true"),
        max_ratio=3,
    )


def iterate_append_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    def open_run(case_count: int) -> Callable[[], object]:
        case_ids = [f"case-{index}" for index in range(case_count)]
        header = {"dataset": {"id": f"roster-{case_count}", "cases": case_ids}, "harness": {"id": "bot"}}
        everdict.api_client.post("/api/scorecards/ingest", header | {"traces": [{"caseId": case_ids[0]}]})
        path = f"/api/scorecards/{everdict.api_client.post('/api/scorecards', header)['id']}/results"
        return lambda: everdict.api_client.post(path, {"traces": [{"caseId": case_ids.pop()}]})

    yield Ratio("A live append at a roster of 100,000 / of 1,000", open_run(100_000), open_run(1000), max_ratio=1.5)


def iterate_deletion_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    def seed_row(dataset: str, factor: int) -> Callable[[], object]:
        everdict.seed_database("ingest_runs", dataset=dataset, run_count=200, pair_count=1)
        everdict.seed_database("multiply_runs", dataset=dataset, factor=factor)
        runs = everdict.api_client.get(f"/api/scorecards?dataset={dataset}")["results"]
        return lambda: everdict.api_client.request("DELETE", f"/api/scorecards/{runs.pop(0)['id']}")

    label = "Deleting a row's newest run, of 20,000 / of 200"
    yield Ratio(label, seed_row("long-row", 100), seed_row("short-row", 1), max_ratio=1.5)


def iterate_runner_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    def run_xargs_and_start() -> None:
        for _ in range(3):
            run_xargs()
        run_everdict(everdict.site, case_count=1)

    label, run_cases = "`everdict run` of 2,000 cases of `true`, 2 jobs", partial(run_everdict, everdict.site)
    yield Ratio(f"{label} / (3 times `xargs -P 2`, and a run of 1 case)", run_cases, run_xargs_and_start, max_ratio=1)
    if os.environ.get("PEERS_PYTHON"):
        yield Ratio(f"{label} / Inspect", run_cases, run_inspect, max_ratio=0.5)
    else:
        print(f"{label} / Inspect: skipped, because PEERS_PYTHON is not set")


def iterate_isolation_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    everdict.seed_database("ingest_runs", dataset="heavy", run_count=200, pair_count=200)
    everdict.seed_database("multiply_runs", dataset="heavy", factor=25)
    everdict.site.run_command("workspace", "create", "light")
    light_key = everdict.site.create_key("admin", "--workspace", "light")
    light_client = HttpClient(everdict.url, {"Authorization": f"Bearer {light_key}"})
    small_runs = [build_run_payload(index, "light", case_count=20) for index in range(20)]
    for payload in small_runs:
        light_client.post("/api/scorecards/ingest", payload)
    light_requests: dict[str, Callable[[], object]] = {
        "lists of 20 runs": lambda: [light_client.request("GET", "/api/scorecards?limit=20") for _ in range(5)],
        "ingests of 20 cases": lambda: [light_client.post("/api/scorecards/ingest", run) for run in small_runs[:5]],
    }
    large_run = json.dumps(build_run_payload(0, "heavy-ingest", with_usage=True, case_count=10_000)).encode()
    read_trend = build_requests(everdict, "trend?dataset=heavy")
    ingest_large_run = partial(everdict.api_client.post, "/api/scorecards/ingest", large_run)
    for load_label, load, max_ratio in (
        ("32 slow uploads", partial(upload_slowly, everdict.url, everdict.api_key, 32), 3),
        ("8 trends of 5,000 runs", partial(repeat_concurrently, read_trend, 8), 25),
        ("8 ingests of 10,000 cases", partial(repeat_concurrently, ingest_large_run, 8), 25),
    ):
        for label, operation in light_requests.items():
            yield Ratio(f"5 {label} beside {load_label} / when idle", operation, operation, max_ratio, load=load)
    # The other features seed the only workspace.
    everdict.site.run_command("shell", "-c", "Workspace.objects.get(slug='light').delete()")


def iterate_startup_ratios(everdict: EverdictDriver) -> Iterator[Ratio]:
    everdict.seed_database("ingest_runs", dataset="startup", run_count=20, pair_count=20)
    environment = everdict.site.env | {"DJANGO_SETTINGS_MODULE": "everdict.settings"}
    yield Ratio(
        "`everdict leaderboard` of 20 rows, with its start / a bare django.setup()",
        partial(everdict.site.run_command, "leaderboard", "startup"),
        partial(subprocess.run, [sys.executable, "-c", "import django; django.setup()"], env=environment, check=True),
        max_ratio=1.3,
    )


# Each function seeds its own datasets while the server runs.
FEATURES: dict[str, Callable[[EverdictDriver], Iterator[Ratio]]] = {
    "overview": iterate_overview_ratios,
    "versus": iterate_versus_ratios,
    "effects": iterate_effects_ratios,
    "cases": iterate_cases_ratios,
    "explain": iterate_explain_ratios,
    "append": iterate_append_ratios,
    "deletion": iterate_deletion_ratios,
    "runner": iterate_runner_ratios,
    "isolation": iterate_isolation_ratios,
    "startup": iterate_startup_ratios,
}


def measure_ratio(ratio: Ratio) -> str:
    """Alternate the two operations, so that a change in load affects both. The first pair is a warm-up."""
    pairs = []
    for _ in range(ITERATION_COUNT):
        for setup_step in ratio.setup_steps:
            setup_step()
        with ratio.load():
            operation_seconds = measure_seconds(ratio.operation)
        pairs.append((operation_seconds, measure_seconds(ratio.baseline)))
    seconds, baseline_seconds = map(statistics.median, zip(*pairs[1:], strict=True))
    result = seconds / baseline_seconds
    status = "met" if result <= ratio.max_ratio else "MISSED"
    durations = f"{1000 * seconds:,.1f} ms / {1000 * baseline_seconds:,.1f} ms"
    return f"{ratio.label}: {durations} = {result:.2f}x (target {ratio.max_ratio:g}x, {status})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", choices=FEATURES, help="by default, all of them")
    parser.add_argument("--postgres", action="store_true", help="use a temporary PostgreSQL server, not SQLite")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server_url = stack.enter_context(run_cluster()).url if arguments.postgres else None
        everdict = EverdictDriver(directory / "home", stack.enter_context(create_database(server_url)))
        stack.enter_context(everdict.run_server())
        for name in arguments.features or FEATURES:
            for ratio in FEATURES[name](everdict):
                print(measure_ratio(ratio), flush=True)


if __name__ == "__main__":
    main()
