"""Model id normalization: which spellings name the same model, and which model a run used."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from scorecards.schemas.ingest import ModelResolution

UNKNOWN_MODEL = "unknown"
OPENROUTER_HARNESSES = frozenset({"cline", "goose", "kilo", "opencode", "pi", "gg"})
# These run a model on the user's own hardware.
LOCAL_RUNTIMES = frozenset({
    "ollama", "ollama_chat", "vllm", "hosted_vllm", "sglang", "hf", "lm_studio", "lmstudio", "llamafile", "llama.cpp",
    "llama-cpp-python", "local", "localai",
})  # fmt: skip
# These sell other makers' open models at prices of their own.
HOSTS = frozenset({
    "groq", "together", "together_ai", "togetherai", "fireworks", "fireworks_ai", "cerebras", "deepinfra", "sambanova",
    "novita", "nebius", "hyperbolic", "baseten", "replicate", "nvidia_nim", "cloudflare", "huggingface", "ovhcloud",
})  # fmt: skip
VENDORS = LOCAL_RUNTIMES | HOSTS | {
    "anthropic", "openai", "google", "gemini", "deepseek", "deepseek-ai", "mistral", "mistralai", "meta", "meta-llama",
    "moonshot", "moonshotai", "qwen", "dashscope", "alibaba", "x-ai", "xai", "grok", "z-ai", "zai", "zai-org",
    "minimax", "minimaxai", "cohere", "cohere_chat", "perplexity", "amazon",
    "azure", "azure_ai", "azureai", "azure_openai", "bedrock", "bedrock_converse", "amazon-bedrock", "vertex",
    "vertex_ai", "vertex_ai_beta", "vertexai", "google-vertex", "google_vertexai", "google-gla", "google_genai",
    "openai-api", "openai-chat", "openai-responses", "openrouter", "litellm", "litellm_proxy", "vercel_ai_gateway",
    "github_copilot", "github-copilot",
}  # fmt: skip

_ROUTING_TAG = re.compile(r"(?<=.):(?!\d|thinking$)[^:/]+$")
_FIRST_SEGMENT = re.compile(r"([^/:]+)[/:](?=[^/:])")
_API_NAMES = frozenset({"chat", "responses", "messages", "converse", "invoke"})  # can follow a vendor
# The resource paths of Google, Fireworks, Cloudflare and Bedrock.
_RESOURCE_PATH = re.compile(
    r"^(?:models/|(?:projects/[^/]+/locations/[^/]+/)?publishers/[^/]+/models/|accounts/fireworks/models/|@cf/"
    r"|arn:aws:bedrock:[^/]*:(?:foundation-model|inference-profile)/)(?=.)"
)
_BEDROCK_ID = re.compile(
    r"^(?:[a-z-]+\.)?(?:anthropic|meta|mistral|openai|qwen|amazon|cohere|moonshot|moonshotai)\.(?=[a-z])"
    r"(.+?)(?:(?<=\d)-v\d+|-v?\d+:\d+)?$"
)
_VERTEX_DATE = re.compile(r"(?:-v\d)?@(?=20\d{6}$)")
_CLAUDE_VERSION_FIRST = re.compile(r"\bclaude-(\d{1,2}(?:-\d{1,2})?)-(opus|sonnet|haiku)\b")
# A snapshot is a full date, a month and day (`-0709`), a year and month (`-2507`), or Google's `-001`.
_SNAPSHOT = re.compile(
    r"(.+?)(?:-0)?(?:-latest|-(20\d{6})|-(20\d\d)-(\d\d)-(\d\d)"
    r"|-((?:0[1-9]|1[0-2])[0-3]\d|2[3-9](?:0[1-9]|1[0-2])|00\d))?",
    re.DOTALL,
)
# A provider's index in this mapping is its hue.
_PROVIDER_PATTERNS = {
    "anthropic": r"claude",
    "openai": r"(chat)?gpt|o\d|codex",
    "google": r"gemini|gemma",
    "meta": r"(meta-)?llama",
    "mistral": r"(mi[sx]|dev|code|magi)s?tral",
    "deepseek": r"deepseek",
    "qwen": r"qw(en|q)",
    "moonshot": r"kimi",
    "x-ai": r"grok",
    "z-ai": r"glm",
}
_HUE_COUNT = 14
NO_ALIASES: frozendict[str, str] = frozendict()


@dataclass(frozen=True)
class ModelResolver:
    openrouter_harnesses: frozenset[str] = OPENROUTER_HARNESSES
    vendors: frozenset[str] = VENDORS
    aliases: frozendict[str, str] = NO_ALIASES  # canonical ids, by the key of the name that stands for each

    def get_canonical_id(self, model: str, harness_id: str = "") -> str:
        """Return `model` without OpenRouter's prefix and routing tag, or the model that it is an alias of."""
        model = model.strip()
        unprefixed = model.removeprefix("openrouter/") or model
        uses_openrouter = unprefixed != model or harness_id in self.openrouter_harnesses
        has_tag = uses_openrouter and unprefixed.partition(":")[0].lower() not in self.vendors  # not `openai:gpt-5`
        canonical_id = _ROUTING_TAG.sub("", unprefixed) if has_tag else unprefixed
        return (
            self.aliases.get(_compute_key(canonical_id, self.vendors), canonical_id) if self.aliases else canonical_id
        )

    def get_key(self, model: str | None) -> str:
        """Return the key that all spellings of `model` share, or "" for no model."""
        return _compute_key(self.get_canonical_id(model), self.vendors) if model else ""

    def select_keys(self, models: Iterable[str], stored_keys: Iterable[str]) -> set[str]:
        """Return those of `stored_keys` that a `model` filter selects.

        An undated name also selects its dated snapshots, and "unknown" selects runs without a model.
        """
        filter_keys = {self.get_key(model) for model in models}
        return {
            key
            for key in stored_keys
            if (key or UNKNOWN_MODEL) in filter_keys or any(is_snapshot_of(key, name) for name in filter_keys)
        }

    def could_match(self, model: str, key: str, *, is_finished: bool) -> bool:
        """Like `select_keys` for one run. An unfinished run may not yet have observed which snapshot it uses."""
        if self.select_keys([model], [key]):
            return True
        return not is_finished and (not key or is_same_model(key, self.get_key(model)))

    def resolve_models(self, harness_id: str, declared: str | None, call_counts: Mapping[str, int]) -> ModelResolution:
        declared = declared if declared and declared.strip() else None
        declared_id = self.get_canonical_id(declared, harness_id) if declared else None
        observed_id = self._find_most_called(harness_id, call_counts)
        has_drift = bool(
            observed_id and declared_id and not is_same_model(self.get_key(observed_id), self.get_key(declared_id))
        )
        return ModelResolution(
            observed=sorted(call_counts),
            declared=declared,
            primary=observed_id or declared_id,
            drift=has_drift,
            calls=dict(sorted(call_counts.items())),
        )

    def _find_most_called(self, harness_id: str, call_counts: Mapping[str, int]) -> str | None:
        """Return the most used spelling of the most called model. Ties are broken alphabetically."""
        spellings_by_key: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for model, count in call_counts.items():
            canonical_id = self.get_canonical_id(model, harness_id)
            spellings_by_key[self.get_key(canonical_id)][canonical_id] += count
        candidates = [
            (-spellings.total(), min(spellings, key=lambda name: (-spellings[name], name)))
            for spellings in spellings_by_key.values()
        ]
        return min(candidates)[1] if candidates else None


@lru_cache(maxsize=4096)
def _compute_key(canonical_id: str, vendors: frozenset[str]) -> str:
    name, prefixes = _RESOURCE_PATH.sub("", canonical_id.lower()), vendors
    while (segment := _FIRST_SEGMENT.match(name)) and segment[1] in prefixes:
        name, prefixes = _RESOURCE_PATH.sub("", name[segment.end() :]), vendors | _API_NAMES
    name = _VERTEX_DATE.sub("-", _BEDROCK_ID.sub(r"\1", name))
    name = (name.removesuffix("-v1:0") or name).replace(".", "-")
    return _CLAUDE_VERSION_FIRST.sub(r"claude-\2-\1", name)


def is_same_model(first_key: str, second_key: str) -> bool:
    """Return whether two keys differ at most by an owner or a snapshot date that only one of them has."""
    first_owners, first_name, first_date = _split_key(first_key)
    second_owners, second_name, second_date = _split_key(second_key)
    owner_pairs = zip(reversed(first_owners), reversed(second_owners), strict=False)
    dates_match = first_date == second_date or not (first_date and second_date)
    return first_name == second_name and dates_match and all(first == second for first, second in owner_pairs)


def is_snapshot_of(key: str, undated_key: str) -> bool:
    owners, name, date = _split_key(key)
    return bool(date) and (owners, name, "") == _split_key(undated_key)


@lru_cache(maxsize=4096)
def _split_key(key: str) -> tuple[list[str], str, str]:
    """Return the owner segments, the name, and the snapshot date or ""."""
    *owners, name = key.split("/")
    match = _SNAPSHOT.fullmatch(name)
    return (owners, match[1], "".join(filter(None, match.groups()[1:]))) if match else (owners, name, "")


@lru_cache(maxsize=4096)
def find_provider(model: str | None) -> str | None:
    """Return who makes `model`: by its family, else its owner, else the first word of its name."""
    if not model:
        return None
    *owners, name = ModelResolver().get_key(model).split("/")
    for provider, pattern in _PROVIDER_PATTERNS.items():
        if re.match(pattern, name):
            return provider
    return owners[-1] if owners else re.split(r"[-_:\d]", name)[0] or name


def has_known_family(name: str) -> bool:
    """Return whether `name` is a model of a well-known provider, as opposed to any other text."""
    return find_provider(name) in _PROVIDER_PATTERNS


def find_hue(model: str | None) -> int | None:
    """Return the color of the model's provider, as an index into the stylesheet's `--hue-N` properties."""
    provider = find_provider(model)
    if provider is None:
        return None
    if provider in _PROVIDER_PATTERNS:
        return list(_PROVIDER_PATTERNS).index(provider)
    return zlib.crc32(provider.encode()) % _HUE_COUNT
