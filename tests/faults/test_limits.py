"""Each limit at its default value, under a memory cap that loading the rejected input would exceed."""

import gzip
import json
import sys
import zipfile

import psutil
import pytest

from tests.support.factories import build_attempt, build_run_payload

pytestmark = [pytest.mark.long, pytest.mark.skipif(sys.platform != "linux", reason="prlimit requires Linux")]

MAX_MEMORY_BYTES = 500 * 2**20
GZIP_HEADERS = {"Content-Encoding": "gzip"}


def build_body_with_attempts(attempts_json):
    return json.dumps(build_run_payload(traces="?")).encode().replace(b'"?"', attempts_json)


def iterate_oversized_requests():
    """Yield the name of a limit, and the body and headers of a request that exceeds it."""
    yield "BODY_BYTES", b" " * (64 * 2**20 + 1), {}
    yield "BODY_BYTES", (b" " * 2**20 for _ in range(200)), {}  # chunked
    yield "BODY_BYTES", gzip.compress(b" " * 2**26) * 100, GZIP_HEADERS
    for attempt_count in (200_001, 5_000_001):
        yield "ATTEMPTS", build_body_with_attempts(b"[%s]" % b",".join([b'{"caseId":1}'] * attempt_count)), {}
    attempts = [build_attempt(index, metric=f"m{index}") for index in range(100_000)]
    yield "METRICS", json.dumps(build_run_payload(traces=attempts)), {}
    nested_trace = b"[" * 30_000_000 + b"]" * 30_000_000
    yield "JSON_DEPTH", build_body_with_attempts(b'[{"caseId":1,"trace":%s}]' % nested_trace), {}
    yield "NAME_LENGTH", json.dumps(build_run_payload(harness="x" * 50_000_000)), {}


def test_oversized_request_is_rejected_with_limit_name(site):
    key = site.create_key()
    site.env["MALLOC_ARENA_MAX"] = "1"
    with site.run_server() as server, server.create_client(key) as http:
        http.post("scorecards/ingest", json=build_run_payload()).raise_for_status()
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + MAX_MEMORY_BYTES,) * 2)
        for limit_name, body, headers in iterate_oversized_requests():
            response = http.post("scorecards/ingest", content=body, headers=headers)
            assert response.status_code in (400, 413), limit_name
            assert f"EVERDICT_MAX_{limit_name}" in response.json()["message"]
        assert len(http.get("scorecards").json()["results"]) == 1


def write_oversized_member(archive):
    with archive.open("large.json", "w", force_zip64=True) as member:
        for _ in range(33):
            member.write(bytes(2**26))


def write_too_many_members(archive):
    for index in range(200_001):
        archive.writestr(f"{index}.json", b"")


@pytest.mark.parametrize(
    ("write_members", "limit_name"),
    [(write_oversized_member, "ARCHIVE_BYTES"), (write_too_many_members, "ARCHIVE_FILES")],
)
def test_oversized_zip_is_rejected_before_extraction(site, tmp_path, write_members, limit_name):
    with zipfile.ZipFile(tmp_path / "oversized.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        write_members(archive)
    site.program = ["prlimit", f"--data={MAX_MEMORY_BYTES}", f"--fsize={2**24}", *site.program]
    assert f"EVERDICT_MAX_{limit_name}" in site.run_command("ingest", "oversized.zip", exit_code=1)


@pytest.mark.parametrize("prefix", [b"[", b"case,pass\n"], ids=["json", "csv"])
def test_oversized_gzip_file_is_rejected_without_being_loaded(site, tmp_path, prefix):
    (tmp_path / "oversized.gz").write_bytes(gzip.compress(prefix) + gzip.compress(b" " * 2**26) * 100)
    site.program = ["prlimit", f"--data={MAX_MEMORY_BYTES}", *site.program]
    assert "EVERDICT_MAX_ARCHIVE_BYTES" in site.run_command("ingest", "oversized.gz", exit_code=1)
