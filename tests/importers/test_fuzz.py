"""A corrupted file is either imported or rejected with a one-line error. It never raises."""

import json
import random
import shutil
import zipfile
from pathlib import Path

import pytest
from django.db import transaction

from tests.importers.valid_inputs import INPUT_WRITERS

ROUND_COUNT = 600
EDGE_CASE_VALUES = [
    None, True, False, 0, -1, 0.5, 2**63, 10**400, 1e308, float("inf"), float("nan"), "", " ", "x" * 300, "\0",
    "\ud800", "1e999", "NaN", "latest", "@", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "[",
    "..", "/", "attachment://x", "2026-01-01", 1e-320, 2**31, ["x"], {"\ud800": 1}, "inf", "²",
    "[[1]]", '{"a":1}', f"{1:016x}", f"{2:016x}", [], [None], [[]], [{}], {}, {"": {}}, {"stringValue": {}},
    {"intValue": "9" * 5000}, {"arrayValue": None}, {"kvlistValue": {"values": [1]}}, json.loads("[" * 600 + "]" * 600),
]  # fmt: skip
EDGE_CASE_CELLS = [
    "", '"', ",", ";", "\t", "\n", "\r", "\0", "-", ".", "1.", ",5", "1,234", "1.234", "1,2,3", "1.2.3", "1 2", "' 1",
    "9" * 400, "1e999", "-1e99", "²", "٣", "5%", "$-1", "-$1", "1:02:03", "99/99/9999", "0001-01-01T00:00+23:59",
    "9999-12-31", "9999999999999", "Total", "error", "yes", "case", "metric", "value", "trial", "rating", "model",
    "blame", "tokens", "dataset_size", "temperature", "nan", "inf", "x" * 300, "latest", "@", "score (%)", "()", "%",
]  # fmt: skip


def iterate_entries(value, depth=0):
    """Yield (container, key) for each value nested in `value`."""
    if depth >= 20 or not isinstance(value, dict | list):
        return
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        yield from iterate_entries(value[key], depth + 1)


def mutate_json(data, rng):
    documents = [json.loads(line) for line in data.splitlines()]
    for _ in range(rng.choice([1, 1, 2, 3])):
        container, key = rng.choice(list(iterate_entries(documents)))
        if isinstance(container, dict) and rng.random() < 0.25:
            value = container.pop(key)
            if rng.random() < 0.4:
                container[rng.choice(["", "\ud800", "\0", "x" * 300])] = value
        else:
            container[key] = json.loads(json.dumps(rng.choice(EDGE_CASE_VALUES)))
    return "\n".join(map(json.dumps, documents)).encode()


def mutate_csv(text, rng):
    delimiter = max(",;\t", key=text.count)
    rows = [line.split(delimiter) for line in text.splitlines()]
    for _ in range(rng.randint(1, 3)):
        row, cell = rng.choice(rows), rng.choice(EDGE_CASE_CELLS)
        row[rng.randrange(len(row))] = f'"{cell}"' if rng.random() < 0.5 else cell
    return "\n".join(map(delimiter.join, rows))


def mutate_file(path, rng):
    data, roll = bytearray(path.read_bytes()), rng.random()
    if roll < 0.07:
        path.write_bytes(data[: rng.randrange(len(data))])
    elif roll < (0.6 if path.suffix == ".eval" else 0.14):
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
    elif path.suffix == ".eval":
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        target_name = rng.choice(sorted(members))
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, mutate_json(content, rng) if name == target_name else content)
    elif path.suffix == ".csv":
        path.write_text(mutate_csv(data.decode(), rng))
    else:
        path.write_bytes(mutate_json(data, rng))


@pytest.mark.long
@pytest.mark.parametrize("input_name", INPUT_WRITERS)
def test_corrupted_files_are_imported_or_rejected(input_name, tmp_path, everdict):
    directory, exit_codes = tmp_path / "results", set()
    options = [] if input_name == "export.jsonl" else ["--dataset", "d", "--harness", "h"]
    INPUT_WRITERS[input_name](directory)
    assert everdict("ingest", directory, "--dry-run", *options).exit_code == 0
    for seed in range(ROUND_COUNT):
        shutil.rmtree(directory)
        INPUT_WRITERS[input_name](directory)
        rng = random.Random(seed)
        path = rng.choice(sorted(filter(Path.is_file, directory.rglob("*"))))
        mutate_file(path, rng)
        try:
            with transaction.atomic():
                result = everdict("ingest", rng.choice([directory, path]), *options)
                transaction.set_rollback(True)
        except Exception as error:
            error.add_note(f"seed {seed}, {path.relative_to(directory)}")
            raise
        assert result.exit_code == 0 or result.stderr.splitlines()[-1].count(" refused") == 1, (seed, result)
        exit_codes.add(result.exit_code)
    assert exit_codes == {0, 1}
