"""Writers of small result files, for tests of the import pipeline."""

import json

from tests.importers.harbor_jobs import build_trial, write_job
from tests.importers.inspect_logs import build_sample, write_log


def write_inspect_log(path, sample_count, status="success"):
    """Every log is a copy of the same run, which has four samples when it is finished."""
    samples = [build_sample(index) for index in range(sample_count)]
    return write_log(path, samples, status=status, spec={"dataset": {"samples": 4}})


def write_harbor_job(directory, trial_count):
    return write_job(directory, [build_trial(f"t{index}") for index in range(trial_count)])


def write_submission(directory, resolved_count):
    """A SWE-bench submission, which lists only its resolved cases."""
    (directory / "results").mkdir(parents=True)
    (directory / "metadata.yaml").write_text(f"info:\n  name: {directory.name}\n")
    results = {"resolved": [f"c{index}" for index in range(resolved_count)]}
    (directory / "results" / "results.json").write_text(json.dumps(results))
    return directory


def build_csv(scores, **columns):
    """`scores` has one digit per case, and `columns` are constant. A column set to None is omitted."""
    columns = {name: value for name, value in ({"dataset": "pinch", "harness": "codex"} | columns).items() if value}
    rows = [[f"c{index}", digit, *columns.values()] for index, digit in enumerate(scores)]
    return "".join(f"{','.join(row)}\n" for row in [["case", "passed", *columns], *rows])
