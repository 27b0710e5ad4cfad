"""Run the same workload on Everdict and MLflow, check that their results match, and print the ratios."""

import argparse
import math
import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from bench.everdict_driver import EverdictDriver, get_postgres_size
from bench.measurement import ITERATION_COUNT, measure_ingest, measure_median_seconds, measure_memory
from bench.mlflow_driver import MlflowDriver, build_run_requests
from bench.workload import SEARCH_PHRASE, JSONObject, build_run_payload, build_search_payload, compute_means
from scorecards.schemas.ingest import USAGE_METRICS
from tests.support.postgres import create_database, run_cluster

START_COUNT = 6  # including one warm-up
INGEST_PATH = "/api/scorecards/ingest"
RUN_LIST_PATH = "/api/scorecards?dataset=board"
LEADERBOARD_PATH = "/api/scorecards/leaderboard?dataset=board"
PAGE_PATHS = [
    "leaderboard",
    "leaderboard?view=cost",
    "leaderboard?view=grid",
    "",
    "by-harness",
    "compare",
    "trend",
    "metrics",
]

# The title and unit of each row of the report, by measurement name.
REPORT_ROWS = {
    "start": ("Startup, to the first response", "ms"),
    "memory": ("Idle memory (PSS)", "MB"),
    "ingest": ("Ingest a run, until it is queryable", "ms"),
    "disk": ("Disk space for that run", "MB"),
    "ingest_without_traces": ("Ingest a run without traces", "ms"),
    "compare": ("Compare two runs", "ms"),
    "list": ("List the first 50 of 10,000 runs", "ms"),
    "leaderboard": ("Leaderboard of 10,000 runs, right after a write", "ms"),
    "rank_ranges": ("That leaderboard with rank ranges", "ms"),
    "slowest_page": ("HTML of the slowest page, at 10,000 runs", "ms"),
    "large_leaderboard": ("Leaderboard of 100,000 runs", "ms"),
    "search": ("Search 20 traced runs for a phrase", "ms"),
    "frame": ("Load 100,000 attempts into a pandas frame", "ms"),
}
# Everdict's column for each of MLflow's metrics.
FRAME_COLUMNS = {"resolved": "metric.resolved", "quality": "metric.quality"} | {name: name for name in USAGE_METRICS}
SEARCH_RUN_COUNT, FRAME_RUN_COUNT = 20, 200
UNIT_FACTORS = {"ms": 1e3, "MB": 1e-6}


@dataclass
class BenchmarkResult:
    measurements: dict[str, float]  # in seconds or bytes, keyed as in REPORT_ROWS
    outputs: dict[str, Any]  # must match between Everdict and MLflow

    def merge(self, other: BenchmarkResult) -> BenchmarkResult:
        return BenchmarkResult(self.measurements | other.measurements, self.outputs | other.outputs)


def build_leaderboard_payload(run_index: int) -> JSONObject:
    return build_run_payload(run_index, "board", with_usage=True)


def measure_startup(run_server: Callable[[], AbstractContextManager[int]]) -> dict[str, float]:
    durations = []
    memory_sizes = []
    for _ in range(START_COUNT):
        started_at = time.perf_counter()
        with run_server() as pid:
            durations.append(time.perf_counter() - started_at)
            time.sleep(1)
            memory_sizes.append(measure_memory(pid))
    return {"start": statistics.median(durations[1:]), "memory": statistics.median(memory_sizes[1:])}


def benchmark_mlflow(mlflow: MlflowDriver, run_count: int) -> BenchmarkResult:
    measurements = measure_startup(partial(mlflow.run_server, worker_count=1))
    outputs: dict[str, Any] = {}
    with mlflow.run_server(worker_count=2):
        ingest_experiment_id = mlflow.create_experiment("single")
        leaderboard_experiment_id = mlflow.create_experiment("board")

        def measure_run_ingest(with_traces: bool) -> tuple[float, list[str]]:
            build_payload = partial(build_run_payload, dataset="single", with_traces=with_traces)
            return measure_ingest(
                mlflow.ingest_run, lambda run_index: build_run_requests(ingest_experiment_id, build_payload(run_index))
            )

        def ingest_next_run(iteration: int) -> None:
            mlflow.ingest_run_means(leaderboard_experiment_id, build_leaderboard_payload(run_count + iteration))

        initial_size = get_postgres_size(mlflow.database_url)
        measurements["ingest"], run_ids = measure_run_ingest(with_traces=True)
        measurements["disk"] = (get_postgres_size(mlflow.database_url) - initial_size) / ITERATION_COUNT
        measurements["ingest_without_traces"], _ = measure_run_ingest(with_traces=False)
        outputs["event_count"] = mlflow.count_spans()

        compare_runs = partial(mlflow.compare_runs, run_ids[0], run_ids[1])
        measurements["compare"] = measure_median_seconds(compare_runs)
        outputs["compare"] = compare_runs()

        means_by_run = [compute_means(build_leaderboard_payload(run_index)) for run_index in range(run_count)]
        mlflow.seed_database(leaderboard_experiment_id, means_by_run)
        mlflow.warm_up_workers(leaderboard_experiment_id)
        list_pass_rates = partial(mlflow.list_pass_rates, leaderboard_experiment_id, 50)
        measurements["list"] = measure_median_seconds(list_pass_rates)
        outputs["list"] = list_pass_rates()

        get_leaderboard = partial(mlflow.get_leaderboard, leaderboard_experiment_id)
        measurements["leaderboard"] = measure_median_seconds(get_leaderboard, setup=ingest_next_run)
        outputs["leaderboard"] = get_leaderboard()

    # MLflow has no equivalent of these, so they are compared with its plain leaderboard.
    measurements |= dict.fromkeys(("rank_ranges", "slowest_page", "large_leaderboard"), measurements["leaderboard"])
    return BenchmarkResult(measurements, outputs)


def count_events(run: JSONObject) -> float:
    """Return the number of tool calls and LLM calls in an Everdict run."""
    tool_call_count = sum(entry["mean"] * entry["count"] for entry in run["summary"] if entry["metric"] == "tool_calls")
    return float(tool_call_count + sum(run["models"]["calls"].values()))


def get_scores_by_pair(leaderboard: JSONObject) -> dict[tuple[str, str], float]:
    return {(row["harness"]["id"], row["model"]): row["score"] for row in leaderboard["rows"]}


def benchmark_everdict(everdict: EverdictDriver, run_count: int) -> BenchmarkResult:
    measurements = measure_startup(everdict.run_server)
    outputs: dict[str, Any] = {}
    with everdict.run_server():
        api = everdict.api_client

        def measure_run_ingest(with_traces: bool) -> tuple[float, list[JSONObject]]:
            return measure_ingest(
                partial(api.post, INGEST_PATH),
                lambda run_index: msgspec.json.encode(build_run_payload(run_index, "single", with_traces=with_traces)),
            )

        def ingest_next_run(iteration: int) -> None:
            api.post(INGEST_PATH, build_leaderboard_payload(run_count + iteration))

        measure_after_write = partial(measure_median_seconds, setup=ingest_next_run)

        initial_size = everdict.get_database_size()
        measurements["ingest"], runs = measure_run_ingest(with_traces=True)
        measurements["disk"] = (everdict.get_database_size() - initial_size) / ITERATION_COUNT
        measurements["ingest_without_traces"], untraced_runs = measure_run_ingest(with_traces=False)
        outputs["event_count"] = sum(count_events(run) for run in runs + untraced_runs)

        compare_runs = partial(api.get, f"/api/scorecards/diff?baseline={runs[0]['id']}&candidate={runs[1]['id']}")
        measurements["compare"] = measure_median_seconds(compare_runs)
        comparison = compare_runs()
        outputs["compare"] = (len(comparison["regressions"]), len(comparison["improvements"]))

        everdict.seed_database("ingest_runs", dataset="board", run_count=run_count)
        measurements["list"] = measure_median_seconds(partial(api.get, RUN_LIST_PATH))
        outputs["list"] = [run["summary"][0]["passRate"] for run in api.get(RUN_LIST_PATH)["results"]]

        get_leaderboard = partial(api.get, LEADERBOARD_PATH)
        measurements["leaderboard"] = measure_after_write(get_leaderboard)
        outputs["leaderboard"] = get_scores_by_pair(get_leaderboard())
        measurements["rank_ranges"] = measure_after_write(partial(api.get, f"{LEADERBOARD_PATH}&ranges=true"))

        arms = [{"harness": "harness-0", "model": model} for model in ("model-0", "model-1")]
        experiment_id = api.post("/api/experiments", {"name": "two pairs", "dataset": "board", "arms": arms})["id"]
        measurements["slowest_page"] = max(
            measure_after_write(partial(everdict.page_client.request, "GET", f"/default/scorecards/{path}"))
            for path in [*PAGE_PATHS, runs[0]["id"], f"experiments/{experiment_id}"]
        )

        everdict.seed_database("multiply_runs", dataset="board", factor=10)
        measurements["large_leaderboard"] = measure_after_write(get_leaderboard)
        large_leaderboard = get_leaderboard()
        assert get_scores_by_pair(large_leaderboard) == outputs["leaderboard"]
        assert sum(row["runs"] for row in large_leaderboard["rows"]) >= 10 * run_count
    return BenchmarkResult(measurements, outputs)


def measure_attempt_reads(
    search: Callable[[], int], load_frame: Callable[[], Any], columns: Iterable[str]
) -> BenchmarkResult:
    frame = load_frame()
    return BenchmarkResult(
        {"search": measure_median_seconds(search), "frame": measure_median_seconds(load_frame)},
        {"search": search(), "frame": [len(frame), *(float(frame[name].sum()) for name in columns)]},
    )


def benchmark_mlflow_attempts(mlflow: MlflowDriver, scale: float) -> BenchmarkResult:
    with mlflow.run_server(worker_count=2):
        search_id, frame_id = mlflow.create_experiment("search"), mlflow.create_experiment("frame")
        for run_index in range(math.ceil(scale * SEARCH_RUN_COUNT)):
            mlflow.ingest_run(build_run_requests(search_id, build_search_payload(run_index)))
        mlflow.seed_attempts(
            frame_id, [build_leaderboard_payload(index) for index in range(math.ceil(scale * FRAME_RUN_COUNT))]
        )
        return measure_attempt_reads(
            partial(mlflow.count_matching_traces, search_id, SEARCH_PHRASE),
            partial(mlflow.load_attempt_frame, frame_id, [*FRAME_COLUMNS]),
            FRAME_COLUMNS,
        )


def benchmark_everdict_attempts(everdict: EverdictDriver, scale: float) -> BenchmarkResult:
    with everdict.run_server():
        for run_index in range(math.ceil(scale * SEARCH_RUN_COUNT)):
            everdict.api_client.post(INGEST_PATH, build_search_payload(run_index))
        everdict.seed_database("ingest_runs", dataset="frame", run_count=math.ceil(scale * FRAME_RUN_COUNT))
        return measure_attempt_reads(
            partial(everdict.count_matching_attempts, "search", SEARCH_PHRASE),
            partial(everdict.load_attempt_frame, "frame"),
            FRAME_COLUMNS.values(),
        )


def is_close(actual: Any, expected: Any) -> bool:
    """Compare numbers, or nested containers of numbers, with `math.isclose`."""
    if isinstance(actual, dict):
        return actual.keys() == expected.keys() and all(is_close(actual[key], expected[key]) for key in actual)
    if isinstance(actual, list | tuple):
        return len(actual) == len(expected) and all(map(is_close, actual, expected, strict=True))
    return math.isclose(actual, expected)


def print_report(mlflow_result: BenchmarkResult, results_by_database: dict[str, BenchmarkResult]) -> None:
    print(f"| Operation | MLflow | {' | '.join(results_by_database)} |")
    print(f"| --- |{' ---: |' * (len(results_by_database) + 1)}")
    for name, (title, unit) in REPORT_ROWS.items():
        if name not in mlflow_result.measurements:
            continue
        mlflow_value = mlflow_result.measurements[name]
        cells = [f"{mlflow_value * UNIT_FACTORS[unit]:,.1f} {unit}"]
        for result in results_by_database.values():
            value = result.measurements[name]
            cells.append(f"{value * UNIT_FACTORS[unit]:,.1f} {unit}, {mlflow_value / value:.1f}x")
        print(f"| {title} | {' | '.join(cells)} |")
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="number of runs on the leaderboard; at least 200")
    parser.add_argument("--attempts-only", action="store_true", help="measure only the search and the pandas frame")
    parser.add_argument("--attempts-scale", type=float, default=1, help="a factor of those two rows' numbers of runs")
    arguments = parser.parse_args()

    def run_benchmarks[D](
        driver: D,
        benchmark_runs: Callable[[D, int], BenchmarkResult],
        benchmark_attempts: Callable[[D, float], BenchmarkResult],
    ) -> BenchmarkResult:
        result = BenchmarkResult({}, {}) if arguments.attempts_only else benchmark_runs(driver, arguments.runs)
        return result.merge(benchmark_attempts(driver, arguments.attempts_scale))

    results_by_database = {}
    with tempfile.TemporaryDirectory() as directory, run_cluster() as cluster, create_database(cluster.url) as url:
        print("Measuring MLflow…", file=sys.stderr)
        mlflow_result = run_benchmarks(MlflowDriver(url, Path(directory)), benchmark_mlflow, benchmark_mlflow_attempts)
        for index, server_url in enumerate((cluster.url, None)):
            with create_database(server_url) as database_url:
                everdict = EverdictDriver(Path(directory, str(index)), database_url)
                print(f"Measuring Everdict on {everdict.database_name}…", file=sys.stderr)
                result = run_benchmarks(everdict, benchmark_everdict, benchmark_everdict_attempts)
            results_by_database[everdict.database_name] = result
            mismatches = [
                name for name, expected in mlflow_result.outputs.items() if not is_close(result.outputs[name], expected)
            ]
            if mismatches:
                sys.exit(f"The results on {everdict.database_name} differ from MLflow's: {', '.join(mismatches)}")
    print_report(mlflow_result, results_by_database)
    print("The results match.")


if __name__ == "__main__":
    main()
