"""Reads each log as one attempt. The logs have traces and usage, but no scores and no dataset."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from everdict.core.errors import InvalidInputError, Problem, prefix_errors
from everdict.core.serialization import encode_json, parse_json
from everdict.core.utils import compute_digest, make_aware
from scorecards.importers.agent_logs.claude_code import ClaudeCodeLog
from scorecards.importers.agent_logs.codex import CodexExecLog, CodexRolloutLog
from scorecards.importers.agent_logs.log import AgentLog
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.source import Source
from scorecards.schemas.ingest import DatasetSpec, HarnessSpec, RunRequest

_LOG_CLASSES: tuple[type[AgentLog], ...] = (CodexExecLog, CodexRolloutLog, ClaudeCodeLog)
_MAX_DETECTION_RECORDS = 20
_LOG_SUFFIXES = {".json", ".jsonl", ".ndjson", ".gz"}
_RESULT_SUFFIXES = {".eval", ".csv", ".tsv", ".zip"}


class LogSummary(NamedTuple):
    """What the first pass keeps of a log, so that memory holds one trace at a time."""

    path: Path
    identity: list[str]
    started_at: datetime | None


def _iterate_records(lines: Iterable[bytes]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Skip other lines: standard error is often in the same file, and a killed process leaves half a line."""
    for line_number, line in enumerate(lines, 1):
        if line.startswith(b"{"):
            with suppress(Problem):
                yield line_number, parse_json(line)


def _detect_log_class(records: Iterable[tuple[int, dict[str, Any]]]) -> type[AgentLog] | None:
    for _, record in islice(records, _MAX_DETECTION_RECORDS):
        for log_class in _LOG_CLASSES:
            if log_class.matches_record(record):
                return log_class
    return None


def parse_agent_log(data: bytes) -> AgentLog | None:
    """Return None if `data` is not a log of Codex CLI or Claude Code."""
    lines = data.splitlines()
    log_class = _detect_log_class(_iterate_records(lines))
    if log_class is None:
        return None
    log = log_class()
    for line_number, record in _iterate_records(lines):
        with prefix_errors(f"line {line_number}"):
            log.add_record(record)
    return log


class AgentLogImporter:
    def can_read(self, source: Source) -> bool:
        return bool(_list_log_files(source.path)) if source.is_dir else _is_log(source)

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        summaries_by_harness: defaultdict[tuple[str, str | None, str | None], list[LogSummary]] = defaultdict(list)
        for path in _list_log_files(source.path) if source.is_dir else [source.path]:
            try:
                log = _read_log(path)
            except InvalidInputError as error:
                yield error
                continue
            summary = LogSummary(path, [_get_case_id(path), *log.session_ids], log.started_at)
            summaries_by_harness[log.harness_id, log.harness_version, log.declared_model].append(summary)
        for harness, summaries in summaries_by_harness.items():
            run = RunRequest(
                DatasetSpec(""),
                HarnessSpec(*harness),
                created_at=min((make_aware(item.started_at) for item in summaries if item.started_at), default=None),
                source_id=f"{harness[0]}:{compute_digest(encode_json([item.identity for item in summaries]))}",
            )
            attempts = (_read_log(item.path).build_attempt(_get_case_id(item.path)) for item in summaries)
            yield ParsedRun(run, attempts, [Diagnostic("agent logs contain no scores; `everdict run` records both")])


def _is_log(source: Source) -> bool:
    if b'"type"' not in source.head:
        return False
    if _detect_log_class(_iterate_records(source.head.splitlines())):
        return True
    # The record that identifies the format can be longer than `head`, or follow a long prompt.
    if b'"sessionId"' in source.head or b'"session_meta"' in source.head:
        with source.open() as file:
            return _detect_log_class(_iterate_records(file)) is not None
    return False


def _list_log_files(directory: Path) -> list[Path]:
    """Return an empty list if `directory` can contain other results, because other importers would never see them."""
    paths = []
    for child in directory.iterdir():
        if child.name.startswith("."):
            continue
        if child.is_dir() or child.suffix in _RESULT_SUFFIXES:
            return []
        if child.suffix in _LOG_SUFFIXES:
            try:
                is_log = child.is_file() and _is_log(Source(child))
            except Problem, OSError, EOFError, zlib.error:  # the search reports it for that file alone
                is_log = False
            if not is_log:
                return []
            paths.append(child)
    return sorted(paths)


def _read_log(path: Path) -> AgentLog:
    with prefix_errors(path.name):
        log = parse_agent_log(Source(path).data)
        if log is None:
            raise InvalidInputError("is not a log of Codex CLI or Claude Code")
    return log


def _get_case_id(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem or path.name
