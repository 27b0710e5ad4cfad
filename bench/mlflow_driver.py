"""Runs MLflow on PostgreSQL, and performs each benchmark operation through its fastest API."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import psycopg
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import workload
from bench.measurement import HttpClient, wait_until_ready
from bench.workload import JSONObject
from tests.support.postgres import find_free_port
from tests.support.servers import kill_process_group

API_PATH = "/api/2.0/mlflow"
TRACES_PER_BATCH = 25
OFFLINE_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
_RUN_COLUMNS = "run_uuid, experiment_id, start_time, name, user_id, status, lifecycle_stage, source_type, artifact_uri"
_METRIC_COLUMNS = "run_uuid, key, value, timestamp, step, is_nan"


@dataclass(frozen=True)
class RunRequests:
    """The request bodies that ingest one run. They are built before timing starts, as Everdict's body is."""

    create_run: JSONObject
    metrics: list[JSONObject]
    trace_batches: list[bytes]


class MlflowDriver:
    def __init__(self, database_url: str, working_directory: Path) -> None:
        self.database_url = database_url
        self.working_directory = working_directory
        self._request_executor = ThreadPoolExecutor(2)
        self._search_executor = ThreadPoolExecutor(4)

    @contextmanager
    def run_server(self, worker_count: int) -> Iterator[int]:
        """Yield the server's process id after its first response."""
        port = find_free_port()
        command = [
            *(os.environ["PEERS_PYTHON"], "-m", "mlflow", "server"),
            *("--backend-store-uri", self.database_url.replace("postgresql://", "postgresql+psycopg2://")),
            *("--host", "127.0.0.1", "--port", str(port), "--workers", str(worker_count)),
        ]
        with (self.working_directory / "mlflow.log").open("a") as log_file:
            process = subprocess.Popen(
                command,
                env=os.environ | OFFLINE_ENVIRONMENT,
                cwd=self.working_directory,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )
        try:
            self.client = HttpClient(f"http://127.0.0.1:{port}")
            wait_until_ready(lambda: self.client.post(f"{API_PATH}/experiments/search", {"max_results": 1}))
            yield process.pid
        finally:
            kill_process_group(process)

    def create_experiment(self, name: str) -> str:
        return str(self.client.post(f"{API_PATH}/experiments/create", {"name": name})["experiment_id"])

    def ingest_run(self, requests: RunRequests) -> str:
        """Return the run's id."""
        run_id = self.client.post(f"{API_PATH}/runs/create", requests.create_run)["run"]["info"]["run_id"]
        headers = {
            "Content-Type": "application/x-protobuf",
            "x-mlflow-experiment-id": requests.create_run["experiment_id"],
        }

        def send_batch(batch: bytes) -> None:
            self.client.request("POST", "/v1/traces", batch, headers)

        list(self._request_executor.map(send_batch, requests.trace_batches))
        self.client.post(f"{API_PATH}/runs/log-batch", {"run_id": run_id, "metrics": requests.metrics})
        return str(run_id)

    def ingest_run_means(self, experiment_id: str, payload: JSONObject) -> None:
        """Ingest only the run's means, which is all that a leaderboard needs."""
        means = workload.compute_means(payload)
        metrics = [{"key": metric, "value": mean, "timestamp": 1} for metric, mean in means.items()]
        self.ingest_run(RunRequests(_build_create_run_body(experiment_id, payload), metrics, []))

    def seed_database(self, experiment_id: str, means_by_run: list[dict[str, float]]) -> None:
        """Copy runs directly into MLflow's tables. Through its API, 10,000 runs take about 15 minutes."""
        run_rows: list[tuple[Any, ...]] = []
        tag_rows: list[tuple[Any, ...]] = []
        metric_rows: list[tuple[Any, ...]] = []
        for run_index, means in enumerate(means_by_run):
            run_id = uuid4().hex
            start_time = _to_milliseconds(workload.get_created_at(run_index))
            run_rows.append((run_id, experiment_id, start_time, "run", "", "FINISHED", "active", "UNKNOWN", ""))
            tag_rows.append((run_id, "pair", _format_pair_tag(*workload.get_pair(run_index))))
            metric_rows += [(run_id, metric, mean, 1, 0, False) for metric, mean in means.items()]
        rows_by_table = {
            f"runs ({_RUN_COLUMNS})": run_rows,
            "tags (run_uuid, key, value)": tag_rows,
            f"metrics ({_METRIC_COLUMNS})": metric_rows,
            f"latest_metrics ({_METRIC_COLUMNS})": metric_rows,
        }
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            for table, rows in rows_by_table.items():
                with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
            connection.execute("VACUUM ANALYZE")

    def seed_attempts(self, experiment_id: str, payloads: list[JSONObject]) -> None:
        """Create runs, and copy each attempt's values into their metric histories. The step is the case's index."""
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            for payload in payloads:
                run_id = self.ingest_run(RunRequests(_build_create_run_body(experiment_id, payload), [], []))
                with connection.cursor().copy(f"COPY metrics ({_METRIC_COLUMNS}) FROM STDIN") as copy:
                    for step, values in enumerate(workload.list_attempt_values(payload)):
                        for metric, value in values.items():
                            copy.write_row((run_id, metric, value, 1, step, False))
            connection.execute("VACUUM ANALYZE")

    def load_attempt_frame(self, experiment_id: str, metrics: list[str]) -> pd.DataFrame:
        """Use the routes of `search_runs` and `get_metric_history`, without the Python client's protobuf parsing."""

        def load_run_frame(run: JSONObject) -> pd.DataFrame:
            run_id, tags = run["info"]["run_id"], {tag["key"]: tag["value"] for tag in run["data"]["tags"]}
            columns = {metric: self._get_case_scores(run_id, metric) for metric in metrics}
            return pd.DataFrame(columns).assign(run=run_id, pair=tags["pair"])

        body = {"experiment_ids": [experiment_id], "max_results": 1000}
        return pd.concat(
            self._search_executor.map(load_run_frame, self.client.post(f"{API_PATH}/runs/search", body)["runs"])
        )

    def count_matching_traces(self, experiment_id: str, phrase: str) -> int:
        body = {
            "locations": [{"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment_id}}],
            "filter": f"trace.text ILIKE '%{phrase}%'",
            "max_results": 50,
        }
        return len(self.client.post("/api/3.0/mlflow/traces/search", body)["traces"])

    def list_pass_rates(self, experiment_id: str, max_results: int, search_filter: str = "") -> list[float]:
        """Return the `resolved` metric of the newest matching runs."""
        body = {
            "experiment_ids": [experiment_id],
            "max_results": max_results,
            "filter": search_filter,
            "order_by": ["start_time DESC"],
        }
        return [_get_pass_rate(run) for run in self.client.post(f"{API_PATH}/runs/search", body)["runs"]]

    def warm_up_workers(self, experiment_id: str) -> None:
        """A worker's first searches race to import a module, and some of them fail."""
        with suppress(RuntimeError):
            self.get_leaderboard(experiment_id)
        time.sleep(2)

    def get_leaderboard(self, experiment_id: str) -> dict[tuple[str, str], float]:
        """Return the pass rate of the newest run, by harness and model."""

        def get_newest_pass_rate(pair: tuple[str, str]) -> float:
            (pass_rate,) = self.list_pass_rates(experiment_id, 1, f"tags.pair = '{_format_pair_tag(*pair)}'")
            return pass_rate

        pairs = [workload.get_pair(run_index) for run_index in range(workload.PAIR_COUNT)]
        return dict(zip(pairs, self._search_executor.map(get_newest_pass_rate, pairs), strict=True))

    def compare_runs(self, baseline_id: str, candidate_id: str) -> tuple[int, int]:
        """Return the numbers of regressed and improved cases."""
        baseline, candidate = self._request_executor.map(self._get_case_scores, (baseline_id, candidate_id))
        regression_count = sum(candidate[case_index] < score for case_index, score in baseline.items())
        improvement_count = sum(candidate[case_index] > score for case_index, score in baseline.items())
        return regression_count, improvement_count

    def _get_case_scores(self, run_id: str, metric_key: str = "resolved") -> dict[int, float]:
        path = f"{API_PATH}/metrics/get-history?run_id={run_id}&metric_key={metric_key}&max_results=25000"
        return {metric["step"]: metric["value"] for metric in self.client.get(path)["metrics"]}

    def count_spans(self) -> int:
        with psycopg.connect(self.database_url) as connection:
            return int(next(connection.execute("SELECT count(*) FROM spans"))[0])


def build_run_requests(experiment_id: str, payload: JSONObject) -> RunRequests:
    """Convert an Everdict ingest payload. Each score becomes a metric value whose step is the case's index."""
    metrics = [
        {"key": score["metric"], "value": workload.get_score_value(score), "timestamp": 1, "step": case_index}
        for case_index, attempt in enumerate(payload["traces"])
        for score in attempt["scores"]
    ]
    traced_attempts = [attempt for attempt in payload["traces"] if "trace" in attempt]
    trace_batches = [_encode_otlp(attempts) for attempts in batched(traced_attempts, TRACES_PER_BATCH)]
    return RunRequests(_build_create_run_body(experiment_id, payload), metrics, trace_batches)


def _build_create_run_body(experiment_id: str, payload: JSONObject) -> JSONObject:
    harness = payload["harness"]
    return {
        "experiment_id": experiment_id,
        "tags": [{"key": "pair", "value": _format_pair_tag(harness["id"], harness["model"])}],
        "start_time": _to_milliseconds(datetime.fromisoformat(payload["createdAt"])),
    }


def _format_pair_tag(harness: str, model: str) -> str:
    """MLflow filters on one tag faster than on two."""
    return f"{harness} {model}"


def _get_pass_rate(run: JSONObject) -> float:
    return float(next(metric["value"] for metric in run["data"]["metrics"] if metric["key"] == "resolved"))


def _to_milliseconds(timestamp: datetime) -> int:
    return int(timestamp.timestamp() * 1000)


def _encode_otlp(attempts: tuple[JSONObject, ...]) -> bytes:
    """Encode one trace per attempt and one span per event. An attempt's first event is the root span."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for attempt in attempts:
        trace_id = os.urandom(16)
        root_span_id = b""
        for event in attempt["trace"]:
            span = spans.add(trace_id=trace_id, span_id=os.urandom(8), parent_span_id=root_span_id, name=event["kind"])
            root_span_id = root_span_id or span.span_id
            span.start_time_unix_nano = (1_700_000_000_000 + event["t"]) * 10**6
            span.end_time_unix_nano = span.start_time_unix_nano + 800 * 10**6
            string_attributes = {"case": attempt["caseId"], "input.value": event.get("text") or event["args"]}
            if cost := event.get("cost"):
                string_attributes["gen_ai.request.model"] = event["model"]
                string_attributes["mlflow.llm.cost"] = json.dumps({"total_cost": cost["usd"]})
                span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = cost["inputTokens"]
                span.attributes.add(key="gen_ai.usage.output_tokens").value.int_value = cost["outputTokens"]
            for key, value in string_attributes.items():
                span.attributes.add(key=key).value.string_value = value
    return request.SerializeToString()
