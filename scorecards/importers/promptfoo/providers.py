"""Extracts a promptfoo provider's model, settings and display name, without its secrets."""

import re
from typing import Any

from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.pricing import Route
from scorecards.importers.controls import Controls, compute_fingerprint
from scorecards.importers.promptfoo.schema import EvalConfig, Provider
from scorecards.importers.sellers import find_seller

type ProviderKey = tuple[str, str]

_URL_TYPES = {"http", "https", "ws", "wss", "webhook", "a2a", "n8n"}
_PROGRAM_TYPES = {"file", "exec", "python", "golang", "ruby", "package", "promptfoo", "mcp", "slack", "bedrock-agent"}
_GATEWAY_TYPES = {"cloudflare-gateway", "helicone"}
# The optional segments between the vendor and the model, which select one of the vendor's APIs.
_API_SEGMENTS = re.compile(
    r"^(?:(?:chat|completions?|messages|responses|converse|realtime|embeddings?|text-generation):)+"
)
_AGENT_SEGMENT = re.compile(
    r"(assistant|agents?|chatkit|codex(-sdk|-app-server|-desktop)?|claude-(agent-sdk|code)|sdk)(:|$)"
)
_OWNER_AND_MODEL = re.compile(r"\w[\w.-]*/[\w.:@/-]+(?<!\.js)(?<!\.ts)(?<!\.py)")
# An allowlist, because a provider's config also contains API keys and headers.
_STORED_SETTINGS = (
    "temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens",
    "frequency_penalty", "presence_penalty", "reasoning_effort", "effort", "verbosity", "max_turns",
    "reasoning.effort", "thinking.type", "thinking.budget_tokens", "generationConfig.temperature",
    "generationConfig.thinkingConfig.thinkingBudget", "generationConfig.thinkingConfig.thinkingLevel",
)  # fmt: skip
_HASHED_SETTINGS = ("tools", "functions", "response_format", "instructions", "systemInstruction")


def parse_model_id(provider_id: str) -> str | None:
    """Return "gpt-4o" for "openai:chat:gpt-4o", and None for a program, a URL or a vendor's agent."""
    if _OWNER_AND_MODEL.fullmatch(provider_id):  # some versions report OpenRouter's models in this form
        return provider_id
    provider_type, _, remainder = provider_id.partition(":")
    if provider_type in _URL_TYPES or provider_type in _PROGRAM_TYPES:
        return None
    if not re.fullmatch(r"[a-z\d-]+", provider_type) or _AGENT_SEGMENT.match(remainder):
        return None
    if provider_type in _GATEWAY_TYPES:
        return parse_model_id(remainder)
    return _API_SEGMENTS.sub("", f"{remainder}:").removesuffix(":") or None


def find_model(provider: Provider, resolver: ModelResolver) -> str | None:
    """Return the model in the provider's id, or else the one in its config."""
    configured_model = (provider.config or {}).get("model")
    model = parse_model_id(provider.id) or (configured_model if isinstance(configured_model, str) else None)
    if model and provider.id.startswith("openrouter:"):
        return resolver.get_canonical_id(f"openrouter/{model}")
    return model


def find_route(provider: Provider, model: str | None) -> Route:
    config = provider.config or {}
    provider_type, _, remainder = provider.id.partition(":")
    if provider_type in _GATEWAY_TYPES:
        provider_type = remainder.partition(":")[0]
    sections = (config, config.get("passthrough"))
    tiers = (section.get("service_tier") for section in sections if isinstance(section, dict))
    service_tier = next((tier for tier in tiers if isinstance(tier, str)), None)
    return Route(model, find_seller(provider_type, model or "", config.get("apiBaseUrl")), service_tier)


def redact_provider_id(provider_id: str) -> str:
    """Replace a URL with its host and a hash, and a command line with a hash. Either can contain a secret."""
    provider_type = provider_id.partition(":")[0]
    if provider_type in _URL_TYPES:
        host = re.search(r"//(?:[^/]*@)?([^/?#]*)", provider_id)
        return f"{host[1] if host else provider_type} #{compute_fingerprint(provider_id)}"
    if provider_type == "exec":
        return f"exec #{compute_fingerprint(provider_id)}"
    return provider_id


def extract_settings(config: dict[str, Any]) -> Controls:
    settings: Controls = {name: compute_fingerprint(config[name]) for name in _HASHED_SETTINGS if config.get(name)}
    for name in _STORED_SETTINGS:
        value: Any = config
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str | int | float):
            settings[name] = value
    return settings


def parse_provider(entry: Any) -> Provider | None:
    """Parse a config entry: an id, an object with an `id`, or an object that maps an id to its options."""
    if isinstance(entry, dict) and len(entry) == 1 and "id" not in entry:
        ((provider_id, options),) = entry.items()
        entry = options | {"id": provider_id} if isinstance(options, dict) else None
    if isinstance(entry, str):
        return Provider(entry)
    if not (isinstance(entry, dict) and isinstance(entry.get("id"), str)):
        return None
    label, config = entry.get("label"), entry.get("config")
    return Provider(entry["id"], label if isinstance(label, str) else None, config if isinstance(config, dict) else {})


def get_provider_key(provider: Provider) -> ProviderKey:
    """Return a key that matches a result's provider to its config entry, although they spell the id differently."""
    return provider.label or "", parse_model_id(provider.id) or provider.id


def group_configured_providers(config: EvalConfig) -> dict[ProviderKey, list[Provider]]:
    entries = config.providers or config.targets
    providers_by_key: dict[ProviderKey, list[Provider]] = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        if provider := parse_provider(entry):
            providers_by_key.setdefault(get_provider_key(provider), []).append(provider)
    return providers_by_key
