"""Commands that run `true` for each of a number of cases: with `everdict run`, with xargs and with Inspect AI."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import Site

CASE_COUNT = 2000
JOB_COUNT = 2


def run_everdict(site: Site, case_count: int = CASE_COUNT) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as cases_file:
        cases_file.writelines(f'{{"id": {index}}}\n' for index in range(case_count))
        cases_file.flush()
        options = ["--dataset", f"true@{case_count}", "--harness", "true", "--jobs", JOB_COUNT]
        site.run_command("run", cases_file.name, *options, "--", "true")


def run_xargs() -> None:
    subprocess.run(["xargs", "-P", str(JOB_COUNT), "-n", "1", "true"], input=b"x\n" * CASE_COUNT, check=True)


def run_inspect() -> None:
    script = Path(__file__).with_name("inspect_commands.py")
    with tempfile.TemporaryDirectory() as directory:
        command = [os.environ["PEERS_PYTHON"], "-P", str(script), str(CASE_COUNT), str(JOB_COUNT)]
        subprocess.run(command, cwd=directory, env={"PATH": os.environ["PATH"], "HOME": directory}, check=True)
