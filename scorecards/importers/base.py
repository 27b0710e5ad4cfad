"""The interface between the import pipeline and each format, and the constructors of trace events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec import UNSET, UnsetType

from everdict.core.errors import Problem
from everdict.core.serialization import encode_json
from scorecards.domain.model_ids import ModelResolver
from scorecards.importers.source import Source
from scorecards.schemas.datasets import DatasetSettings
from scorecards.schemas.export import RecordBatch
from scorecards.schemas.ingest import AttemptRequest, ReportedMetric, RunRequest, Usage

# Increase it when an importer reads a source differently, so that the new reading can replace a stored run.
IMPORTER_VERSION = 1


@dataclass(frozen=True)
class ImportOptions:
    """Values that the user supplies. The pipeline applies them to every run, so few importers read them."""

    dataset: str | None = None  # id[@version]
    harness: str | None = None  # id[@version]
    model: str | None = None
    variant: str | None = None
    cases: list[str] | None = None
    override: bool = True  # otherwise the values above only fill gaps in a file
    replace: bool = False
    keep_both: bool = False
    headline: str | None = None  # an importer that would have to ask for the headline uses this instead
    directions: Mapping[str, bool] = field(default_factory=dict)  # by metric, whether lower is better
    columns: Sequence[tuple[str, str]] = ()  # for a table: (role, column title)
    metadata: Mapping[str, str] = field(default_factory=dict)
    note: str | None = None
    hidden: bool | None = None
    model_resolver: ModelResolver = field(default_factory=ModelResolver)
    by_path: Mapping[str, ImportOptions] = field(default_factory=dict)  # these apply to one source instead

    def get_for_path(self, path: str) -> ImportOptions:
        return self.by_path.get(path, self)

    def select_value(self, option_value: str | None, file_value: str | None) -> str | None:
        """Return the value that applies, given one of these options and what the file says."""
        return (option_value or file_value) if self.override else (file_value or option_value)


@dataclass(frozen=True)
class Diagnostic:
    """A warning or an error message for the user.

    `options` names the `ImportOptions` fields that resolve it. Each interface shows them in its own terms, as command
    options or form fields, so `message` must not name them. An error passes them as `options=[...]` in its data.
    """

    message: str
    options: tuple[str, ...] = ()


@dataclass
class ParsedRun:
    """One run read from a source. A dataset or harness id that the source lacks is left empty."""

    run: RunRequest  # without `attempts`
    # Consumed once, before the importer resumes, so a generator keeps memory use constant.
    attempts: Iterable[AttemptRequest] = ()
    # Read after `attempts` is consumed, so the generator may append to it.
    warnings: list[Diagnostic] = field(default_factory=list)
    # The means that the source tool recorded, by metric. A difference from ours is reported with `mismatch_cause`.
    recorded_means: dict[str, float] = field(default_factory=dict)
    mismatch_cause: str = "the file's total does not match its cases"
    # `source_id` is only a content hash, which a run of another harness or dataset could share.
    is_content_addressed: bool = False
    # For a run that needs its own row: the variant to use if another run already has that row.
    fallback_variant: str | None = None
    # For a run that lists only some cases: the totals to store instead if its dataset has no roster.
    fallback_summary: list[ReportedMetric] | None = None
    # For a content-addressed run, both identify it after its file is corrected: the name that the file gives it, and
    # the file's resolved path, or its name in an upload or archive. The registry sets `location`.
    name: str | None = None
    location: str | None = None
    # The metrics for which the format defines that higher is better. For the others, a missing direction is inferred
    # from the name. Like `warnings`, a generator may add to it, before it yields an attempt with that metric.
    higher_is_better_metrics: set[str] = field(default_factory=set)
    # For a table: the role of each column, by title, to show what was understood.
    column_roles: dict[str, str] = field(default_factory=dict)
    # The `source_id` that an earlier importer gave this run, if it differs. Not for a content-addressed run.
    former_source_id: str | None = None
    # For a content-addressed run, whose `source_id` depends on its dataset: the id that an earlier importer derived.
    former_dataset_id: str | None = None
    # For a table: returns the attempts of the run that an earlier importer stored these rows in.
    list_former_attempts: Callable[[], list[AttemptRequest]] | None = None
    # For a table whose `run` column was read as trials: returns each trial as its own run.
    list_separate_runs: Callable[[], list[ParsedRun]] | None = None


@dataclass
class SkippedFile:
    reason: str


# Yielding a `Problem` rejects one run and continues with the rest of the source. Raising one rejects the rest too.
type ImportItem = ParsedRun | DatasetSettings | RecordBatch | Problem


class Importer(Protocol):
    def can_read(self, source: Source) -> bool:
        """Return whether `source` is in this format, judging by its content."""

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]: ...


# An event's keys, their order and its null values are hashed into the run's digest. For that reason an argument that
# is None is stored as null, and only one that is UNSET is omitted. `time_ms` counts from the start of the attempt.
type TraceEvent = dict[str, Any]


def build_message_event(time_ms: int, role: str | None, text: str) -> TraceEvent:
    return {"t": time_ms, "kind": "message", "role": role, "text": text}


def build_llm_call_event(
    time_ms: int,
    *,
    model: str | UnsetType | None = UNSET,
    cost: Usage | Mapping[str, float] | None,
    latency_ms: float | UnsetType | None = UNSET,
    is_judge: bool = False,
    provider: str | None = None,
    service_tier: str | None = None,
) -> TraceEvent:
    """A mapping passed as `cost` has the wire names of `CallUsage` as its keys."""
    event: TraceEvent = {"t": time_ms, "kind": "llm_call"}
    if model is not UNSET:
        event["model"] = model
    event["cost"] = cost
    if latency_ms is not UNSET:
        event["latencyMs"] = latency_ms
    if is_judge:
        event["judge"] = True
    if provider:
        event["provider"] = provider
    if service_tier:
        event["serviceTier"] = service_tier
    return event


def build_tool_call_event(time_ms: int, call_id: str | None, name: str | None, arguments: Any) -> TraceEvent:
    return {"t": time_ms, "kind": "tool_call", "id": call_id, "name": name, "args": arguments}


def build_tool_result_event(
    time_ms: int, call_id: str | None, output: str | None, *, ok: bool | UnsetType | None = UNSET
) -> TraceEvent:
    event: TraceEvent = {"t": time_ms, "kind": "tool_result", "id": call_id}
    if ok is not UNSET:
        event["ok"] = ok
    event["output"] = output
    return event


def format_tool_output(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else encode_json(value).decode()


def build_error_event(time_ms: int, message: str) -> TraceEvent:
    return {"t": time_ms, "kind": "error", "message": message}
