"""Time every page, endpoint, MCP tool and command, on a small dataset and on large inputs of each kind."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec
from playwright.sync_api import sync_playwright

from bench.everdict_driver import EverdictDriver
from bench.measurement import HttpClient, measure_seconds
from bench.workload import build_run_payload, build_trace
from tests.support.postgres import create_database, run_cluster

# A label and the operation to time.
type Benchmark = tuple[str, Callable[[], object]]

DATASET_LABELS = {"small-0000": "2 runs", "wide": "1,000 pairs", "long": "100,000 cases", "board": "100,000 runs"}
ANALYSIS_PATHS = [
    "leaderboard",
    "leaderboard?ranges=true",
    "leaderboard?window=best",
    "leaderboard?window=mean",
    "trend",
    "metrics",
    "metrics?dots=usd",
]
WORKSPACE_API_PATHS = [
    "scorecards",
    "scorecards?model=model-3&harness=harness-7",
    "scorecards?status=failed",
    "datasets",
    "schema",
]
WORKSPACE_PAGE_PATHS = [
    "",
    "by-harness",
    "compare",
    "experiments/new",
    "upload",
    "/default/settings/datasets",
    "/admin/scorecards/scorecard/",
    "/admin/scorecards/scorecard/?q=model-3",
]


def seed_datasets(everdict: EverdictDriver) -> None:
    everdict.seed_database("ingest_small_datasets", dataset_count=1000)
    everdict.seed_database("ingest_runs", dataset="wide", run_count=2000, pair_count=1000)
    everdict.seed_database("ingest_runs", dataset="long", run_count=2, pair_count=1, case_count=100_000)
    everdict.seed_database("ingest_runs", dataset="dots", run_count=120, pair_count=60)
    everdict.seed_database("ingest_runs", dataset="board", run_count=10_000)
    everdict.seed_database("multiply_runs", dataset="board", factor=10)


def build_long_trace_body(event_count: int) -> bytes:
    """Return a run of one attempt, whose trace has 4 kB of text per event."""
    payload = build_run_payload(0, "traced", case_count=1)
    payload["traces"][0]["trace"] = build_trace(random.Random(0), "model-0", event_count // 2, text_length=4000)
    return msgspec.json.encode(payload)


def build_rest_benchmark(everdict: EverdictDriver, label: str, path: str) -> Benchmark:
    return f"REST {label}", partial(everdict.api_client.request, "GET", f"/api/{path}")


def build_page_benchmark(everdict: EverdictDriver, label: str, path: str) -> Benchmark:
    """`path` is absolute, or relative to the workspace's run list."""
    absolute_path = path if path.startswith("/") else f"/default/scorecards/{path}"
    return f"page {label}", partial(everdict.page_client.request, "GET", absolute_path)


def build_tool_benchmark(everdict: EverdictDriver, label: str, tool_name: str, **arguments: str) -> Benchmark:
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool_name, "arguments": arguments}}
    headers = {"Accept": "application/json, text/event-stream"}
    operation = partial(everdict.api_client.request, "POST", "/mcp", msgspec.json.encode(call), headers)
    return f"MCP {tool_name}, {label}", operation


def iterate_dataset_benchmarks(everdict: EverdictDriver, dataset: str, label: str) -> Iterator[Benchmark]:
    api = everdict.api_client
    candidate, baseline = api.get(f"/api/scorecards?dataset={dataset}&limit=2")["results"]
    baseline_id, candidate_id = baseline["id"], candidate["id"]
    comparison_query = f"baseline={baseline_id}&candidate={candidate_id}"
    arms = [{"harness": run["harness"]["id"], "model": run["harness"]["model"]} for run in (baseline, candidate)]
    experiment_id = api.post("/api/experiments", {"name": label, "dataset": dataset, "arms": arms})["id"]

    for path in ANALYSIS_PATHS:
        separator = "&" if "?" in path else "?"
        yield build_rest_benchmark(everdict, f"{path}, {label}", f"scorecards/{path}{separator}dataset={dataset}")
    yield build_rest_benchmark(everdict, f"diff, {label}", f"scorecards/diff?{comparison_query}")
    yield build_rest_benchmark(everdict, f"results, {label}", f"scorecards/{candidate_id}/results?sort=-usd")
    yield build_rest_benchmark(everdict, f"experiment, {label}", f"experiments/{experiment_id}")
    for name in ("leaderboard", "trend", "metrics"):
        yield build_page_benchmark(everdict, f"{name}, {label}", f"{name}?dataset={dataset}")
        yield build_tool_benchmark(everdict, label, f"{name}_scorecards", dataset=dataset)
    yield build_page_benchmark(everdict, f"compare, {label}", f"compare?{comparison_query}")
    yield build_page_benchmark(everdict, f"scorecard, {label}", candidate_id)
    yield build_page_benchmark(everdict, f"attempt, {label}", f"{candidate_id}/attempt?caseId=case-0001")
    yield build_page_benchmark(everdict, f"experiment, {label}", f"experiments/{experiment_id}")
    yield build_tool_benchmark(everdict, label, "diff_scorecards", baseline=baseline_id, candidate=candidate_id)
    yield f"command leaderboard, {label}", partial(everdict.site.run_command, "leaderboard", dataset)
    yield f"command compare, {label}", partial(everdict.site.run_command, "compare", baseline_id, candidate_id)


def iterate_workspace_benchmarks(everdict: EverdictDriver) -> Iterator[Benchmark]:
    for path in WORKSPACE_API_PATHS:
        yield build_rest_benchmark(everdict, path, path)
    for path in WORKSPACE_PAGE_PATHS:
        yield build_page_benchmark(everdict, path or "list", path)
    yield build_tool_benchmark(everdict, "all", "list_scorecards")
    yield build_tool_benchmark(everdict, "one", "get_scorecard", id=get_newest_run_id(everdict, "board"))
    yield build_tool_benchmark(everdict, "nothing to do", "backfill_scorecard_models")


def iterate_large_run_benchmarks(everdict: EverdictDriver) -> Iterator[Benchmark]:
    """Also ingests the run of the "traced" dataset, which `iterate_browser_benchmarks` opens."""
    long_trace_body = build_long_trace_body(5000)
    run_id = everdict.api_client.post("/api/scorecards/ingest", long_trace_body)["id"]
    yield build_rest_benchmark(everdict, "attempt, 20 MB trace", f"scorecards/{run_id}/attempt?caseId=case-0000")
    yield build_page_benchmark(everdict, "attempt, 20 MB trace", f"{run_id}/attempt?caseId=case-0000")

    bodies_by_label = {
        "20 MB trace": long_trace_body,
        "2 MB trace": build_long_trace_body(500),
        "10,000 cases": msgspec.json.encode(build_run_payload(0, "long", with_usage=True, case_count=10_000)),
        "100,000 cases": msgspec.json.encode(build_run_payload(0, "long", with_usage=True, case_count=100_000)),
        "500 cases, into 100,000 runs": msgspec.json.encode(build_run_payload(100_000, "board", with_usage=True)),
    }
    for label, body in bodies_by_label.items():
        yield f"REST ingest then delete, {label}", partial(ingest_and_delete_run, everdict.api_client, body)


def iterate_browser_benchmarks(everdict: EverdictDriver) -> Iterator[Benchmark]:
    """Each operation lasts from the navigation to the page's last frame, in Chromium."""
    traced_run_id = get_newest_run_id(everdict, "traced")
    last_chart_selector = "[data-chart=seconds][data-drawn]"
    # Each path, and a selector that matches when rendering is complete.
    pages_by_label = {
        "metrics, 20,000 data points of 60 pairs": ("metrics?dataset=dots&usdDisplay=scatter", last_chart_selector),
        "metrics, 20,000 data points of 100,000 runs": (
            "metrics?dataset=board&usdDisplay=scatter",
            last_chart_selector,
        ),
        "trend, 10,000 data points of 100,000 runs": ("trend?dataset=board", ".legend button"),
        "attempt, 5,000 events": (f"{traced_run_id}/attempt?caseId=case-0000", "#event-200"),
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.context.add_cookies([{"name": "sessionid", "value": everdict.session_id, "url": everdict.url}])

        def render_page(path: str, selector: str) -> None:
            page.goto(f"{everdict.url}/default/scorecards/{path}")
            page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
            page.evaluate("new Promise(requestAnimationFrame)")

        for label, (path, selector) in pages_by_label.items():
            yield f"browser {label}", partial(render_page, path, selector)


def iterate_benchmarks(everdict: EverdictDriver) -> Iterator[Benchmark]:
    for dataset, label in DATASET_LABELS.items():
        yield from iterate_dataset_benchmarks(everdict, dataset, label)
    yield from iterate_workspace_benchmarks(everdict)
    yield from iterate_large_run_benchmarks(everdict)
    yield from iterate_browser_benchmarks(everdict)


def get_newest_run_id(everdict: EverdictDriver, dataset: str) -> str:
    (run,) = everdict.api_client.get(f"/api/scorecards?dataset={dataset}&limit=1")["results"]
    return str(run["id"])


def ingest_and_delete_run(api: HttpClient, body: bytes) -> None:
    run_id = api.post("/api/scorecards/ingest", body)["id"]
    api.request("DELETE", f"/api/scorecards/{run_id}")


def run_bulk_command_benchmarks(directory: Path, server_url: str | None, run_count: int) -> None:
    """Print the duration and peak memory of each bulk command. Only the duration should grow with `run_count`."""
    input_path = directory / "runs.jsonl"
    with input_path.open("wb") as input_file:
        for run_index in range(run_count):
            input_file.write(msgspec.json.encode(build_run_payload(run_index, "d", with_traces=True)) + b"\n")
    commands = [("ingest", input_path), ("export", directory / "out.jsonl"), ("backfill_models", "--recompute")]
    with create_database(server_url) as database_url:
        site = EverdictDriver(directory / f"bulk-{run_count}", database_url).site
        for command, argument in commands:
            started_at = time.perf_counter()
            process = site.start_command(command, argument, stdout=subprocess.DEVNULL)
            _, wait_status, resource_usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started_at
            assert wait_status == 0, f"{command} failed with wait status {wait_status}"
            peak_mebibytes = resource_usage.ru_maxrss / 1024
            print(f"{command}, {run_count} traced runs: {seconds:.1f} s, peak memory {peak_mebibytes:.0f} MiB")


def run_benchmarks(benchmarks: Iterable[Benchmark]) -> None:
    print("| Operation | First | Median of the next 3 |\n| --- | ---: | ---: |")
    for label, operation in benchmarks:
        first_seconds = measure_seconds(operation)
        median_seconds = statistics.median(measure_seconds(operation) for _ in range(3))
        print(f"| {label} | {first_seconds * 1000:,.0f} ms | {median_seconds * 1000:,.0f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sqlite", action="store_true", help="use SQLite instead of PostgreSQL")
    options = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server_url = None if options.sqlite else stack.enter_context(run_cluster()).url
        for run_count in (10, 100):
            run_bulk_command_benchmarks(directory, server_url, run_count)
        everdict = EverdictDriver(directory / "home", stack.enter_context(create_database(server_url)))
        seed_datasets(everdict)
        with everdict.run_server():
            run_benchmarks(iterate_benchmarks(everdict))


if __name__ == "__main__":
    main()
