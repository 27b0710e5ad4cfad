import json

import pytest

from tests.support.factories import build_run_payload


@pytest.fixture(autouse=True)
def runs(api):
    api.ingest(build_run_payload("1" * 13 + "000", "escape\x1b[2J", model="m", usage={"usd": 0.25}))
    api.ingest(build_run_payload(harness="gg"))


def test_table_lists_rows_without_control_characters(everdict):
    output = everdict("leaderboard", "pinch").stdout
    assert " ".join(output.splitlines()[2].split()) == "1 escape [2J m 81.2% 57.0% to 93.4% 16 1 $0.2500"
    assert "Excluded: 1 multi-model run (--systems include)" in output


def test_json_output_matches_rest(api, everdict):
    options = ["--json", "--ranges", "--dataset-version", "all", "--model", "m", "--model", "x"]
    output = everdict("leaderboard", "pinch", *options).stdout
    assert json.loads(output) == api.get_leaderboard(ranges="true", datasetVersion="all", model=["m", "x"])
