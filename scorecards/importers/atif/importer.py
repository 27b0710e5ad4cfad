"""ATIF trajectories without their trial results. They have traces and usage, but no scores and no dataset."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest, make_aware, to_text
from scorecards.domain.validation import encode_trace
from scorecards.importers.atif.trajectory import (
    CACHED_TOKENS_WARNING,
    TRAJECTORY_FILES,
    MergedTrajectory,
    build_missing_files_warning,
    find_trajectory_file,
)
from scorecards.importers.atif.version_2 import is_version_2
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.controls import compute_fingerprint, find_version
from scorecards.importers.source import Source, read_prefix
from scorecards.importers.values import compute_duration
from scorecards.schemas.ingest import AttemptRequest, DatasetSpec, HarnessSpec, RunRequest

_SCHEMA_VERSION_KEY = re.compile(rb'"schema_version"\s*:\s*"ATIF-')
_CONTINUATION_INFIX = re.compile(r"\.(cont-\d+|summarization-[\w-]+)(?=\.json$)")
_VERSION_2_SUFFIX = re.compile(r"\.atif(-e)?\.jsonl(\.gz)?$")
_IGNORED_SUFFIXES = {".md", ".txt", ".log", ".png", ".jpg", ".cast", ".pane"}


@dataclass
class TrajectorySummary:
    """What the first pass keeps of a trajectory. The second pass reads the steps again, one trajectory at a time."""

    path: Path
    merged_paths: set[Path]
    run: RunRequest
    fingerprint: str
    started_at: datetime | None
    cached_token_excess: float
    missing_files: list[str]


class AtifImporter:
    def can_read(self, source: Source) -> bool:
        if source.is_dir:
            return bool(_list_trajectory_files(source.path))
        if is_version_2(source):
            return True
        has_version = source.is_json and bool(_SCHEMA_VERSION_KEY.search(source.head))
        return has_version and source.has_keys("schema_version", "steps")

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        path = source.path.absolute()
        base_directory = path if source.is_dir else path.parent
        trajectory_paths = (
            _list_trajectory_files(path) if source.is_dir else [_get_first_segment_path(_get_preferred_path(path))]
        )
        summaries = []
        for trajectory_path in trajectory_paths:
            try:
                trajectory = MergedTrajectory.from_file(trajectory_path, base_directory)
            except InvalidInputError as error:
                yield error
                continue
            summaries.append(_summarize_trajectory(trajectory_path, trajectory))
        for run_key, run_summaries in _group_by_run(summaries).items():
            yield _build_parsed_run(run_key, run_summaries, base_directory)


def _list_trajectory_files(directory: Path) -> list[Path]:
    """Return an empty list if `directory` contains anything else, because other importers would never see it."""
    paths = set()
    for child in directory.iterdir():
        if child.name.startswith(".") or child.suffix in _IGNORED_SUFFIXES:
            continue
        path = find_trajectory_file(child) if child.is_dir() else child
        if path is None or (child / "result.json").exists() or not path.is_file():
            return []
        is_version_1 = path.suffix == ".json" and _is_trajectory_file(path)
        if not (is_version_1 or (_VERSION_2_SUFFIX.search(path.name) and is_version_2(Source(path)))):
            return []
        paths.add(_get_preferred_path(path))
    return sorted(paths)


def _get_preferred_path(path: Path) -> Path:
    """Harbor can write one trajectory as ATIF 1, as ATIF 2 and as an event stream. Return the first that exists."""
    stem = _VERSION_2_SUFFIX.sub("", path.name)
    candidates = (path.with_name(stem + suffix) for suffix in (".json", ".atif.jsonl") if stem != path.name)
    return next(filter(_is_trajectory_file, candidates), path)


def _is_trajectory_file(path: Path) -> bool:
    return path.is_file() and bool(_SCHEMA_VERSION_KEY.search(read_prefix(path)))


def _get_first_segment_path(path: Path) -> Path:
    """Return the trajectory that `path` continues if it exists, otherwise `path`."""
    first_segment = path.with_name(_CONTINUATION_INFIX.sub("", path.name))
    return first_segment if first_segment.is_file() else path


def _summarize_trajectory(path: Path, trajectory: MergedTrajectory) -> TrajectorySummary:
    agent, session_id = trajectory.segments[0].agent, trajectory.segments[0].session_id
    started_at = min(map(make_aware, trajectory.list_timestamps()), default=None)
    efforts = (turn.step.reasoning_effort for turn in trajectory.turns if not turn.subagent_name)
    variant = next((to_text(effort) for effort in efforts if effort is not None), None)
    harness = HarnessSpec(agent.name, find_version(agent.version), agent.model_name, variant)
    identity = [_get_case_id(path), session_id, started_at] if session_id else Source(path).digest
    return TrajectorySummary(
        path=path,
        merged_paths=trajectory.paths,
        run=RunRequest(DatasetSpec(""), harness),
        fingerprint=compute_fingerprint(identity),
        started_at=started_at,
        cached_token_excess=trajectory.compute_totals().cached_token_excess,
        missing_files=trajectory.missing_files,
    )


def _group_by_run(summaries: list[TrajectorySummary]) -> dict[bytes, list[TrajectorySummary]]:
    """Group by the encoded run header, and omit the files that are merged into another trajectory."""
    summaries_by_run: dict[bytes, list[TrajectorySummary]] = {}
    used_paths: set[Path] = set()
    # A trajectory merges more files than its continuations and subagents do, so it sorts before them.
    for summary in sorted(summaries, key=lambda item: (-len(item.merged_paths), len(item.path.name), item.path)):
        if summary.path not in used_paths:
            used_paths |= summary.merged_paths
            summaries_by_run.setdefault(encode_json(summary.run), []).append(summary)
    return summaries_by_run


def _build_parsed_run(run_key: bytes, summaries: list[TrajectorySummary], base_directory: Path) -> ParsedRun:
    run = summaries[0].run
    run.created_at = min((summary.started_at for summary in summaries if summary.started_at), default=None)
    run.source_id = f"atif:{compute_digest(run_key, *(summary.fingerprint.encode() for summary in summaries))}"
    input_excludes_cached = sum(summary.cached_token_excess for summary in summaries) > 0
    warnings = [Diagnostic("trajectories contain no rewards; import the job's directory to get scores")]
    if input_excludes_cached:
        warnings.append(CACHED_TOKENS_WARNING)
    if missing_files := [name for summary in summaries for name in summary.missing_files]:
        warnings.append(build_missing_files_warning(missing_files))
    attempts = (read_attempt(summary.path, base_directory, input_excludes_cached) for summary in summaries)
    return ParsedRun(run, attempts, warnings)


def _get_case_id(path: Path) -> str:
    """Return the task name if `path` is in a trial directory (`<task>__<suffix>`), otherwise the file's stem."""
    if path.name not in TRAJECTORY_FILES:
        return _VERSION_2_SUFFIX.sub("", path.name).removesuffix(".json").removesuffix(".trajectory") or path.name
    trial_directory = next((parent for parent in path.parents[:4] if find_trajectory_file(parent) == path), path.parent)
    return trial_directory.name.rpartition("__")[0] or trial_directory.name or path.stem


def read_attempt(path: Path, base_directory: Path, input_excludes_cached: bool = False) -> AttemptRequest:
    trajectory = MergedTrajectory.from_file(path, base_directory)
    input_excludes_cached = input_excludes_cached or trajectory.has_input_excluding_cached()
    usage = trajectory.compute_totals().to_usage(input_excludes_cached)
    timestamps = [make_aware(timestamp) for timestamp in trajectory.list_timestamps()]
    if len(timestamps) > 1:
        usage.seconds = compute_duration(min(timestamps), max(timestamps))
    events = list(trajectory.build_events(input_excludes_cached))
    return AttemptRequest(_get_case_id(path), usage=usage, trace=encode_trace(events))
