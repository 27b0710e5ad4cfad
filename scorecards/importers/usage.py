"""Converts the token counts that tools and model providers write to `Usage`."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from msgspec import structs

from scorecards.importers.values import sum_known
from scorecards.schemas.ingest import CallUsage, Usage

# Paths in a usage object, without letter case and underscores.
_INPUT_PATHS = ("prompttokens", "prompttokencount", "promptevalcount", "inputtokens", "requesttokens")
_OUTPUT_PATHS = ("completiontokens", "candidatestokencount", "evalcount", "outputtokens", "responsetokens")
_REASONING_PATHS = (
    "completiontokensdetails.reasoningtokens", "outputtokensdetails.reasoningtokens", "outputtokendetails.reasoning",
    "outputtokendetails.reasoningtokens", "reasoningtokens", "reasoningoutputtokens", "thoughtstokencount",
)  # fmt: skip
# The last of each is the name that Anthropic and Bedrock use beside an input count that excludes the cache.
_CACHE_READ_PATHS = (
    "prompttokensdetails.cachedtokens", "inputtokensdetails.cachedtokens", "inputtokendetails.cacheread",
    "inputtokendetails.cachereadtokens", "cachedcontenttokencount", "promptcachehittokens", "cachedinputtokens",
    "cachedtokens", "cachereadtokens", "cachereadinputtokens",
)  # fmt: skip
_CACHE_WRITE_PATHS = (
    "prompttokensdetails.cachewritetokens", "prompttokensdetails.cachecreationtokens",
    "inputtokensdetails.cachewritetokens", "inputtokendetails.cachecreation", "inputtokendetails.cachewritetokens",
    "cachewritetokens", "cachecreationinputtokens", "cachewriteinputtokens",
)  # fmt: skip
_SEPARATE_CACHE_PATHS = ("cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens")
_ONE_HOUR_WRITE_PATHS = (
    "cachecreation.ephemeral1hinputtokens",
    "prompttokensdetails.cachecreationtokendetails.ephemeral1hinputtokens",
)
_COST_PATHS = ("cost", "totalcost", "costusd", "totalcostusd", "usd")
_PATHS_BY_AMOUNT = (
    _INPUT_PATHS, _OUTPUT_PATHS, _REASONING_PATHS, _CACHE_READ_PATHS, _CACHE_WRITE_PATHS, _ONE_HOUR_WRITE_PATHS,
    _COST_PATHS,
)  # fmt: skip
_MAX_DEPTH = 3
_MAX_AMOUNT = 1e15


def build_usage(
    input_tokens: float | None,
    cached_tokens: float | None,
    output_tokens: float | None,
    usd: float | None,
    *,
    cache_write_tokens: float | None = None,
    input_excludes_cached: bool = False,
) -> Usage:
    """Return usage whose input includes the tokens that were read from and written to the cache.

    Tools write 0 for what they did not track, so a cost of 0, or token counts that are all 0, become unknown.
    """
    cache_tokens = (cached_tokens or 0) + (cache_write_tokens or 0)
    if not (input_tokens or cache_tokens or output_tokens):
        return Usage(usd=usd or None)
    if input_tokens is not None and (input_excludes_cached or cache_tokens > input_tokens):
        input_tokens += cache_tokens
    return Usage(
        _to_int(input_tokens),
        _to_int(cached_tokens),
        _to_int(output_tokens),
        usd=usd or None,
        cache_write_tokens=_to_int(cache_write_tokens or None),
    )


def parse_provider_usage(document: Mapping[str, Any]) -> Usage | None:
    """Read a usage object of a model provider or SDK. Return None if it has no token count.

    Covers OpenAI's two APIs, Anthropic, Gemini, Bedrock, DeepSeek, Ollama, LiteLLM, LangChain and the Vercel AI SDK.
    """
    amounts = _flatten_amounts(document)
    input_tokens, output_tokens, reasoning_tokens, cached_tokens, write_tokens, one_hour_tokens, usd = map(
        amounts.get, _select_paths(tuple(amounts))
    )
    if input_tokens is None and output_tokens is None:
        return None
    total_tokens = amounts.get("totaltokens")
    if input_tokens is not None:
        input_tokens += amounts.get("tooluseprompttokencount", 0)
    if reasoning_tokens:
        visible_tokens = (input_tokens or 0) + (output_tokens or 0)
        # Gemini and xAI count reasoning beside the output, and the other providers inside it.
        is_separate = "thoughtstokencount" in amounts or total_tokens == visible_tokens + reasoning_tokens
        if is_separate or reasoning_tokens > (output_tokens or 0):
            output_tokens = (output_tokens or 0) + reasoning_tokens
    # LiteLLM keeps Anthropic's cache fields, but includes them in `prompt_tokens`.
    excludes_cache = "prompttokens" not in amounts and not amounts.keys().isdisjoint(_SEPARATE_CACHE_PATHS)
    usage = build_usage(
        input_tokens,
        cached_tokens,
        output_tokens,
        usd,
        cache_write_tokens=write_tokens,
        input_excludes_cached=excludes_cache,
    )
    if usage.output_tokens is not None:
        usage.reasoning_tokens = _to_int(reasoning_tokens)
    if usage.cache_write_tokens:
        usage.cache_write_1h_tokens = _to_int(min(one_hour_tokens or 0, usage.cache_write_tokens) or None)
    return usage


@lru_cache(maxsize=256)  # the usage objects of one file have the same paths
def _select_paths(present_paths: tuple[str, ...]) -> tuple[str, ...]:
    """Return the first present path of each of `_PATHS_BY_AMOUNT`, or an absent one."""
    return tuple(next((path for path in paths if path in present_paths), paths[0]) for paths in _PATHS_BY_AMOUNT)


def _flatten_amounts(document: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    amounts: dict[str, float] = {}
    for key, value in document.items():
        path = prefix + key.replace("_", "").lower()
        if isinstance(value, dict) and prefix.count(".") + 1 < _MAX_DEPTH:
            amounts |= _flatten_amounts(value, f"{path}.")
        elif type(value) in (int, float) and 0 <= value <= _MAX_AMOUNT:
            amounts[path] = value
    return amounts


def sum_usages(usages: Iterable[CallUsage]) -> Usage:
    """Sum each token count and the cost. A field that no item has stays unknown."""
    field_count = len(CallUsage.__struct_fields__)
    return Usage(*map(sum_known, zip(*(structs.astuple(usage)[:field_count] for usage in usages), strict=True)))  # type: ignore[arg-type]


def _to_int(count: float | None) -> int | None:
    return None if count is None else int(count)
