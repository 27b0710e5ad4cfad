import time

import httpx2
import pytest

from tests.support.factories import build_run_payload
from tests.support.servers import Site

pytestmark = pytest.mark.long


def request_leaderboards(clients):
    return [client.get("scorecards/leaderboard?dataset=pinch&window=mean&ranges=true") for client in clients]


def ingest_through_both_instances(clients):
    """Assert after each write that both instances return the same leaderboard. Return its run count."""
    for client, scores in zip(clients, ("10", "11"), strict=True):
        client.post("scorecards/ingest", json=build_run_payload(scores)).raise_for_status()
        first_leaderboard, second_leaderboard = (response.json() for response in request_leaderboards(clients))
        assert first_leaderboard == second_leaderboard
    return first_leaderboard["rows"][0]["runs"]


def list_query_paths(http):
    """Return the paths of the lists, and of every analysis of each dataset and metric."""
    paths = ["datasets", "scorecards?limit=200"]
    for dataset in http.get("datasets").json()["results"]:
        dataset_query = f"dataset={dataset['id']}&systems=include"
        for metric in http.get(f"scorecards/leaderboard?{dataset_query}").json()["metrics"]:
            query = f"{dataset_query}&metric={metric}"
            paths += [f"scorecards/trend?{query}", f"scorecards/metrics?{query}"]
            paths += [
                f"scorecards/leaderboard?{query}&ranges=true&window={window}" for window in ("latest", "best", "mean")
            ]
    return paths


def test_two_instances_stay_consistent_across_database_restart(cluster, tmp_path):
    first_site, second_site = (Site(tmp_path / name, cluster.url) for name in "ab")
    key = first_site.create_key()
    with first_site.run_server() as first_server, second_site.run_server() as second_server:
        clients = [first_server.create_client(key), second_server.create_client(key)]
        assert ingest_through_both_instances(clients) == 2

        cluster.stop()
        health_response = clients[1].get(f"{second_server.url}/healthz")
        outage_responses = [
            health_response,
            httpx2.get(f"{first_server.url}/default/scorecards/", cookies={"sessionid": "x" * 32}, timeout=30),
            clients[0].post(f"{first_server.url}/mcp", json={}),
            clients[0].post("scorecards/ingest", json=build_run_payload()),
            *request_leaderboards(clients),
        ]
        for response in outage_responses:
            assert response.status_code == 503, response.url
            assert response.headers["Retry-After"] == "2", response.url
        assert "database" in health_response.json()["message"]

        cluster.start()
        deadline = time.monotonic() + 60
        while any(response.status_code != 200 for response in request_leaderboards(clients)):
            assert time.monotonic() < deadline
        assert ingest_through_both_instances(clients) == 4


def test_sqlite_export_gives_same_responses_on_postgresql(cluster, tmp_path):
    with Site(tmp_path / "home").run_server(command="demo"):
        pass  # the command creates the demo database before it listens
    sqlite_site, postgres_site = Site(tmp_path / "home/demo"), Site(tmp_path / "other", cluster.url)
    sqlite_site.run_command("export", tmp_path / "all.jsonl.gz")
    postgres_site.run_command("ingest", tmp_path / "all.jsonl.gz")
    sqlite_key, postgres_key = sqlite_site.create_key(), postgres_site.create_key()

    with (
        sqlite_site.run_server() as sqlite_server,
        postgres_site.run_server() as postgres_server,
        sqlite_server.create_client(sqlite_key) as sqlite_http,
        postgres_server.create_client(postgres_key) as postgres_http,
    ):
        paths = list_query_paths(sqlite_http)
        assert len(paths) > 60
        for path in paths:
            assert postgres_http.get(path).json() == sqlite_http.get(path).raise_for_status().json(), path
