"""Applies the run list's filters, which `RunListParams` validates for REST, MCP and commands alike."""

from collections.abc import Callable, Sequence

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from everdict.core.params import parse_datetime
from everdict.core.serialization import encode_json
from everdict.workspaces.models import Workspace
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.validation import parse_metadata_item
from scorecards.models import RunGroup, Scorecard
from scorecards.schemas.runs import RunListParams


def filter_scorecards(
    workspace: Workspace, params: RunListParams, load_resolver: Callable[[], ModelResolver]
) -> QuerySet[Scorecard]:
    optional_lookups = {
        "dataset__in": params.dataset,
        "dataset_version": params.dataset_version,
        "harness_id__in": params.harness,
        "harness_version": params.harness_version,
        "variant": params.variant,
        "status": params.status,
        "created_at__gte": params.since and parse_datetime("from", params.since),
        "created_at__lte": params.until and parse_datetime("to", params.until, end_of_day=True),
    }
    lookups: dict[str, object] = {lookup: value for lookup, value in optional_lookups.items() if value}
    if params.hidden is not None:
        lookups["hidden"] = params.hidden
    queryset = filter_by_metadata(
        Scorecard.objects.visible_in(workspace).filter(**lookups), "metadata", params.metadata
    )
    if params.model:
        return queryset.filter(
            model_key__in=_select_model_keys(workspace, params.model, load_resolver()), is_multi_model=False
        )
    return queryset


def filter_by_metadata(queryset: QuerySet[Scorecard], field: str, items: Sequence[str]) -> QuerySet[Scorecard]:
    """Each item is `KEY:VALUE`. `field` names the parameter in an error."""
    for item in items:
        member = encode_json(dict([parse_metadata_item(field, item)])).decode()[1:-1]
        # A quotation mark inside a string is escaped, so these match only a whole member. SQLite's LIKE ignores case.
        first, other = (GreaterThan(StrIndex("metadata", Value(prefix + member)), 0) for prefix in "{,")
        queryset = queryset.filter(Q(first) | Q(other))
    return queryset


def _select_model_keys(workspace: Workspace, models: Sequence[str], resolver: ModelResolver) -> set[str]:
    # The group table is small, but has no failed runs, so the names are also matched exactly.
    group_keys = RunGroup.objects.filter(dataset__workspace=workspace).values_list("model_key", flat=True)
    return resolver.select_keys(models, {"", *group_keys.distinct(), *map(resolver.get_key, models)})
