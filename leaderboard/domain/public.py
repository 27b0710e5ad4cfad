"""What a visitor to a shared URL may see: no case ids, judge names or credentials, and nothing about other datasets."""

from collections.abc import Iterable
from urllib.parse import unquote

from msgspec.structs import replace

from everdict.core.credentials import has_normalized_credential
from everdict.core.masking import Masker
from leaderboard.schemas.leaderboard import LeaderboardResponse, LeaderboardRow
from leaderboard.schemas.metrics import ChartOrders, MetricsResponse, PairMetrics
from leaderboard.schemas.overview import OverviewResponse, OverviewRow

# The effect of one of these filters would confirm a guessed case id, tag or judge name.
PRIVATE_PARAMS = frozenset({"case", "tag", "groupBy", "judgeModel"})
# A shared suite takes only these. The others could select another dataset, version or metric.
PUBLIC_OVERVIEW_PARAMS = frozenset({"harness", "model", "systems", "window", "by", "ranges", "page"})

_EMPTY_REASON = "No run matches these settings."


def to_public_leaderboard(leaderboard: LeaderboardResponse, masker: Masker) -> LeaderboardResponse:
    rows = [_to_public_row(row, masker) for row in leaderboard.rows]
    return replace(leaderboard, rows=rows, empty_reason=leaderboard.empty_reason and _EMPTY_REASON)


def to_public_overview(overview: OverviewResponse, masker: Masker) -> OverviewResponse:
    datasets = [replace(item, empty_reason=item.empty_reason and _EMPTY_REASON) for item in overview.datasets]
    return replace(overview, datasets=datasets, rows=[_to_public_overview_row(row, masker) for row in overview.rows])


def to_public_metrics(metrics: MetricsResponse, masker: Masker) -> MetricsResponse:
    series = [_to_public_pair(pair, masker) for pair in metrics.series]
    orders = ChartOrders(
        alphabetical=[_mask_series_key(key, masker) for key in metrics.orders.alphabetical],
        best={chart: [_mask_series_key(key, masker) for key in keys] for chart, keys in metrics.orders.best.items()},
    )
    return replace(
        metrics, case=None, series=series, orders=orders, empty_reason=metrics.empty_reason and _EMPTY_REASON
    )


def list_public_options(options: Iterable[str]) -> list[str]:
    """Omit the filter options that have a credential. A masked option would select nothing."""
    return [option for option in options if not has_normalized_credential(option)]


def _mask_series_key(key: str, masker: Masker) -> str:
    """`key` is percent-encoded parts joined with `|`. Only a part with a credential changes."""
    return "|".join(
        masker.mask_identifier(unquote(part)) if has_normalized_credential(unquote(part)) else part
        for part in key.split("|")
    )


def _to_public_row(row: LeaderboardRow, masker: Masker) -> LeaderboardRow:
    reliability = replace(row.reliability, flaky_cases=[]) if row.reliability else None
    return replace(_mask_row_names(row, masker), judge_models=[], reliability=reliability)


def _to_public_overview_row(row: OverviewRow, masker: Masker) -> OverviewRow:
    cells = {
        dataset_id: replace(cell, harness_version=masker.mask_name(cell.harness_version))
        for dataset_id, cell in row.cells.items()
    }
    return replace(_mask_row_names(row, masker), cells=cells)


def _mask_row_names[R: (LeaderboardRow, OverviewRow)](row: R, masker: Masker) -> R:
    harness = replace(
        row.harness,
        id=masker.mask_name(row.harness.id),
        version=masker.mask_name(row.harness.version),
        variant=row.harness.variant and masker.mask_name(row.harness.variant),
    )
    return replace(row, harness=harness, model=row.model and masker.mask_name(row.model))


def _to_public_pair(pair: PairMetrics, masker: Masker) -> PairMetrics:
    dots = {chart: [replace(point, case_id=None) for point in points] for chart, points in pair.dots.items()}
    return replace(
        pair,
        key=_mask_series_key(pair.key, masker),
        label=" · ".join(masker.mask_names(pair.label.split(" · "))),
        harness=masker.mask_name(pair.harness),
        variant=pair.variant and masker.mask_name(pair.variant),
        model=pair.model and masker.mask_name(pair.model),
        # The provider is a segment of the model name, which can be a URL's password without its scheme.
        provider=None if pair.model and has_normalized_credential(pair.model) else pair.provider,
        by_model=[replace(usage, model=usage.model and masker.mask_identifier(usage.model)) for usage in pair.by_model],
        dots=dots,
    )
