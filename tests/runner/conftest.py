import json

import pytest

from tests.importers.helpers import to_json_lines, write_file


@pytest.fixture
def run_cases(everdict, workspace, tmp_path):
    """Return a function that calls `everdict run --json` in this process. Its result has the JSON as `report`."""

    def run_command(cases, command, *options, harness="agent@1"):
        path = write_file(tmp_path / "cases.jsonl", to_json_lines(cases))
        result = everdict("run", path, "--dataset", "d@1", "--harness", harness, "--json", *options, "--", *command)
        result.report = json.loads(result.stdout) if result.stdout else None
        return result

    return run_command


@pytest.fixture
def get_attempts(api):
    """Return a function that gets the first attempt of each case, with its trace."""

    def get_attempts_by_case(result):
        assert result.report, result.stderr
        path = f"scorecards/{result.report['scorecardId']}"
        case_ids = [attempt["caseId"] for attempt in api.get(f"{path}/results", limit=200)["results"]]
        return {case_id: api.get(f"{path}/attempt", caseId=case_id) for case_id in case_ids}

    return get_attempts_by_case
