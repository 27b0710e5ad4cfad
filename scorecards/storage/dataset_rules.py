"""A dataset's rules in the database.

An admin's setting wins. Otherwise each rule comes from the oldest succeeded run that declares it, so the rules do not
depend on the order in which runs were stored or deleted. `Dataset` and `Roster` cache the result.
"""

from collections.abc import Iterable

from django.db.models import Exists, Min, OuterRef, Q, QuerySet

from everdict.core.serialization import parse_json
from everdict.db import fetch_rows
from everdict.workspaces.models import Workspace
from scorecards.domain.blobs import BLAMES_BLOB, KEYS_BLOB
from scorecards.domain.columns import AttemptKeys
from scorecards.domain.dataset_rules import (
    DatasetRules,
    Directions,
    compute_roster_digest,
    decode_roster,
    encode_roster,
)
from scorecards.domain.pricing import PriceTable
from scorecards.domain.scoring import ScoringContext
from scorecards.domain.validation import get_declared_case_ids
from scorecards.models import Dataset, Repricing, Roster, RunBlob, Scorecard
from scorecards.schemas.runs import RunStatus
from scorecards.storage.blobs import load_blobs, load_header
from scorecards.storage.model_settings import load_model_rules

_RULES_SQL = """
    SELECT dataset.id, CAST(stated_directions AS TEXT), CAST(admin_directions AS TEXT), digest, cases, by_admin,
        CAST(excluded_cases AS TEXT)
    FROM scorecards_dataset dataset
    LEFT JOIN scorecards_roster roster ON roster.dataset_id = dataset.id AND roster.version = %s
    WHERE workspace_id = %s AND name = %s
"""


def load_scoring_context(scorecard: Scorecard, excluding: Scorecard | None = None) -> ScoringContext:
    rules = load_dataset_rules(scorecard, excluding)
    models = load_model_rules(scorecard.workspace_id)
    return ScoringContext(rules, models.resolver, PriceTable(scorecard.created_at, models.resolver, models.prices))


def load_dataset_rules(scorecard: Scorecard, excluding: Scorecard | None = None) -> DatasetRules:
    """Return the rules for `scorecard`, as they would be without `excluding`, the run that it replaces."""
    name, version = scorecard.dataset, scorecard.dataset_version
    rows = fetch_rows(_RULES_SQL, [version, scorecard.workspace_id, name])
    if not rows:
        return DatasetRules()
    dataset_id, reported_json, admin_json, roster_digest, encoded_roster, is_admin_roster, excluded_json = rows[0]
    directions, admin_directions = parse_json(reported_json), parse_json(admin_json)
    if excluding and excluding.dataset == name and excluding.declares_rules:
        other_runs = _filter_succeeded_runs(scorecard.workspace_id, name).exclude(pk=excluding.pk)
        directions = _derive_directions(other_runs)
        if not is_admin_roster:
            source = _find_roster_source(other_runs, version)
            if source is None:
                roster_digest = encoded_roster = None
            elif source.roster_digest != roster_digest:
                roster_digest, encoded_roster = source.roster_digest, encode_roster(_load_declared_case_ids(source))
    excluded_case_ids = frozenset(parse_json(excluded_json).get(version, ()))
    return DatasetRules(
        directions, admin_directions, roster_digest, encoded_roster, dataset_id, excluded_case_ids=excluded_case_ids
    )


def get_or_create_dataset(scorecard: Scorecard) -> Dataset:
    return Dataset.objects.get_or_create(workspace_id=scorecard.workspace_id, name=scorecard.dataset)[0]


def delete_unused_datasets(workspace: Workspace, names: Iterable[str]) -> None:
    """Delete those of the named datasets that have no runs and no admin settings."""
    has_runs = Exists(Scorecard.objects.filter(workspace=workspace, dataset=OuterRef("name")))
    workspace.datasets.filter(
        ~has_runs, name__in=names, pinned_version="", admin_directions={}, excluded_cases={}, rosters=None
    ).delete()


def save_roster(dataset: Dataset, version: str, case_ids: list[str], *, by_admin: bool) -> None:
    fields = {
        "cases": encode_roster(case_ids),
        "size": len(case_ids),
        "digest": compute_roster_digest(case_ids),
        "by_admin": by_admin,
    }
    dataset.rosters.update_or_create(version=version, defaults=fields)


def clear_roster(dataset: Dataset, version: str) -> None:
    """Remove an admin's roster. If the roster came from runs, withdraw their declarations instead."""
    deleted_count, _ = dataset.rosters.filter(version=version, by_admin=True).delete()
    if not deleted_count:
        runs = _filter_succeeded_runs(dataset.workspace_id, dataset.name)
        runs.filter(dataset_version=version).exclude(roster_digest="").update(roster_digest="")


def list_case_ids(dataset: Dataset, version: str) -> set[str]:
    """Return the cases on the version's roster, or else those that its finished runs scored."""
    if roster := dataset.rosters.filter(version=version).first():
        return set(decode_roster(roster.cases))
    runs = _filter_succeeded_runs(dataset.workspace_id, dataset.name).filter(dataset_version=version)
    representative_ids = [pk for _, pk in runs.values_list("attempt_keys_hash").annotate(Min("pk"))]
    blobs = load_blobs(representative_ids, [KEYS_BLOB])
    return {case_id for blob in blobs.values() for case_id in AttemptKeys.from_bytes(blob).case_ids}


def save_excluded_cases(dataset: Dataset, version: str, reasons: dict[str, str]) -> None:
    if reasons.keys() != dataset.excluded_cases.get(version, {}).keys():
        runs = Scorecard.objects.filter(
            workspace_id=dataset.workspace_id, dataset=dataset.name, dataset_version=version
        )
        runs.exclude(status=RunStatus.RUNNING).update(needs_rescoring=True)
    by_version = dataset.excluded_cases | {version: reasons}
    dataset.excluded_cases = {name: items for name, items in by_version.items() if items}
    dataset.save(update_fields=["excluded_cases"])


def refresh_dataset_rules(dataset: Dataset) -> bool:
    """Derive the rules from the runs again. Return whether stored runs now need rescoring, and record that."""
    runs = _filter_succeeded_runs(dataset.workspace_id, dataset.name)
    dataset.reported_directions = _derive_directions(runs)
    rosters = {roster.version: roster for roster in dataset.rosters.defer("cases")}
    declared_versions = runs.exclude(roster_digest="").values_list("dataset_version", flat=True).distinct()
    for version in {*rosters, *declared_versions}:
        roster = rosters.get(version)
        if roster and roster.by_admin:
            continue
        source = _find_roster_source(runs, version)
        if source is None:
            dataset.rosters.filter(version=version).delete()
        elif roster is None or roster.digest != source.roster_digest:
            save_roster(dataset, version, _load_declared_case_ids(source), by_admin=False)
    dataset.needs_rescoring = filter_stale_runs(dataset).exists()
    dataset.save(update_fields=["reported_directions", "needs_rescoring"])
    return dataset.needs_rescoring


def filter_stale_runs(dataset: Dataset) -> QuerySet[Scorecard]:
    """Return the finished runs whose scores could differ under the current rules from those they were scored under."""
    roster_digests = dict(Roster.objects.filter(dataset=dataset).values_list("version", "digest"))
    has_current_roster = Q(scored_roster_digest="") & ~Q(dataset_version__in=roster_digests)
    for version, digest in roster_digests.items():
        has_current_roster |= Q(dataset_version=version, scored_roster_digest=digest)
    # A direction changes stored scores only by deciding whether an agent failure counts as zero.
    metrics = DatasetRules(dataset.reported_directions, dataset.admin_directions).list_lower_is_better_metrics({})
    has_failures = Exists(RunBlob.objects.filter(scorecard=OuterRef("pk"), name=BLAMES_BLOB).exclude(data=b""))
    runs = Scorecard.objects.filter(workspace_id=dataset.workspace_id, dataset=dataset.name)
    return runs.exclude(status=RunStatus.RUNNING).filter(
        Q(needs_rescoring=True)
        | ~Q(repricing=Repricing.NONE)
        | ~has_current_roster
        | (~Q(lower_is_better_metrics=metrics) & has_failures)
    )


def _filter_succeeded_runs(workspace_id: int, dataset_name: str) -> QuerySet[Scorecard]:
    return Scorecard.objects.filter(workspace_id=workspace_id, dataset=dataset_name, group__isnull=False)


def _derive_directions(runs: QuerySet[Scorecard]) -> Directions:
    rows = runs.exclude(reported_directions={}).values_list("reported_directions").annotate(Min("created_at"))
    reports = [(created_at, *item) for directions, created_at in rows for item in directions.items()]
    return {metric: is_lower for _, metric, is_lower in sorted(reports, reverse=True)}  # the oldest is assigned last


def _find_roster_source(runs: QuerySet[Scorecard], version: str) -> Scorecard | None:
    declaring_runs = runs.filter(dataset_version=version).exclude(roster_digest="")
    return declaring_runs.order_by("created_at", "roster_digest").only("roster_digest").first()


def _load_declared_case_ids(scorecard: Scorecard) -> list[str]:
    return get_declared_case_ids(load_header(scorecard)) or []
