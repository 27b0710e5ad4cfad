"""A per_instance_details.json file without its submission's metadata."""

from collections.abc import Iterator

from everdict.core.serialization import convert_value
from scorecards.importers.base import ImportItem, ImportOptions, ParsedRun
from scorecards.importers.source import Source
from scorecards.importers.swebench.common import (
    DATASETS_BY_LEADERBOARD,
    METRIC,
    MINI_DIRECTORY_NAME,
    MINI_SWE_AGENT,
    InstanceDetail,
    build_detailed_attempts,
    find_dataset_size,
    parse_directory_date,
)
from scorecards.schemas.ingest import DatasetSpec, HarnessSpec, RunRequest

_DETAIL_KEYS = frozenset(InstanceDetail.__struct_fields__)


class SweBenchDetailsImporter:
    def can_read(self, source: Source) -> bool:
        details = source.json.values() if isinstance(source.json, dict) else ()
        return bool(details) and all(
            isinstance(detail, dict) and {"resolved", "api_calls"} <= detail.keys() <= _DETAIL_KEYS
            for detail in details
        )

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        directory = source.path.resolve().parent
        dataset_id = DATASETS_BY_LEADERBOARD.get(directory.parent.name.lower(), "")
        match = MINI_DIRECTORY_NAME.match(directory.name)
        run = RunRequest(
            DatasetSpec(dataset_id, size=find_dataset_size(options, dataset_id)),
            HarnessSpec(MINI_SWE_AGENT, match["version"], match["model"]) if match else HarnessSpec(""),
            created_at=parse_directory_date(directory.name),
            headline=METRIC,
            # Not the submission's source id: this copy has no metadata, so it must not replace the submission.
            source_id=f"swebench-details:{source.digest}",
        )
        attempts = build_detailed_attempts(convert_value(source.json, dict[str, InstanceDetail]))
        yield ParsedRun(run, attempts, is_content_addressed=True)
