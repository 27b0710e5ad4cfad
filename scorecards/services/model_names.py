"""Lists the model names in a workspace's runs, with their prices."""

from collections import Counter

from django.utils import timezone

from everdict.db import read_snapshot
from everdict.workspaces.models import Workspace
from scorecards.domain.pricing import PriceTable, Route, find_private_price
from scorecards.models import Scorecard
from scorecards.schemas.edits import ModelPrice
from scorecards.schemas.model_names import ModelName, ModelNameListResponse
from scorecards.storage.model_settings import load_model_rules


def list_model_names(workspace: Workspace) -> ModelNameListResponse:
    """Return the names without a price first, and then those with the most runs."""
    rows = Scorecard.objects.visible_in(workspace).values_list("declared_model", "models", "usage_models")
    run_counts: Counter[str] = Counter()
    with read_snapshot():
        rules = load_model_rules(workspace.pk)
        for declared_model, resolution, usage_models in rows.iterator():
            run_counts.update({declared_model, *(resolution or {}).get("observed", ()), *usage_models})
    table = PriceTable(timezone.now(), rules.resolver, rules.prices)
    names = [_build_model_name(name, run_count, table) for name, run_count in run_counts.items() if name.strip()]
    return ModelNameListResponse(results=sorted(names, key=lambda item: (bool(item.price), -item.runs, item.name)))


def _build_model_name(name: str, run_count: int, table: PriceTable) -> ModelName:
    key = table.resolver.get_key(name)
    item = ModelName(name=name, model=key, runs=run_count, price=None, price_source=None)
    if private_price := find_private_price(table.private_prices, key):
        item.price, item.price_source = private_price, "private"
    elif prices := table.find_prices(Route(name)):
        all_tiers = (prices.input, prices.output, prices.cached_input, prices.cache_write)
        item.price, item.price_source = ModelPrice(*(round(tiers[0][1] * 1e6, 6) for tiers in all_tiers)), "list"
    return item
