"""The usage of the agent under test in one Harbor trial, from its result and its trajectories."""

from collections import defaultdict
from typing import Any

from msgspec import structs

from scorecards.importers.atif.schema import Metrics, sum_metrics
from scorecards.importers.atif.trajectory import MergedTrajectory
from scorecards.importers.harbor.schema import TrialResult
from scorecards.importers.usage import parse_provider_usage, sum_usages
from scorecards.schemas.ingest import ModelTotals, Usage

_TOKEN_FIELDS = ("input_tokens", "cached_input_tokens", "output_tokens")


def compute_reported_usage(trial: TrialResult) -> Metrics:
    results = trial.list_agent_results()
    if trial.config.user_agent is None:
        return sum_metrics([result.to_metrics() for result in results])
    documents = (result.metadata.acp_target_usage for result in results if result.metadata)
    return sum_metrics([_parse_acp_usage(document) for document in documents if document])


def _parse_acp_usage(document: dict[str, Any]) -> Metrics:
    """Read a usage object of the Agent Client Protocol, or of the provider behind it."""
    cache = {
        "cache_read_tokens": document.get("cachedReadTokens"),
        "cache_write_tokens": document.get("cachedWriteTokens"),
    }
    usage = parse_provider_usage(cache | document) or Usage()
    input_tokens, cache_tokens = usage.input_tokens, (usage.cached_input_tokens or 0) + (usage.cache_write_tokens or 0)
    # Agents differ in whether `inputTokens` includes the cache, and only their total shows it.
    if input_tokens and document.get("totalTokens") == input_tokens + cache_tokens + (usage.output_tokens or 0):
        input_tokens += cache_tokens
    return Metrics(input_tokens, usage.cached_input_tokens, usage.output_tokens, usage.usd, usage.cache_write_tokens)


def build_trial_usage(
    trial: TrialResult, trajectories: list[MergedTrajectory], input_excludes_cached: bool
) -> tuple[Usage, bool]:
    """Also return whether the input of `trajectories` excludes cached tokens."""
    usage, trace_excludes_cached = _merge_usage(compute_reported_usage(trial), trajectories, input_excludes_cached)
    usage.seconds = trial.compute_agent_seconds()
    calls = [metrics for trajectory in trajectories for metrics in trajectory.list_call_metrics()]
    traced = sum_usages([metrics.to_usage(trace_excludes_cached) for metrics in calls]) if calls else Usage()
    # A complete trace is more exact than totals by model, because a price can depend on the size of each call.
    is_trace_complete = bool(calls) and traced.input_tokens == usage.input_tokens
    by_model = _list_model_totals(trial, input_excludes_cached)
    if by_model and not (is_trace_complete and (traced.input_tokens or 0) >= (sum_usages(by_model).input_tokens or 0)):
        _add_model_totals(usage, by_model)
    uncached_tokens = (usage.input_tokens or 0) - (usage.cached_input_tokens or 0)
    if (traced.cache_write_tokens or 0) > min(uncached_tokens, usage.cache_write_tokens or uncached_tokens):
        # The trace covers more than the result does, as after loading a session, so its cache writes do not apply.
        usage.cache_write_tokens, usage.cache_write_1h_tokens = usage.cache_write_tokens or 0, 0
    if usage.usd is None and usage.input_tokens is not None:
        if calls or usage.by_model:  # these name their models without the seller, as in `groq/MODEL`
            seller, separator, _ = (trial.model or "").partition("/")
            usage.provider = seller if separator else None
        service_tier = (trial.config.agent.kwargs or {}).get("service_tier")
        usage.service_tier = service_tier if isinstance(service_tier, str) else None
    return usage, trace_excludes_cached


def _list_model_totals(trial: TrialResult, input_excludes_cached: bool) -> list[ModelTotals]:
    if trial.config.user_agent:
        return []
    metrics_by_model: defaultdict[str, list[Metrics]] = defaultdict(list)
    for result in trial.list_agent_results():
        for model, totals in (result.model_usage or {}).items():
            metrics_by_model[model].append(totals.to_metrics())
    by_model = []
    for model, items in metrics_by_model.items():
        usage = sum_metrics(items).to_usage(input_excludes_cached)
        usd = usage.usd if all(item.cost_usd is not None for item in items) else None
        if usage.input_tokens is not None:
            by_model.append(
                ModelTotals(usage.input_tokens, usage.cached_input_tokens, usage.output_tokens, usd=usd, model=model)
            )
    return by_model


def _add_model_totals(usage: Usage, by_model: list[ModelTotals]) -> None:
    """Set `usage.by_model`, and make it agree with the totals of `usage`."""
    model_sum = sum_usages(by_model)
    input_tokens, cached_tokens, output_tokens = (
        max((getattr(usage, name) or 0) - (getattr(model_sum, name) or 0), 0) for name in _TOKEN_FIELDS
    )
    if input_tokens or output_tokens:  # tokens of no named model are priced as the declared model
        by_model = [*by_model, ModelTotals(input_tokens, min(cached_tokens, input_tokens), output_tokens)]
    # The totals by model include subagents, which some agents omit from the trial's totals.
    totals = sum_usages(by_model)
    usage.input_tokens, usage.cached_input_tokens, usage.output_tokens = (
        getattr(totals, name) for name in _TOKEN_FIELDS
    )
    usage.by_model = by_model


def _merge_usage(
    reported: Metrics, trajectories: list[MergedTrajectory], input_excludes_cached: bool
) -> tuple[Usage, bool]:
    """Complete `reported` from `trajectories`. Also return whether their input excludes cached tokens."""
    traced = sum_metrics([trajectory.compute_totals() for trajectory in trajectories])
    # Equal input counts show that the result and the trajectories count cached tokens in the same way.
    has_same_input = reported.prompt_tokens == traced.prompt_tokens
    trace_excludes_cached = (input_excludes_cached and has_same_input) or any(
        trajectory.has_input_excluding_cached() for trajectory in trajectories
    )
    cost_usd = reported.cost_usd or traced.cost_usd
    if reported.prompt_tokens or reported.cached_tokens or reported.completion_tokens:
        cached_tokens = traced.cached_tokens if reported.cached_tokens is None else reported.cached_tokens
        merged = structs.replace(reported, cached_tokens=cached_tokens, cost_usd=cost_usd)
        usage = merged.to_usage(input_excludes_cached or (trace_excludes_cached and has_same_input))
    else:
        usage = structs.replace(traced, cost_usd=cost_usd).to_usage(trace_excludes_cached)
    return usage, trace_excludes_cached
