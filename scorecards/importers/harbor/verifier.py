"""Reads what a Harbor trial's verifier wrote, to show why the trial failed."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from everdict.core.errors import Problem
from everdict.core.serialization import decode_json

_OUTPUT_FILES = ("test-stdout.txt", "test-stderr.txt")
_MAX_READ_BYTES = 64 * 1024
_MAX_OUTPUT_LENGTH = 4000
_MAX_TEST_LENGTH = 300
_MAX_LISTED_TESTS = 20


class CtrfTest(Struct):
    name: str
    status: str
    message: str | None = None


class CtrfResults(Struct):
    tests: list[CtrfTest]


class CtrfReport(Struct):
    """A report in the Common Test Report Format, which Harbor's task template writes."""

    results: CtrfResults


def read_verifier_output(directory: Path, redact: Callable[[str], str]) -> str:
    """Return the failed tests and the end of the output. `directory` is that of a trial, or of one of its steps.

    Text is redacted before it is truncated, so that no part of a secret remains.
    """
    sections = list(_describe_failed_tests(directory, redact))
    for name in _OUTPUT_FILES:
        if text := redact(_read_file(directory, name, _MAX_READ_BYTES).decode(errors="replace")).strip():
            ellipsis = "…" if len(text) > _MAX_OUTPUT_LENGTH else ""
            sections.append(f"{name}:\n{ellipsis}{text[-_MAX_OUTPUT_LENGTH:]}")
    return "\n\n".join(sections)


def _describe_failed_tests(directory: Path, redact: Callable[[str], str]) -> Iterator[str]:
    try:
        tests = decode_json(_read_file(directory, "ctrf.json") or b"{}", CtrfReport).results.tests
    except Problem:  # the report is optional, and a killed verifier leaves it truncated
        return
    if failed_tests := [test for test in tests if test.status == "failed"]:
        lines = (": ".join(filter(None, (test.name, test.message))) for test in failed_tests[:_MAX_LISTED_TESTS])
        listed = "\n".join(" ".join(redact(line).split())[:_MAX_TEST_LENGTH] for line in lines)
        yield f"{len(failed_tests)} of {len(tests)} tests failed:\n{listed}"


def _read_file(directory: Path, name: str, max_bytes: int | None = None) -> bytes:
    """Return the last `max_bytes` of a verifier's file, or nothing if it is missing or unreadable."""
    path = directory / "verifier" / name
    try:
        # The container writes this directory, so a symbolic link in it could name any file of the host.
        if not path.is_file() or not path.resolve().is_relative_to(directory.resolve()):
            return b""
        with path.open("rb") as file:
            if max_bytes and path.stat().st_size > max_bytes:
                file.seek(-max_bytes, os.SEEK_END)
            return file.read()
    except OSError:
        return b""
