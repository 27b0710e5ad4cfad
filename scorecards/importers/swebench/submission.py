"""A submission directory, in the layout of the SWE-bench experiments repository."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml
from msgspec import Struct, field

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from everdict.core.utils import split_version
from scorecards.importers.base import ImportItem, ImportOptions
from scorecards.importers.source import Source, read_json_file
from scorecards.importers.swebench.common import (
    DATASETS_BY_LEADERBOARD,
    METRIC,
    InstanceDetail,
    build_attempt,
    build_detailed_attempts,
    build_submission_run,
)
from scorecards.schemas.ingest import AttemptRequest, ReportedMetric

_RESULTS_FILE = Path("results", "results.json")
_DETAILS_FILE = Path("per_instance_details.json")


class SubmissionInfo(Struct):
    name: str | None = None


class SubmissionTags(Struct):
    model: str | list[str | None] | None = None

    def list_models(self) -> list[str]:
        return [self.model] if isinstance(self.model, str) else [model for model in self.model or () if model]


class SubmissionAssets(Struct):
    logs: str | None = None


class SubmissionMetadata(Struct):
    info: SubmissionInfo = field(default_factory=SubmissionInfo)
    tags: SubmissionTags = field(default_factory=SubmissionTags)
    assets: SubmissionAssets | None = None


class SubmissionResults(Struct):
    resolved: list[str]
    no_generation: list[str] = []
    no_logs: list[str] = []


class SweBenchSubmissionImporter:
    def can_read(self, source: Source) -> bool:
        has_results = source.is_dir and any((source.path / name).is_file() for name in (_RESULTS_FILE, _DETAILS_FILE))
        return has_results and _get_metadata_path(source.path).is_file()

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        directory = source.path.resolve()
        metadata = _read_metadata(_get_metadata_path(directory))
        dataset_id, _ = split_version(
            options.select_value(options.dataset, _infer_dataset_id(directory, metadata)) or ""
        )
        display_name = metadata.info.name or directory.name
        parsed = build_submission_run(
            dataset_id, directory.name, display_name, metadata.tags.list_models(), options.model_resolver
        )
        if (directory / _RESULTS_FILE).is_file():
            results = read_json_file(directory / _RESULTS_FILE, SubmissionResults, relative_to=directory)
            parsed.attempts = _build_attempts(results)
            parsed.run.unlisted = "failed"  # the file does not list unresolved cases
            parsed.fallback_summary = _build_summary(results, parsed.run.dataset.size)
        else:
            details = read_json_file(directory / _DETAILS_FILE, dict[str, InstanceDetail])
            parsed.attempts = build_detailed_attempts(details)
        yield parsed


def _get_metadata_path(directory: Path) -> Path:
    path = directory / "metadata.yaml"
    return path if path.is_file() else directory / "metadata.yml"


def _read_metadata(path: Path) -> SubmissionMetadata:
    try:
        return convert_value(yaml.safe_load(path.read_bytes()) or {}, SubmissionMetadata, path=path.name)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path.name}: not valid YAML: {' '.join(str(error).split())[:200]}") from None


def _infer_dataset_id(directory: Path, metadata: SubmissionMetadata) -> str:
    """Read the leaderboard's name from the logs URL, or else from the parent directory. Return "" if it is unknown."""
    logs_url = metadata.assets.logs if metadata.assets else None
    match = re.search(r"swe-bench-\w+/([\w-]+)/", logs_url or "")
    if match and match[1] in DATASETS_BY_LEADERBOARD:
        return DATASETS_BY_LEADERBOARD[match[1]]
    return DATASETS_BY_LEADERBOARD.get(directory.parent.name.lower(), "")


def _build_summary(results: SubmissionResults, dataset_size: int | None) -> list[ReportedMetric] | None:
    resolved_count = len(set(results.resolved))
    if dataset_size is None or resolved_count > dataset_size:
        return None
    return [ReportedMetric(METRIC, dataset_size, pass_rate=resolved_count / dataset_size)]


def _build_attempts(results: SubmissionResults) -> list[AttemptRequest]:
    """The attempts get no tags: the unlisted failures would have none, so every slice would be near 100%."""
    attempts = {case_id: build_attempt(case_id, False, "no logs") for case_id in results.no_logs}
    attempts |= {case_id: build_attempt(case_id, False, "no patch was made") for case_id in results.no_generation}
    attempts |= {case_id: build_attempt(case_id, True) for case_id in results.resolved}
    return [attempts[case_id] for case_id in sorted(attempts)]
