import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload

pytestmark = pytest.mark.long

CHECKS = ["not_a_server_error", "status_code_conformance", "content_type_conformance", "response_schema_conformance"]
# Most requests use existing ids. Otherwise nearly every response would be empty or a 404.
SCHEMATHESIS_CONFIG = """
[dictionaries.datasets]
values = ["pinch"]

[dictionaries.runs]
values = ["RUN_ID"]

[parameters]
"query.caseId" = "a"
"query.dataset" = { dictionary = "datasets", probability = 0.7 }
"query.baseline" = { dictionary = "runs", probability = 0.7 }
"query.candidate" = { dictionary = "runs", probability = 0.7 }
"""


def test_generated_requests_get_responses_that_conform_to_schema(site, tmp_path):
    key = site.create_key()
    with site.run_server() as server, server.create_client(key) as http:
        attempts = [build_attempt("a", passed, trace=[build_llm_call("m", usd=1)]) for passed in (True, False)]
        run_id = http.post("scorecards/ingest", json=build_run_payload(traces=attempts)).json()["id"]
        (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG.replace("RUN_ID", run_id))
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/api/schema",
            f"--checks={','.join(CHECKS)}",
            f"--header=Authorization: Bearer {key}",
            "--seed=1",
            "--max-examples=60",
            "--suppress-health-check=all",
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1500)
    assert result.returncode == 0, result.stdout + server.log_path.read_text()[-4000:]
