"""Reads span attributes under OpenTelemetry's GenAI conventions, OpenInference's, and their variants."""

from typing import Any, Literal, NamedTuple

from everdict.core.errors import InvalidInputError
from everdict.core.utils import to_text
from scorecards.domain.model_ids import HOSTS
from scorecards.importers.otlp.spans import Attributes, Span, try_parse_json

type SpanKind = Literal["llm", "tool", "agent", "judge", "embedding", "other"]
type UsageValues = dict[str, float]  # keyed by the wire names of `CallUsage`

CASE_ID_ATTRIBUTE = "everdict.case_id"

_KIND_ATTRIBUTES = (
    "openinference.span.kind", "gen_ai.operation.name", "mlflow.spanType", "traceloop.span.kind", "llm.request.type",
)  # fmt: skip
_KINDS_BY_VALUE: dict[str, SpanKind] = {
    "llm": "llm", "chat": "llm", "chat_model": "llm", "completion": "llm", "text_completion": "llm",
    "generate_content": "llm", "tool": "tool", "execute_tool": "tool", "agent": "agent", "invoke_agent": "agent",
    "evaluator": "judge", "embedding": "embedding", "embeddings": "embedding",
    "chain": "other", "workflow": "other", "invoke_workflow": "other", "create_agent": "other",
    "retriever": "other", "retrieval": "other", "reranker": "other",
}  # fmt: skip
_ATTRIBUTES_BY_USAGE_FIELD = {
    "inputTokens": (
        "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt",
        "gen_ai.aggregated_usage.input_tokens", "mlflow.input_tokens",
    ),
    "cachedInputTokens": (
        "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.input_tokens.cached", "llm.token_count.prompt_details.cache_read",
        "mlflow.cache_read_input_tokens",
    ),
    "cacheWriteTokens": (
        "gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.cache_write_input_tokens",
        "llm.token_count.prompt_details.cache_write", "mlflow.cache_creation_input_tokens",
    ),
    "outputTokens": (
        "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion",
        "gen_ai.aggregated_usage.output_tokens", "mlflow.output_tokens",
    ),
    "reasoningTokens": (
        "gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
    "usd": ("llm.cost.total", "gen_ai.usage.cost", "gen_ai.cost.total_cost", "operation.cost", "mlflow.total_cost"),
    # The parts of "usd", for a span that has no total.
    "inputUsd": ("llm.cost.prompt", "gen_ai.usage.input_cost", "gen_ai.cost.input_cost", "mlflow.input_cost"),
    "outputUsd": ("llm.cost.completion", "gen_ai.usage.output_cost", "gen_ai.cost.output_cost", "mlflow.output_cost"),
}  # fmt: skip
_USAGE_ATTRIBUTES = frozenset(name for names in _ATTRIBUTES_BY_USAGE_FIELD.values() for name in names)
_COST_FIELDS = ("usd", "inputUsd", "outputUsd")
_PROVIDER_ATTRIBUTES = ("gen_ai.provider.name", "llm.provider", "mlflow.llm.provider", "gen_ai.system")
# The response's tier comes first, because a provider can serve a request at another tier than it asked for.
_SERVICE_TIER_ATTRIBUTES = (
    "openai.response.service_tier", "gen_ai.openai.response.service_tier", "gen_ai.response.service_tier",
    "openai.request.service_tier", "gen_ai.openai.request.service_tier", "gen_ai.request.service_tier",
)  # fmt: skip
_OLLAMA_PORT = "11434"
_REQUEST_SETTINGS = ("temperature", "top_p", "max_tokens", "reasoning_effort")
_TOOL_INPUT_ATTRIBUTES = (
    "gen_ai.tool.call.arguments", "input.value", "mlflow.spanInputs", "gcp.vertex.agent.tool_call_args",
    "traceloop.entity.input", "ai.toolCall.args",
)  # fmt: skip
_TOOL_OUTPUT_ATTRIBUTES = (
    "gen_ai.tool.call.result", "output.value", "mlflow.spanOutputs", "gcp.vertex.agent.tool_response",
    "traceloop.entity.output", "ai.toolCall.result",
)  # fmt: skip


class ToolExecution(NamedTuple):
    call_id: str
    arguments: Any
    result: Any


def find_value(attributes: Attributes, *names: str) -> Any:
    """Return the value of the first of `names` that is set and not empty."""
    for name in names:
        if (value := attributes.get(name)) not in (None, ""):
            return value
    return None


def find_text(attributes: Attributes, *names: str) -> str | None:
    """Like `find_value`, but return the value as text, or None if it is not a scalar."""
    value = find_value(attributes, *names)
    if not isinstance(value, str | int | float):
        return None
    return to_text(value).strip() or None


def parse_object(value: Any) -> Attributes:
    """Return `value`, which may be JSON text, if it is an object, and otherwise an empty dictionary."""
    value = try_parse_json(value)
    return value if isinstance(value, dict) else {}


def find_span_kind(span: Span) -> SpanKind | None:
    attributes = span.attributes
    if attributes.get("everdict.judge") in (True, "true"):
        return "judge"
    for name in _KIND_ATTRIBUTES:
        if name in attributes and (kind := _KINDS_BY_VALUE.get(str(attributes[name]).lower())):
            return kind
    return "tool" if "ai.toolCall.name" in attributes else None


def find_request_model(span: Span) -> str | None:
    model = find_text(span.attributes, "gen_ai.request.model", "llm.request.model_name")
    return model or find_text(_parse_request_body(span), "model")


def find_response_model(span: Span) -> str | None:
    return (
        find_text(span.attributes, "gen_ai.response.model", "llm.response.model_name", "llm.model_name")
        or find_text(parse_object(span.attributes.get("mlflow.spanOutputs")), "model")
        or find_text(span.attributes, "mlflow.llm.model")
    )


def find_provider(span: Span) -> str | None:
    """Return the seller. OpenAI's SDK reports "openai" for any compatible server, so the address comes first."""
    if find_text(span.attributes, "server.port") == _OLLAMA_PORT:
        return "ollama"
    domain_labels = (find_text(span.attributes, "server.address") or "").lower().split(".")
    if len(domain_labels) > 1 and domain_labels[-2] in HOSTS:
        return domain_labels[-2]
    provider = find_text(span.attributes, *_PROVIDER_ATTRIBUTES)
    return provider and provider.lower().removesuffix(".chat")  # the Vercel AI SDK appends the API's name


def find_service_tier(span: Span) -> str | None:
    response = parse_object(find_value(span.attributes, "mlflow.spanOutputs", "output.value"))
    return (
        find_text(response, "service_tier")
        or find_text(span.attributes, *_SERVICE_TIER_ATTRIBUTES)
        or find_text(_parse_request_body(span), "service_tier")
    )


def _parse_request_body(span: Span) -> Attributes:
    return parse_object(find_value(span.attributes, "llm.invocation_parameters", "mlflow.spanInputs"))


def extract_request_settings(span: Span) -> dict[str, str]:
    request = _parse_request_body(span)
    return {
        name: value
        for name in _REQUEST_SETTINGS
        if (value := find_text(span.attributes, f"gen_ai.request.{name}") or find_text(request, name))
    }


def extract_usage(span: Span) -> UsageValues:
    """Return the span's usage, in which the input includes cached tokens and the output includes reasoning tokens."""
    usage = _read_usage_attributes(span)
    input_usd, output_usd = usage.pop("inputUsd", None), usage.pop("outputUsd", None)
    if not usage.get("usd") and input_usd is not None and output_usd is not None:
        usage["usd"] = input_usd + output_usd
    for usage_field in ("usd", "cacheWriteTokens"):  # instrumentations write 0 for what they do not know
        if not usage.get(usage_field):
            usage.pop(usage_field, None)
    if not (usage.get("inputTokens") or usage.get("outputTokens")):  # as after a stream that reported no usage
        return {"usd": usage["usd"]} if "usd" in usage else {}
    return include_subtotals(usage)


def include_subtotals(usage: UsageValues) -> UsageValues:
    """Return a copy in which the input includes the cache's tokens and the output includes the reasoning tokens."""
    usage = dict(usage)
    cache_tokens = usage.get("cachedInputTokens", 0) + usage.get("cacheWriteTokens", 0)
    # Some providers exclude these from the total, which is evident only when they exceed it.
    for total_field, subtotal in (("inputTokens", cache_tokens), ("outputTokens", usage.get("reasoningTokens", 0))):
        if total_field in usage and subtotal > usage[total_field]:
            usage[total_field] += subtotal
    return usage


def _read_usage_attributes(span: Span) -> UsageValues:
    attributes = span.attributes
    for name in ("mlflow.chat.tokenUsage", "mlflow.llm.cost"):
        if name in attributes:
            attributes = attributes | {f"mlflow.{key}": value for key, value in parse_object(attributes[name]).items()}
    if _USAGE_ATTRIBUTES.isdisjoint(attributes):
        return {}
    usage: UsageValues = {}
    for usage_field, names in _ATTRIBUTES_BY_USAGE_FIELD.items():
        if attribute := next((name for name in names if attributes.get(name) not in (None, "")), None):
            value = try_parse_json(attributes[attribute])
            if (
                type(value) not in (int, float)
                or not 0 <= value <= 1e15
                or (usage_field not in _COST_FIELDS and value % 1)
            ):
                expected = "cost" if usage_field in _COST_FIELDS else "token count"
                raise InvalidInputError(
                    f"span {span.id[:32]}: {attribute} is {str(value)[:40]!r}, which is not a valid {expected}"
                )
            usage[usage_field] = value
    return usage


def get_tool_name(span: Span) -> str:
    return find_text(span.attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name") or span.name


def extract_tool_execution(span: Span) -> ToolExecution:
    return ToolExecution(
        call_id=find_text(span.attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id") or span.id,
        arguments=find_value(span.attributes, *_TOOL_INPUT_ATTRIBUTES),
        result=find_value(span.attributes, *_TOOL_OUTPUT_ATTRIBUTES),
    )
