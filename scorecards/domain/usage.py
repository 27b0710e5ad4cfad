"""An attempt's usage: reported values override the sums over its trace, and a missing cost is estimated."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import structs

from everdict.core.errors import FieldError
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.pricing import PriceTable, Route
from scorecards.domain.traces import TraceEvent, count_calls_by_model, list_agent_calls
from scorecards.schemas.attempts import ComputedUsage, ModelUsage
from scorecards.schemas.ingest import CallUsage, ModelTotals, Usage

_NO_USAGE = Usage()


class Cost(NamedTuple):
    usd: float
    is_estimated: bool


def compute_usage(
    reported: Usage | None, events: list[TraceEvent] | None, default_model: str | None, prices: PriceTable, path: str
) -> ComputedUsage:
    """`default_model` prices tokens that name no model. Pass None for a multi-model run."""
    if reported is None and not events:
        return ComputedUsage(tool_calls=None if events is None else 0)
    reported = reported or _NO_USAGE
    calls = list_agent_calls(events) if events else []
    call_usages = [call.cost for call in calls if call.cost]
    _validate_token_counts([reported, *(reported.by_model or ())], f"{path}.usage")
    _validate_token_counts(call_usages, f"{path}.trace")
    parts = reported.by_model or call_usages
    traced = _sum_usages(parts) if parts else _NO_USAGE
    usage = ComputedUsage(
        _select_count(reported.input_tokens, traced.input_tokens),
        _select_count(reported.cached_input_tokens, traced.cached_input_tokens),
        _select_count(reported.output_tokens, traced.output_tokens),
        _select_count(reported.reasoning_tokens, traced.reasoning_tokens),
        usd=reported.usd,
        seconds=reported.seconds,
        tool_calls=None if events is None else [event.kind for event in events].count("tool_call"),
        calls=(count_calls_by_model(calls) or None) if calls else None,
        cache_write_tokens=_select_count(reported.cache_write_tokens, traced.cache_write_tokens),
        cache_write_1h_tokens=_select_count(reported.cache_write_1h_tokens, traced.cache_write_1h_tokens),
    )
    if parts:
        _validate_token_counts([usage], f"{path}.usage")
    if usage.input_tokens is not None and usage.output_tokens is not None:
        usage.tokens = usage.input_tokens + usage.output_tokens
    if usage.usd is None:
        route = Route(default_model, reported.provider, reported.service_tier)
        if reported.by_model:
            cost = _estimate_from_totals(reported.by_model, route, prices)
        else:
            cost = _estimate_from_trace(usage, traced, calls, route, prices)
        usage.usd, usage.estimated = cost or (None, False)
    return usage


def _estimate_from_trace(
    usage: ComputedUsage, traced: CallUsage, calls: list[TraceEvent], default_route: Route, prices: PriceTable
) -> Cost | None:
    """Return the cost of an attempt that reports none, or None if any of its tokens has no price."""
    unpriced_calls = [
        (call.get_route(default_route), cost) for call in calls if (cost := call.cost) and _is_unpriced(cost)
    ]
    if not unpriced_calls and traced.usd is not None:
        return Cost(traced.usd, is_estimated=False)
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    if _get_priced_counts(usage) == _get_priced_counts(traced) or traced.usd is not None:
        return _add_list_prices(unpriced_calls, traced.usd or 0.0, prices, is_single_call=True)
    # Totals do not say which model used which tokens, so they can be priced only if all models cost the same.
    routes = {call.get_route(default_route) for call in calls if call.model and call.model.strip()}
    candidates = {prices.find_prices(route) for route in routes or [default_route]}
    if len(candidates) > 1 or (token_prices := candidates.pop()) is None:
        return None
    return Cost(token_prices.compute_cost(usage, is_single_call=False), is_estimated=True)


def _estimate_from_totals(totals: list[ModelTotals], default_route: Route, prices: PriceTable) -> Cost | None:
    unpriced_totals = [
        (
            Route(
                item.model or default_route.model, item.provider or default_route.provider, default_route.service_tier
            ),
            item,
        )
        for item in totals
        if _is_unpriced(item)
    ]
    reported_usd = _sum_usages(totals).usd
    if not unpriced_totals:
        return None if reported_usd is None else Cost(reported_usd, is_estimated=False)
    return _add_list_prices(unpriced_totals, reported_usd or 0.0, prices, is_single_call=False)


def _is_unpriced(usage: CallUsage) -> bool:
    return usage.usd is None and bool(usage.input_tokens or usage.output_tokens)


def _get_priced_counts(usage: CallUsage | ComputedUsage) -> tuple[float | None, ...]:
    return usage.input_tokens, usage.cached_input_tokens or 0, usage.cache_write_tokens or 0, usage.output_tokens


def _add_list_prices(
    usages: Sequence[tuple[tuple[str | None, ...], CallUsage]], usd: float, prices: PriceTable, *, is_single_call: bool
) -> Cost | None:
    """Add the list price of `usages`, each with its route, to `usd`, the cost that the other usage reported."""
    for route, usage in usages:
        if (token_prices := prices.find_prices(route)) is None:
            return None
        usd += token_prices.compute_cost(usage, is_single_call=is_single_call)
    return Cost(usd, is_estimated=True)


def compute_usage_by_model(events: list[TraceEvent], prices: PriceTable) -> list[ModelUsage]:
    calls_by_model: defaultdict[str, list[TraceEvent]] = defaultdict(list)
    for call in list_agent_calls(events):
        calls_by_model[call.model or ""].append(call)
    usages = {model: compute_usage(None, calls, None, prices, "") for model, calls in calls_by_model.items()}
    return [ModelUsage(model=model or None, tokens=usage.tokens, usd=usage.usd) for model, usage in usages.items()]


def compute_reported_usage_by_model(reported: Usage, default_model: str | None, prices: PriceTable) -> list[ModelUsage]:
    breakdown = []
    for totals in reported.by_model or ():
        share = Usage(provider=reported.provider, service_tier=reported.service_tier, by_model=[totals])
        usage = compute_usage(share, None, default_model, prices, "")
        breakdown.append(ModelUsage(model=totals.model, tokens=usage.tokens, usd=usage.usd))
    return breakdown


def average_usage_by_model(breakdowns: Sequence[list[ModelUsage]], resolver: ModelResolver) -> list[ModelUsage]:
    """Average over attempts or runs. One that never called a model counts as zero for that model."""
    usages_by_key: defaultdict[str, list[ModelUsage]] = defaultdict(list)
    for breakdown in breakdowns:
        for usage in breakdown:
            usages_by_key[resolver.get_key(usage.model)].append(usage)

    def compute_mean(values: list[float | None]) -> float | None:
        return None if None in values else sum(filter(None, values)) / len(breakdowns)

    return [
        ModelUsage(
            model=resolver.get_canonical_id(usages[0].model) if usages[0].model else None,
            tokens=compute_mean([usage.tokens for usage in usages]),
            usd=compute_mean([usage.usd for usage in usages]),
        )
        for _, usages in sorted(usages_by_key.items())
    ]


def _sum_usages(usages: Sequence[CallUsage]) -> CallUsage:
    """Sum each field. A field that no call reports stays unknown."""
    all_unknown = (None,) * len(usages)
    columns = islice(zip(*map(structs.astuple, usages), strict=True), len(CallUsage.__struct_fields__))
    return CallUsage(*[None if values == all_unknown else sum(filter(None, values)) for values in columns])


def _select_count(reported: float | None, traced: float | None) -> int | None:
    count = traced if reported is None else reported
    return None if count is None else int(count)


def _validate_token_counts(usages: Sequence[CallUsage | ComputedUsage], path: str) -> None:
    for usage in usages:
        cached_tokens, reasoning_tokens = usage.cached_input_tokens, usage.reasoning_tokens
        if cached_tokens and usage.input_tokens is not None and cached_tokens > usage.input_tokens:
            raise FieldError(path, "cachedInputTokens exceeds inputTokens, which must include it")
        if usage.cache_write_tokens or usage.cache_write_1h_tokens:
            _validate_cache_writes(usage, path)
        if reasoning_tokens and usage.output_tokens is not None and reasoning_tokens > usage.output_tokens:
            raise FieldError(path, "reasoningTokens exceeds outputTokens, which must include it")


def _validate_cache_writes(usage: CallUsage | ComputedUsage, path: str) -> None:
    write_tokens = usage.cache_write_tokens or 0
    if usage.input_tokens is not None and write_tokens + (usage.cached_input_tokens or 0) > usage.input_tokens:
        raise FieldError(path, "cacheWriteTokens plus cachedInputTokens exceeds inputTokens, which must include both")
    if (usage.cache_write_1h_tokens or 0) > write_tokens:
        raise FieldError(path, "cacheWrite1hTokens exceeds cacheWriteTokens, which must include it")
