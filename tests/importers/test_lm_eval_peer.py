import json
import os
import subprocess

import pytest

from tests.conftest import require_dependency
from tests.importers.helpers import parse_run, to_json_lines, write_file

pytestmark = pytest.mark.peers

MOCK_REPLY = "lol"  # what lm-eval's `dummy` model always generates
TASK_CONFIGS = {
    "generation": {
        "output_type": "generate_until",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "chrf"}, {"metric": "exact_match"}],
    },
    "choice": {
        "output_type": "multiple_choice",
        "doc_to_choice": ["no", "yes"],
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}, {"metric": "brier_score"}],
    },
}


def run_lm_eval(directory, task_config, *options):
    """Return the recorded value of each metric. The output is in `directory / "out"`."""
    python = os.environ.get("PEERS_PYTHON")
    require_dependency(python, "PEERS_PYTHON does not name an interpreter that has lm-eval")
    documents = [
        {"question": f"{index}?", "answer": MOCK_REPLY if index < 4 else "no", "label": index % 2, "level": index // 3}
        for index in range(6)
    ]
    data_path = write_file(directory / "documents.jsonl", to_json_lines(documents))
    dataset = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(data_path)}}, "test_split": "test"}
    write_file(directory / "tasks/quiz.yaml", {"task": "quiz", "doc_to_text": "question"} | dataset | task_config)
    command = [python, "-m", "lm_eval", "run", "--model", "dummy", "--tasks", directory / "tasks/quiz.yaml"]
    command += ["--log_samples", "--output_path", directory / "out", "--seed", "0,1,None,1", *options]
    environment = {"HF_HOME": str(directory / "cache"), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run(command, check=True, cwd=directory, env=os.environ | environment, timeout=120)
    (results_path,) = directory.glob("out/*/results_*.json")
    recorded = json.loads(results_path.read_bytes())["results"]["quiz"]
    return {key.removesuffix(",none"): value for key, value in recorded.items() if "," in key and "stderr" not in key}


@pytest.mark.parametrize(("kind", "headline"), [("generation", "exact_match"), ("choice", "acc")])
def test_every_metric_equals_the_value_of_real_lm_eval(kind, headline, tmp_path):
    recorded = run_lm_eval(tmp_path, TASK_CONFIGS[kind])
    parsed = parse_run(tmp_path / "out")
    assert len(recorded) == len(TASK_CONFIGS[kind]["metric_list"])
    assert {metric: parsed.get_summary(metric).mean for metric in recorded} == pytest.approx(recorded)
    assert (parsed.scored.headline, parsed.scored.attempts, parsed.warnings) == (headline, 6, [])
    assert [attempt.tags for attempt in parsed.attempts] == [{"level": "0"}] * 3 + [{"level": "1"}] * 3
    assert len({attempt.input_digest for attempt in parsed.attempts}) == 6


def test_predict_only_output_of_real_lm_eval_has_no_score(tmp_path):
    assert run_lm_eval(tmp_path, TASK_CONFIGS["generation"], "--predict_only") == {"bypass": 999}
    parsed = parse_run(tmp_path / "out")
    assert (parsed.scored.headline_summary, parsed.get_trace()[-1]["text"]) == (None, MOCK_REPLY)
