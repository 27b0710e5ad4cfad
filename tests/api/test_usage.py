from datetime import UTC, datetime

import genai_prices
import pytest

from scorecards.domain.pricing import PriceTable, Route
from scorecards.schemas.ingest import CallUsage
from tests.support.factories import build_attempt, build_llm_call, build_run_payload, get_metric_summary

MILLION_INPUT_TOKENS = {"inputTokens": 1_000_000, "outputTokens": 0}


def ingest_and_get_usage(api, model=None, **attempt_fields):
    run = api.ingest(build_run_payload(model=model, day=5, traces=[build_attempt("a", **attempt_fields)]))
    return api.get(f"scorecards/{run['id']}/attempt", caseId="a")["usage"]


def test_usage_sums_trace_and_excludes_judge_calls(api):
    agent_call = build_llm_call("m", inputTokens=10, outputTokens=1, usd=0.25)
    judge_call = build_llm_call("j", inputTokens=9, usd=9) | {"judge": True}
    usage = ingest_and_get_usage(api, trace=[agent_call, agent_call, judge_call, {"t": 1, "kind": "tool_call"}])
    assert (usage["tokens"], usage["usd"], usage["toolCalls"], usage.get("estimated")) == (22, 0.5, 1, None)


def test_reported_usage_overrides_trace_per_field(api):
    trace = [build_llm_call("m", inputTokens=10, outputTokens=1, usd=0.25)]
    usage = ingest_and_get_usage(api, trace=trace, usage={"inputTokens": 50})
    assert (usage["tokens"], usage["usd"]) == (51, 0.25)


def test_unknown_usage_is_omitted(api):
    assert ingest_and_get_usage(api) == {}
    assert ingest_and_get_usage(api, "gpt-5", usage={"inputTokens": 5}) == {"inputTokens": 5}
    assert ingest_and_get_usage(api, trace=[]) == {"toolCalls": 0}


def test_cost_is_estimated_from_tokens_and_marked(api):
    tokens = {"inputTokens": 900, "cachedInputTokens": 600, "outputTokens": 80}
    usage = ingest_and_get_usage(api, "openai/gpt-5", usage=tokens)
    assert usage["usd"] == pytest.approx((300 * 1.25 + 600 * 0.125 + 80 * 10) / 1e6)
    assert usage["estimated"] is True
    assert api.get_row_values("estimated") == [True]


def test_long_context_price_applies_only_to_single_call(api):
    model = "claude-sonnet-4-5"
    short_calls = [build_llm_call(model, inputTokens=100_000, outputTokens=0)] * 10
    long_call = build_llm_call(model, **MILLION_INPUT_TOKENS)
    assert ingest_and_get_usage(api, model, usage=MILLION_INPUT_TOKENS)["usd"] == pytest.approx(3)
    assert ingest_and_get_usage(api, trace=short_calls)["usd"] == pytest.approx(3)
    assert ingest_and_get_usage(api, trace=[long_call])["usd"] == pytest.approx(6)


@pytest.mark.parametrize("model", ["no-such-model", "ollama/gpt-oss-120b", "openai/gpt-5:free"])
def test_one_unpriced_call_makes_cost_unknown(api, model):
    trace = [build_llm_call("gpt-5", usd=1, **MILLION_INPUT_TOKENS), build_llm_call(model, **MILLION_INPUT_TOKENS)]
    assert "usd" not in ingest_and_get_usage(api, trace=trace)


def test_submitted_score_overrides_derived_metric(api):
    attempts = [build_attempt("a", 3.0, "usd", usage={"usd": 1}), build_attempt("b", None, usage={"usd": 1})]
    assert get_metric_summary(api.ingest(build_run_payload(traces=attempts)), "usd")["mean"] == 2


@pytest.mark.parametrize("model", ["gpt-5", "o3", "claude-opus-4-6", "gemini-3-pro-preview", "deepseek-chat"])
@pytest.mark.parametrize("input_tokens", [5_000, 300_000])
@pytest.mark.parametrize("year", [2025, 2026])
def test_computed_cost_matches_genai_prices(model, input_tokens, year):
    timestamp = datetime(year, 5, 1, tzinfo=UTC)
    usage = genai_prices.Usage(input_tokens=input_tokens, cache_read_tokens=1000, output_tokens=700)
    expected = genai_prices.calc_price(usage, model, genai_request_timestamp=timestamp).total_price
    prices = PriceTable(timestamp).find_prices(Route(model))
    actual = prices.compute_cost(CallUsage(input_tokens, 1000, 700), is_single_call=True)
    assert actual == pytest.approx(float(expected))


def get_cost(api, model, **attempt_fields):
    attempt = build_attempt("a", **attempt_fields)
    run = api.ingest(build_run_payload(model=model, traces=[attempt], createdAt="2026-12-20T00:00:00Z"))
    return api.get(f"scorecards/{run['id']}/results")["results"][0]["usage"].get("usd")


TOKENS = {"inputTokens": 100_000, "outputTokens": 10_000}


@pytest.mark.parametrize(
    ("model", "route", "expected_usd"),
    [
        ("gpt-5", {}, 0.225),
        ("gpt-5", {"serviceTier": "priority"}, 0.45),
        ("gpt-5", {"serviceTier": "batch"}, 0.1125),
        ("gpt-5", {"serviceTier": "auto", "provider": "some-gateway"}, 0.225),
        ("gpt-5", {"serviceTier": "reserved"}, None),
        ("openai/gpt-oss-120b", {"provider": "groq"}, 0.0401),
        ("groq/openai/gpt-oss-120b", {}, 0.0401),
        ("deepinfra/deepseek-ai/deepseek-chat", {}, None),
        ("deepseek-r1", {"provider": "ollama"}, None),
        ("deepseek-r1:8b", {"provider": "openai"}, None),
        ("vllm:deepseek-chat", {}, None),
    ],
)
def test_price_depends_on_seller_and_service_tier(api, model, route, expected_usd):
    assert get_cost(api, model, trace=[build_llm_call(model, **TOKENS) | route]) == pytest.approx(expected_usd)
    assert get_cost(api, model, usage=TOKENS | route) == pytest.approx(expected_usd)


@pytest.mark.parametrize(("one_hour_tokens", "expected_usd"), [(0, 0.3765), (100_000, 0.6015)])
def test_cache_writes_have_their_own_price(api, one_hour_tokens, expected_usd):
    usage = {"inputTokens": 100_000, "cacheWriteTokens": 100_000, "cacheWrite1hTokens": one_hour_tokens}
    assert get_cost(api, "claude-sonnet-4-5", usage=usage | {"outputTokens": 100}) == pytest.approx(expected_usd)


def test_cache_writes_must_be_part_of_the_input(api):
    usage = {"inputTokens": 10, "cachedInputTokens": 5, "cacheWriteTokens": 6}
    assert "cacheWriteTokens plus" in api.get_ingest_error(build_run_payload(usage=usage))


def test_totals_by_model_are_priced_separately(api):
    totals = [{"model": "gpt-5"} | TOKENS, {"model": "gpt-5-mini"} | TOKENS, {"model": "private", "usd": 1}]
    assert get_cost(api, "gpt-5", usage={"byModel": totals}) == pytest.approx(0.225 + 0.045 + 1)


def test_event_can_use_provider_as_a_field_of_its_own(api):
    event = build_llm_call("gpt-5", **TOKENS) | {"provider": {"region": "eu"}}
    assert get_cost(api, None, trace=[event]) == pytest.approx(0.225)


def test_model_vendors_setting_applies_to_prices(api, settings):
    assert get_cost(api, "acme:gpt-5", usage=TOKENS) is None
    settings.EVERDICT_MODEL_VENDORS = ["acme"]
    assert get_cost(api, "acme:gpt-5", usage=TOKENS) == pytest.approx(0.225)
