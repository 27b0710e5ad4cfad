"""Finds who sold a model's tokens, from a tool's name for the provider and the URL that it called."""

import re
from typing import Any

from scorecards.domain.model_ids import HOSTS, LOCAL_RUNTIMES

_SELLER_ALIASES = {
    "vllm-completions": "vllm", "transformer_lens": "local", "nnterp": "local", "transformers": "local",
    "llama": "llama.cpp", "docker": "local", "sagemaker": "local", "hf-inference-providers": "huggingface",
    "cloudflare-ai": "cloudflare", "nvidia": "nvidia_nim",
}  # fmt: skip
_LOOPBACK_URL = re.compile(r"https?://(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\]|host\.docker\.internal)(:\d+)?(/|$)")
_PROPRIETARY_MODEL = re.compile(r"\b((chat)?gpt-\d|o\d\b|claude|gemini|grok)", re.IGNORECASE)


def find_seller(provider: str, model: str, base_url: Any = None) -> str | None:
    """Return the host or local runtime that served `model`, or None if its maker's price applies."""
    seller = _SELLER_ALIASES.get(provider, provider)
    if seller in HOSTS or seller in LOCAL_RUNTIMES:
        return seller
    # A local server that answers for a proprietary model is a proxy.
    is_local_server = isinstance(base_url, str) and _LOOPBACK_URL.match(base_url)
    return "local" if is_local_server and not _PROPRIETARY_MODEL.search(model) else None
