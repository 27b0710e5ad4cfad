"""Rules that SWE-bench's formats share: the datasets, and how a submission names its harness and model."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from urllib.parse import urlsplit

from msgspec import Struct

from everdict.core.utils import split_version
from scorecards.domain.model_ids import ModelResolver
from scorecards.importers.base import ImportOptions, ParsedRun
from scorecards.schemas.ingest import Amount, AttemptRequest, DatasetSpec, HarnessSpec, RunRequest, Score, Usage

METRIC = "resolved"
MINI_SWE_AGENT = "mini-swe-agent"
MINI_DIRECTORY_NAME = re.compile(r"\d+_mini-v(?P<version>\d+(?:\.\d+)*)(?:[_-](?P<model>.+))?")
_INSTANCE_ID = re.compile(r"(?P<owner>[\w.-]{1,39}?)__(?P<repository>[\w.-]{1,100})-\d+")

DATASETS_BY_LEADERBOARD = {
    "verified": "swe-bench-verified",
    "bash-only": "swe-bench-verified",  # a selection of harnesses on the Verified cases
    "lite": "swe-bench-lite",
    "test": "swe-bench-test",
    "multimodal": "swe-bench-multimodal",
    "multilingual": "swe-bench-multilingual",
}
DATASET_SIZES = {
    "swe-bench-verified": 500,
    "swe-bench-lite": 300,
    "swe-bench-test": 2294,
    "swe-bench-multimodal": 517,
    "swe-bench-multilingual": 300,
}


class InstanceDetail(Struct):
    resolved: bool | None = None
    cost: Amount | None = None
    api_calls: Amount | None = None


def find_dataset_size(options: ImportOptions, file_dataset_id: str = "") -> int | None:
    """Return the size of the run's dataset if it is one of SWE-bench's, so that a run on a subset is partial."""
    dataset_id, _ = split_version(options.select_value(options.dataset, file_dataset_id) or "")
    return DATASET_SIZES.get(dataset_id)


def build_instance_tags(case_id: str) -> dict[str, str] | None:
    match = _INSTANCE_ID.fullmatch(case_id)
    return {"repository": f"{match['owner']}/{match['repository']}"} if match else None


def build_submission_run(
    dataset_id: str,
    directory_name: str,
    display_name: str,
    models: Iterable[str],
    resolver: ModelResolver,
    mini_version: str | None = None,
) -> ParsedRun:
    """Return a run without attempts. A submission has the same source id in the site's file and in its directory."""
    if not mini_version and (match := MINI_DIRECTORY_NAME.match(directory_name)):
        mini_version = match["version"]
    if mini_version:
        harness = HarnessSpec(MINI_SWE_AGENT, mini_version)
    else:
        harness = HarnessSpec(_parse_harness_id(display_name) or directory_name, directory_name)
    model_names = [_normalize_model_name(model) for model in models if model]
    if len({resolver.get_key(name) for name in model_names}) > 1:
        harness.multi_model = True
    elif model_names:
        harness.model = model_names[0]
    run = RunRequest(
        DatasetSpec(dataset_id, size=DATASET_SIZES.get(dataset_id)),
        harness,
        created_at=parse_directory_date(directory_name),
        headline=METRIC,
        source_id=f"swebench:{dataset_id}:{directory_name}",
    )
    return ParsedRun(run, fallback_variant=directory_name if mini_version else None)


def parse_directory_date(directory_name: str) -> datetime | None:
    """Return the date in a name that starts with YYYYMMDD."""
    digits = directory_name[:8]
    try:
        return datetime.strptime(digits, "%Y%m%d").replace(tzinfo=UTC) if digits.isdigit() else None
    except ValueError:
        return None


def _normalize_model_name(model: str) -> str:
    """Reduce a URL to its last two path segments, which are the model's owner and name."""
    if not model.startswith(("http://", "https://")):
        return model
    try:
        return "/".join(urlsplit(model).path.strip("/").split("/")[-2:]) or model
    except ValueError:
        return model


def _parse_harness_id(display_name: str) -> str:
    """Return "harness" for "Harness v1.2 + Model (date)". The directory name serves as the version."""
    name = re.split(r" \+ | x |\(|_", display_name)[0].strip()
    name = re.sub(r"[ -](v\d[\w.]*|\d+\.\d+)$", "", name)
    return re.sub(r"[^\w.]+", "-", name.lower()).strip("-")


def build_attempt(case_id: str, is_resolved: bool, detail: str | None = None) -> AttemptRequest:
    return AttemptRequest(case_id, scores=[Score(METRIC, passed=is_resolved, detail=detail)])


def build_detailed_attempts(details: dict[str, InstanceDetail]) -> list[AttemptRequest]:
    has_costs = any(detail.cost for detail in details.values())  # a total of 0 means that cost was not tracked
    attempts = []
    for case_id, detail in sorted(details.items()):
        scores = [Score(METRIC, passed=bool(detail.resolved))]
        if detail.api_calls is not None:
            scores.append(Score("api_calls", detail.api_calls, lower_is_better=True))
        usage = Usage(usd=detail.cost) if has_costs and detail.cost is not None else None
        attempts.append(AttemptRequest(case_id, scores=scores, usage=usage, tags=build_instance_tags(case_id)))
    return attempts
