"""Builders of small lm-evaluation-harness outputs."""

from tests.importers.helpers import to_json_lines, write_file

RESULTS_FILE = "results_2026-02-01T10-00-00.123456.json"
SAMPLES_FILE = "samples_sums_2026-02-01T10-00-00.123456.jsonl"


def build_record(index, filter_name="none", **metrics):
    record = {"doc_id": index, "doc": {}, "target": "4", "arguments": {"gen_args_0": {"arg_0": "2 + 2?", "arg_1": {}}}}
    record |= {"resps": [["4"]], "filtered_resps": ["4"]}
    return record | ({"filter": filter_name} if filter_name else {}) | metrics


def write_output(directory, aggregates, records=None, *, task_config=None, **fields):
    """Write the results of the task "sums", which has 4 documents, and its samples if `records` is given."""
    results = {
        "results": {"sums": {"alias": "sums"} | aggregates},
        "configs": {"sums": {"doc_to_text": "{{question}}"} | (task_config or {})},
        "versions": {"sums": 1.0},
        "n-shot": {"sums": 0},
        "n-samples": {"sums": {"original": 4, "effective": 4}},
        "config": {"model": "hf", "model_args": "pretrained=acme/m-1"},
        "date": 1769940000.5,
        "model_name": "acme/m-1",
    }
    if records:
        write_file(directory / SAMPLES_FILE, to_json_lines(records))
    return write_file(directory / RESULTS_FILE, results | fields)
