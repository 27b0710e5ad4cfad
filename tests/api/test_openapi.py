import json
import os

from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from tests.conftest import PROJECT_ROOT

SNAPSHOT_PATH = PROJECT_ROOT / "docs" / "openapi.json"


def test_schema_matches_snapshot(client):
    schema = client.get("/api/schema").json()
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        SNAPSHOT_PATH.write_text(json.dumps(schema, indent=2) + "\n")
    assert schema == json.loads(SNAPSHOT_PATH.read_text()), (
        "/api/schema differs from docs/openapi.json. If the change is intended, run "
        "`UPDATE_SNAPSHOTS=1 pytest tests/api/test_openapi.py` and commit the file."
    )


def test_schema_is_valid_and_generated_without_warnings(client):
    GENERATOR_STATS.reset()
    schema = client.get("/api/schema").json()
    assert not GENERATOR_STATS, "drf-spectacular reported a warning or an error; see the captured stderr"
    validate_schema(schema)
