import json
from dataclasses import dataclass

from django.test import Client


@dataclass
class ApiClient:
    """Calls REST in this process with one API key. Paths are relative to /api/."""

    key: str | None

    def request(self, method, path, body=None, headers=None, **params):
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        auth = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return Client().generic(
            method, f"/api/{path}", data, "application/json", headers=auth | (headers or {}), query_params=params
        )

    def get(self, path, **params):
        response = self.request("GET", path, **params)
        assert response.status_code == 200, response.content
        return response.json()

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def ingest(self, body):
        response = self.post("scorecards/ingest", body)
        assert response.status_code in (200, 201), response.content
        return response.json()

    def get_ingest_error(self, body, status=400):
        response = self.post("scorecards/ingest", body)
        assert response.status_code == status, response.content
        return response.json()["message"]

    def get_leaderboard(self, dataset="pinch", **params):
        return self.get("scorecards/leaderboard", dataset=dataset, **params)

    def get_row_values(self, *fields, **params):
        """Return `fields` of each leaderboard row: a tuple, or the value of a single field. `harness` is its id."""
        rows = [row | {"harness": row["harness"]["id"]} for row in self.get_leaderboard(**params)["rows"]]
        return [tuple(row[field] for field in fields) if len(fields) > 1 else row[fields[0]] for row in rows]

    def ingest_and_compare(self, baseline, candidate, **params):
        """Each side is a run payload, or a list of payloads to pool."""
        baseline_ids, candidate_ids = (
            ",".join(self.ingest(body)["id"] for body in (side if isinstance(side, list) else [side]))
            for side in (baseline, candidate)
        )
        return self.get("scorecards/diff", baseline=baseline_ids, candidate=candidate_ids, **params)

    def list_runs(self, **params):
        return self.get("scorecards", limit=200, **params)["results"]
