"""Runs a script with the interpreter that has the other tools installed."""

import os
import subprocess
from pathlib import Path

from tests.conftest import require_dependency

_OFFLINE_ENVIRONMENT = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MSWEA_SILENT_STARTUP": "1",
    "DO_NOT_TRACK": "1",
}


def run_peer_script(script_name, working_directory):
    """Return the standard output of a script in this directory. It inherits no credentials."""
    python = os.environ.get("PEERS_PYTHON")
    require_dependency(python, f"PEERS_PYTHON does not name an interpreter for {script_name}")
    environment = _OFFLINE_ENVIRONMENT | {"PATH": os.environ["PATH"], "HOME": str(working_directory)}
    command = [python, "-P", Path(__file__).with_name(script_name)]
    result = subprocess.run(
        command, check=False, cwd=working_directory, env=environment, timeout=300, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
