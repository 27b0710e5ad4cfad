"""List prices from the offline table of genai-prices, whose own calculator is too slow for 5,000 calls per run."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

lazy from genai_prices.data_snapshot import get_snapshot

from scorecards.domain.model_ids import HOSTS, LOCAL_RUNTIMES, NO_ALIASES, ModelResolver, is_snapshot_of
from scorecards.schemas.attempts import ComputedUsage
from scorecards.schemas.edits import ModelPrice
from scorecards.schemas.ingest import CallUsage

# A free route, an Ollama tag such as `:8b`, or a file on the user's machine.
_UNPRICED_MODEL = re.compile(r":(free|latest|(\d+x)?[\d.]+b\b.*)$|^[/.~]|gguf", re.IGNORECASE)
_STANDARD_SERVICE_TIERS = ("default", "standard", "standard_only", "auto", "on_demand")
# The id in genai-prices, for sellers that SDKs spell differently.
_SELLER_IDS = {"together_ai": "together", "togetherai": "together", "fireworks_ai": "fireworks", "grok": "x-ai"}

type PriceTiers = tuple[tuple[float, float], ...]  # ascending (input token threshold, USD per token)
type PrivatePrices = frozendict[str, ModelPrice]  # by model key

NO_PRIVATE_PRICES: PrivatePrices = frozendict()


class Route(NamedTuple):
    """What a price depends on. Without `provider`, a prefix of `model` names the seller, or else its maker sells it."""

    model: str | None
    provider: str | None = None
    service_tier: str | None = None


@dataclass(frozen=True, slots=True)
class TokenPrices:
    input: PriceTiers
    cached_input: PriceTiers
    cache_write: PriceTiers
    cache_write_1h: PriceTiers
    output: PriceTiers

    def compute_cost(self, usage: CallUsage | ComputedUsage, *, is_single_call: bool) -> float:
        """Return the cost in USD. A tier depends on one call's input, so a sum over calls pays the base price."""
        input_tokens, cached_tokens = usage.input_tokens or 0, usage.cached_input_tokens or 0
        write_tokens, context_size = usage.cache_write_tokens or 0, input_tokens if is_single_call else 0
        cost = (
            (input_tokens - cached_tokens - write_tokens) * _select_price(self.input, context_size)
            + cached_tokens * _select_price(self.cached_input, context_size)
            + (usage.output_tokens or 0) * _select_price(self.output, context_size)
        )
        if write_tokens:
            one_hour_tokens = usage.cache_write_1h_tokens or 0
            cost += (write_tokens - one_hour_tokens) * _select_price(self.cache_write, context_size)
            cost += one_hour_tokens * _select_price(self.cache_write_1h, context_size)
        return cost


def _select_price(tiers: PriceTiers, context_size: float) -> float:
    if len(tiers) > 1:
        for threshold, price in reversed(tiers):
            if context_size > threshold:
                return price
    return tiers[0][1]


@dataclass(frozen=True)
class PriceTable:
    """The list prices at `effective_at`, and a workspace's own. Two tables are equal if they give the same prices."""

    effective_at: datetime
    resolver: ModelResolver = field(default_factory=ModelResolver)
    private_prices: PrivatePrices = NO_PRIVATE_PRICES
    _cache: dict[tuple[str | None, ...], TokenPrices | None] = field(default_factory=dict, compare=False)

    @cached_property
    def list_table(self) -> PriceTable:
        """The table without a workspace's model settings, which is this one if there are none."""
        if not (self.private_prices or self.resolver.aliases):
            return self
        return PriceTable(self.effective_at, replace(self.resolver, aliases=NO_ALIASES))

    def find_prices(self, route: tuple[str | None, ...]) -> TokenPrices | None:
        """`route` has the fields of `Route`. It is a plain tuple because one is built for every model call."""
        if route not in self._cache:
            self._cache[route] = self._build_prices(Route(*route))
        return self._cache[route]

    def _build_prices(self, route: Route) -> TokenPrices | None:
        if private := find_private_price(self.private_prices, self.resolver.get_key(route.model)):
            cached_price = private.input if private.cached_input is None else private.cached_input
            write_price = private.input if private.cache_write is None else private.cache_write
            return TokenPrices(*map(_to_tiers, (private.input, cached_price, write_price, write_price, private.output)))
        model_info = _find_model_info(route.model, route.provider, self.resolver) if route.model else None
        prices = model_info and _find_tier_prices(model_info, route.service_tier, self.effective_at)
        if prices is None or prices.input_mtok is None or prices.output_mtok is None:
            return None
        cached_price = prices.input_mtok if prices.cache_read_mtok is None else prices.cache_read_mtok
        write_price = prices.input_mtok if prices.cache_write_mtok is None else prices.cache_write_mtok
        one_hour_price = prices.cache_write_1h_mtok or write_price
        return TokenPrices(
            *map(_to_tiers, (prices.input_mtok, cached_price, write_price, one_hour_price, prices.output_mtok))
        )


def find_private_price(prices: PrivatePrices, model_key: str) -> ModelPrice | None:
    """The price of an undated name also applies to its dated snapshots."""
    return prices.get(model_key) or next((prices[key] for key in prices if is_snapshot_of(model_key, key)), None)


def _find_tier_prices(model_info: Any, service_tier: str | None, effective_at: datetime) -> Any:
    """Return None for a service tier without a known price, which the standard price would misstate."""
    service_tier = (service_tier or "default").lower()
    if service_tier in _STANDARD_SERVICE_TIERS:
        return model_info.get_prices(effective_at)
    context = {"processing": "batch"} if service_tier == "batch" else {"service_tier": service_tier}
    # The table dates a tier from when its price was recorded, and not from when the tier was introduced.
    for timestamp in (effective_at, datetime.now(UTC)):
        if (prices := model_info.get_prices(timestamp, context)) != model_info.get_prices(timestamp):
            return prices
    return None


def _to_tiers(price: Any) -> PriceTiers:
    """Convert a genai-prices price per million tokens, which is a number or has `base` and `tiers`."""
    tiers = [(0, getattr(price, "base", price)), *((tier.start, tier.price) for tier in getattr(price, "tiers", ()))]
    return tuple((threshold, float(usd_per_million) / 1e6) for threshold, usd_per_million in tiers)


@lru_cache(maxsize=1024)
def _find_model_info(model: str, provider: str | None, resolver: ModelResolver) -> Any:
    prefix, routed_model = re.match(r"(?:([^/:]+)[/:])?(.*)", model.lower(), re.DOTALL).groups()  # type: ignore[union-attr]
    offers = [(provider.lower(), model.lower())] if provider else []
    offers += [(prefix, routed_model)] if prefix else []
    sellers = {seller for seller, _ in offers}
    if _UNPRICED_MODEL.search(model) or not sellers.isdisjoint(LOCAL_RUNTIMES):
        return None
    canonical_id = resolver.get_canonical_id(model)
    names = (canonical_id.rpartition("/")[2], resolver.get_key(canonical_id))
    # A host sets its own price. Other sellers, such as clouds and gateways, charge about the maker's.
    hosted_offers = [offer for offer in offers if offer[0] in HOSTS]
    candidates: list[tuple[str | None, str]] = [*(hosted_offers or offers)]
    candidates += [(hosted_offers[0][0] if hosted_offers else None, name) for name in names]
    for seller, name in candidates:
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, seller and _SELLER_IDS.get(seller, seller), None)[1]
    return None
