import pytest

from scorecards.importers.usage import parse_provider_usage

# The expected values are the input, cached, cache write, output and reasoning tokens.
USAGE_OBJECTS = {
    "OpenAI Chat Completions": (
        {
            "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120,
            "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 5},
        },
        (100, 60, None, 20, 5),
    ),
    "OpenAI Responses": (
        {
            "input_tokens": 100, "output_tokens": 20,
            "input_tokens_details": {"cached_tokens": 60}, "output_tokens_details": {"reasoning_tokens": 5},
        },
        (100, 60, None, 20, 5),
    ),
    "Anthropic": (
        {"input_tokens": 100, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 20},
        (190, 60, 30, 20, None),
    ),
    "Gemini": (
        {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 20, "thoughtsTokenCount": 5},
        (100, 60, None, 25, 5),
    ),
    "Bedrock": (
        {"inputTokens": 100, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30, "outputTokens": 20},
        (190, 60, 30, 20, None),
    ),
    "xAI": (
        {
            "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 125,
            "completion_tokens_details": {"reasoning_tokens": 5},
        },
        (100, None, None, 25, 5),
    ),
    "DeepSeek": (
        {"prompt_tokens": 100, "prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40, "completion_tokens": 20},
        (100, 60, None, 20, None),
    ),
    "Ollama": ({"prompt_eval_count": 100, "eval_count": 20}, (100, None, None, 20, None)),
    "LiteLLM": (
        {
            "prompt_tokens": 100, "completion_tokens": 20,
            "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30,
        },
        (100, 60, 30, 20, None),
    ),
    "LangChain": (
        {
            "input_tokens": 100, "output_tokens": 20,
            "input_token_details": {"cache_read": 60, "cache_creation": 30}, "output_token_details": {"reasoning": 5},
        },
        (100, 60, 30, 20, 5),
    ),
    "Vercel AI SDK": (
        {"inputTokens": 100, "cachedInputTokens": 60, "outputTokens": 20, "reasoningTokens": 5, "totalTokens": 120},
        (100, 60, None, 20, 5),
    ),
}  # fmt: skip


@pytest.mark.parametrize("provider", USAGE_OBJECTS)
def test_input_includes_the_cache_and_output_includes_reasoning(provider):
    document, expected_counts = USAGE_OBJECTS[provider]
    usage = parse_provider_usage(document)
    input_counts = (usage.input_tokens, usage.cached_input_tokens, usage.cache_write_tokens)
    assert (*input_counts, usage.output_tokens, usage.reasoning_tokens) == expected_counts


def test_one_hour_cache_writes_and_cost_are_read():
    document = {"input_tokens": 1, "cache_creation_input_tokens": 30, "cost": 0.5}
    usage = parse_provider_usage(document | {"cache_creation": {"ephemeral_1h_input_tokens": 10}})
    assert (usage.cache_write_1h_tokens, usage.usd) == (10, 0.5)


@pytest.mark.parametrize("document", [{}, {"input_tokens": "many"}, {"input_tokens": -1}, {"output_tokens": True}])
def test_object_without_a_valid_token_count_is_not_usage(document):
    assert parse_provider_usage(document) is None
