"""Converts a promptfoo result to an attempt."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import structs

from everdict.core.errors import Problem
from everdict.core.serialization import encode_json, parse_json
from scorecards.domain.pricing import Route
from scorecards.domain.validation import encode_trace
from scorecards.importers.base import TraceEvent, build_llm_call_event, build_message_event, build_tool_call_event
from scorecards.importers.blame import infer_blame
from scorecards.importers.promptfoo.schema import EvalResult, GradingResult, ProviderResponse, TokenDetails, TokenUsage
from scorecards.schemas.ingest import AttemptRequest, Blame, Failure, Score, Usage

PASS_METRIC = "pass"
_FAILURE_REASON_ERROR = 2  # 1 is a failed assertion
_TOOL_CALL_TYPES = ("function", "function_call", "tool_use")
_TOOL_CALL_KEYS = ("function", "functionCall", "toolUse")  # of OpenAI and Ollama, Gemini, and Bedrock
# Some providers write each tool call as a line of JSON in the text output.
_TOOL_CALL_LINE = re.compile(r'^\{.*"type":"(?:function_call|tool_use)".*$', re.MULTILINE)
# The provider was never reached, or never called.
_NOT_REACHED_ERROR = re.compile(r"ECONNREFUSED|fetch failed|exceeded max duration|API key is not set")


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else encode_json(value).decode()


def build_attempt(
    case_id: str, result: EvalResult, named_values: dict[str, float], route: Route, *, is_model_provider: bool
) -> AttemptRequest:
    """Only a provider that is a model gets a trace, because promptfoo does not record the steps of a program."""
    response = result.response or ProviderResponse()
    failure = find_failure(result, is_model_provider=is_model_provider)
    if failure:
        scores = [Score(PASS_METRIC, passed=False if failure.blame == "agent" else None)]
    else:
        scores = _build_scores(result, named_values, include_output=not is_model_provider)
    tokens = response.token_usage or TokenUsage()
    usage = _build_token_usage(tokens)
    if usage.input_tokens is None and (total_tokens := tokens.total or tokens.cached):
        scores.append(Score("tokens", total_tokens))
    usage.usd = result.cost or response.cost or None  # promptfoo writes 0 for a model without a known price
    is_from_cache = response.cached or (tokens.cached and not tokens.prompt and not tokens.completion)
    # A cached response has the latency of the original request, if it has any.
    if latency_ms := response.latency_ms if is_from_cache else result.latency_ms:
        usage.seconds = latency_ms / 1000
    attempt = AttemptRequest(case_id, scores=scores, usage=None if usage == Usage() else usage, failure=failure)
    if is_model_provider and response.output is not None:
        attempt.trace = encode_trace(list(_build_events(result.prompt.raw, response.output, usage)))
    if usage.input_tokens is not None:
        usage.provider, usage.service_tier = route.provider, route.service_tier
    return attempt


def find_failure(result: EvalResult, *, is_model_provider: bool) -> Failure | None:
    """Return the provider's or grader's error. `result.error` is not enough, because a failed assertion sets it too."""
    if result.success:
        return None
    response = result.response or ProviderResponse()
    message = _format_value(result.error or response.error or "error")
    has_provider_error = response.output is None and bool(response.error or (result.error and result.response is None))
    if result.failure_reason == _FAILURE_REASON_ERROR or (not result.failure_reason and has_provider_error):
        if response.error or response.output is None:
            return Failure(_infer_provider_blame(message, is_model_provider=is_model_provider), message)
        return Failure("grader", message)
    grading = result.grading_result or GradingResult()
    components = [grading, *(grading.component_results or ())]
    if any((component.metadata or {}).get("graderError") for component in components if component):
        return Failure("grader", message)
    return None


def _infer_provider_blame(message: str, *, is_model_provider: bool) -> Blame:
    """An error of a model's API is an outage by default. A program is the agent, so its crash or timeout is its own."""
    if _NOT_REACHED_ERROR.search(message):
        return "infrastructure"
    default: Blame = "infrastructure" if is_model_provider else "agent"
    blame = infer_blame(message.partition("\n    at ")[0], default)  # without the JavaScript stack trace
    return default if blame == "grader" else blame


def _build_scores(result: EvalResult, named_values: dict[str, float], *, include_output: bool) -> list[Score]:
    detail_parts = [result.grading_result.reason if result.grading_result else result.error]
    if include_output and result.response and result.response.output is not None:
        detail_parts.append(f"Output: {_format_value(result.response.output)}")
    detail = "\n".join(_format_value(part) for part in detail_parts if part)
    values = {"score": result.score} | named_values
    return [
        Score(PASS_METRIC, passed=result.success, detail=detail or None),
        *(Score(metric, value) for metric, value in values.items() if value is not None),
    ]


def _build_token_usage(tokens: TokenUsage) -> Usage:
    if not tokens.prompt or tokens.completion is None:
        return Usage()
    details = tokens.completion_details or TokenDetails()
    # Some providers include reasoning tokens in `total` but not in `completion`.
    output_tokens = max(tokens.completion, (tokens.total or 0) - tokens.prompt)
    if details.reasoning and details.reasoning > output_tokens:
        output_tokens += details.reasoning
    cached_tokens = details.cache_read_input_tokens or tokens.cached
    cached_tokens = min(cached_tokens, tokens.prompt) if cached_tokens else None
    write_tokens = min(details.cache_creation_input_tokens or 0, tokens.prompt - (cached_tokens or 0))
    return Usage(
        tokens.prompt, cached_tokens, output_tokens, details.reasoning, cache_write_tokens=write_tokens or None
    )


def _build_events(prompt: Any, output: Any, usage: Usage) -> Iterator[TraceEvent]:
    latency_ms = round((usage.seconds or 0) * 1000)
    if prompt is not None:
        yield build_message_event(0, "user", _format_value(prompt))
    # The event has no model, because the file records the requested model and not the one that responded.
    yield build_llm_call_event(0, cost=structs.replace(usage, seconds=None), latency_ms=latency_ms or None)
    yield build_message_event(latency_ms, "assistant", _format_value(output))
    for part in _list_output_parts(output):
        if not isinstance(part, dict):
            continue
        call = next((part[key] for key in _TOOL_CALL_KEYS if isinstance(part.get(key), dict)), part)
        if part.get("type") in _TOOL_CALL_TYPES or (call is not part and "name" in call):
            arguments = call.get("arguments", call.get("input", call.get("args")))
            call_id = part.get("id") or call.get("id") or call.get("toolUseId")
            yield build_tool_call_event(latency_ms, call_id, call.get("name"), arguments)


def _list_output_parts(output: Any) -> list[Any]:
    if isinstance(output, str):
        documents = []
        for line in _TOOL_CALL_LINE.findall(output):
            with suppress(Problem):
                documents.append(parse_json(line.encode(errors="replace")))
        return documents
    parts = output.get("tool_calls", [output]) if isinstance(output, dict) else output
    return parts if isinstance(parts, list) else []
