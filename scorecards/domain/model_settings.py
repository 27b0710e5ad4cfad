"""A workspace's model aliases and private prices."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from everdict.core.errors import FieldError
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.pricing import PrivatePrices, find_private_price
from scorecards.schemas.edits import MAX_MODEL_SETTINGS, ModelSettingsResponse


@dataclass(frozen=True)
class ModelRules:
    resolver: ModelResolver
    prices: PrivatePrices

    def differs_for(self, other: ModelRules, models: Iterable[str]) -> bool:
        """Return whether `other` gives any of `models` another identity or another price."""
        return any(
            self.resolver.get_canonical_id(model) != other.resolver.get_canonical_id(model)
            or find_private_price(self.prices, self.resolver.get_key(model))
            != find_private_price(other.prices, other.resolver.get_key(model))
            for model in models
        )


def build_model_rules(settings: ModelSettingsResponse, base_resolver: ModelResolver) -> ModelRules:
    """Raise FieldError if the settings contradict each other."""
    for name, items in (("aliases", settings.aliases), ("prices", settings.prices)):
        if len(items) > MAX_MODEL_SETTINGS:
            raise FieldError(name, f"exceeds the limit of {MAX_MODEL_SETTINGS:,} items")
    targets = _index_by_key("aliases", settings.aliases, base_resolver)
    aliases = {key: _follow_aliases(key, targets, base_resolver) for key in targets}
    resolver = replace(base_resolver, aliases=frozendict(aliases))
    return ModelRules(resolver, frozendict(_index_by_key("prices", settings.prices, resolver)))


def _index_by_key[T](field: str, items: dict[str, T], resolver: ModelResolver) -> dict[str, T]:
    names: dict[str, str] = {}
    for name in items:
        if not name.strip():
            raise FieldError(field, "a model name must not be blank")
        if (other := names.setdefault(resolver.get_key(name), name)) != name:
            raise FieldError(field, f"{other!r} and {name!r} are the same model; remove one")
    return {key: items[name] for key, name in names.items()}


def _follow_aliases(key: str, targets: dict[str, str], resolver: ModelResolver) -> str:
    visited_keys, target = {key}, targets[key]
    while (target_key := resolver.get_key(target)) in targets:
        if target_key in visited_keys:
            raise FieldError("aliases", f"{target!r} is an alias of itself, directly or through other aliases")
        visited_keys.add(target_key)
        target = targets[target_key]
    if not target.strip():
        raise FieldError("aliases", "a model name must not be blank")
    return resolver.get_canonical_id(target)
