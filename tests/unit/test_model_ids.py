from collections import Counter

import pytest

from scorecards.domain.model_ids import ModelResolver, find_provider

resolver = ModelResolver()


@pytest.mark.parametrize(
    ("harness", "declared_model", "called_models", "expected_primary", "expected_drift"),
    [
        ("any", None, ["b", "a"], "a", False),
        ("any", None, ["b", "a", "b"], "b", False),
        ("any", None, [], None, False),
        ("any", "gpt-4o", [], "gpt-4o", False),
        ("any", "gpt-4o", ["gpt-4o-2024-08-06"], "gpt-4o-2024-08-06", False),
        ("any", "gpt-4o", ["gpt-4o-mini"], "gpt-4o-mini", True),
        ("any", "gpt-4o-2024-05-13", ["gpt-4o-2024-08-06"], "gpt-4o-2024-08-06", True),
        ("any", "o3-20250416", ["o3-2025-04-16"], "o3-2025-04-16", False),
        ("any", "claude-opus-4-8", ["openrouter/anthropic/claude-opus-4.8"], "anthropic/claude-opus-4.8", False),
        ("any", "claude-sonnet-4-0", ["claude-sonnet-4-20250514"], "claude-sonnet-4-20250514", False),
        ("any", "claude-sonnet-4", ["claude-sonnet-4-5-20250929"], "claude-sonnet-4-5-20250929", True),
        ("any", "claude-3-5-haiku-latest", ["claude-3-5-haiku@20241022"], "claude-3-5-haiku@20241022", False),
        ("any", "coder", ["someone/coder"], "someone/coder", False),
        ("any", "other/coder", ["someone/coder"], "someone/coder", True),
        ("kilo", None, ["deepseek/deepseek-v4:free"], "deepseek/deepseek-v4", False),
        ("kilo", None, ["anthropic/claude-3.7-sonnet:thinking"], "anthropic/claude-3.7-sonnet:thinking", False),
        ("codex", None, ["deepseek/deepseek-v4:free"], "deepseek/deepseek-v4:free", False),
        ("codex", None, ["openrouter/deepseek/deepseek-v4:free"], "deepseek/deepseek-v4", False),
        ("opencode", None, ["ollama/qwen3:8b"], "ollama/qwen3:8b", False),
        ("any", None, ["z", "z", "z", "openai/gpt-5", "openai/gpt-5", "GPT-5", "gpt-5"], "openai/gpt-5", False),
    ],
)
def test_resolver_selects_primary_model_and_detects_drift(
    harness, declared_model, called_models, expected_primary, expected_drift
):
    resolution = resolver.resolve_models(harness, declared_model, Counter(called_models))
    assert resolution.primary == expected_primary
    assert resolution.drift == expected_drift
    assert resolution.observed == sorted(set(called_models))


@pytest.mark.parametrize(
    ("model_id", "expected_key"),
    [
        ("Claude-4-Sonnet-20250514", "claude-sonnet-4-20250514"),
        ("claude-3.5-sonnet", "claude-sonnet-3-5"),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929"),
        ("anthropic.claude-3-5-sonnet-20241022-v2:0", "claude-sonnet-3-5-20241022"),
        ("openai/z-ai/glm-5", "glm-5"),
        ("agentica-org/DeepSWE", "agentica-org/deepswe"),
        ("openai/", "openai/"),
        ("gemini", "gemini"),
    ],
)
def test_key_normalizes_model_id(model_id, expected_key):
    assert resolver.get_key(model_id) == expected_key


@pytest.mark.parametrize(
    ("model_id", "expected_provider"),
    [
        ("azure/gpt-5", "openai"),
        ("o3", "openai"),
        ("bedrock/us.anthropic.claude-opus-4-6-v1", "anthropic"),
        ("acme/thing-2", "acme"),
        ("novel-7b", "novel"),
        (None, None),
    ],
)
def test_provider_ignores_routing_prefix(model_id, expected_provider):
    assert find_provider(model_id) == expected_provider


@pytest.mark.parametrize(
    "spellings",
    [
        ["grok-4", "xai/grok-4", "grok/grok-4", "openrouter/x-ai/grok-4", "xai:grok-4", "litellm_proxy/xai/grok-4"],
        [
            "claude-sonnet-4-5-20250929",
            "vertex_ai/claude-sonnet-4-5@20250929",
            "anthropic/vertex/claude-sonnet-4-5@20250929",
            "anthropic:messages:claude-sonnet-4-5-20250929",
            "bedrock/converse/global.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        ],
        [
            "gemini-2.5-pro",
            "models/gemini-2.5-pro",
            "google-gla:gemini-2.5-pro",
            "projects/p/locations/us/publishers/google/models/gemini-2.5-pro",
        ],
        [
            "gpt-oss-120b",
            "groq/openai/gpt-oss-120b",
            "fireworks_ai/accounts/fireworks/models/gpt-oss-120b",
            "openai.gpt-oss-120b-1:0",
            "@cf/openai/gpt-oss-120b",
        ],
        ["gpt-5", "openai/responses/gpt-5", "openai/azure/gpt-5", "openai:chat:gpt-5", "github_copilot/gpt-5"],
    ],
)
def test_spellings_of_sdks_and_gateways_share_a_key(spellings):
    assert {resolver.get_key(spelling) for spelling in spellings} == {resolver.get_key(spellings[0])}


@pytest.mark.parametrize(
    ("declared_model", "called_model", "expected_drift"),
    [
        ("grok-4", "grok-4-0709", False),
        ("gemini-2.0-flash", "gemini-2.0-flash-001", False),
        ("mistral-large-latest", "mistral-large-2411", False),
        ("gpt-4-0314", "gpt-4-0613", True),
        ("llama3-8b", "llama3-8b-8192", True),
        ("qwen3:8b", "qwen3:32b", True),
        ("ft:gpt-4o:acme:one", "ft:gpt-4o:acme:two", True),
    ],
)
def test_short_snapshot_suffix_is_not_drift(declared_model, called_model, expected_drift):
    assert resolver.resolve_models("any", declared_model, {called_model: 1}).drift == expected_drift
