"""The effects on the leaderboard page, for `view=grid`."""

from collections.abc import Sequence
from typing import Any

from everdict.core.errors import FieldError
from everdict.core.params import parse_params
from everdict.masking import MASKER
from leaderboard.domain.public import list_public_options
from leaderboard.domain.scope import DatasetScope
from leaderboard.presenters.effects import build_effects_view, describe_excluded_pairs
from leaderboard.schemas.effects import Effect, EffectsParams, EffectsResponse
from leaderboard.schemas.leaderboard import LeaderboardResponse
from leaderboard.services.effects import build_effects
from leaderboard.web.dataset_page import DatasetPageContext

_REFERENCE_PARAMS = ("referenceHarness", "referenceModel")


def build_effects_context(
    page_context: DatasetPageContext, scope: DatasetScope, leaderboard: LeaderboardResponse
) -> dict[str, Any]:
    """Return the context of `_effects.html`. Call it in the snapshot that loaded `scope`."""
    effects = _build_effects_with_fallback(page_context, scope)
    context: dict[str, Any] = {"excluded_pairs": describe_excluded_pairs(effects)}
    if not effects.reference:
        return context
    # The grid on the same page takes its spellings from the leaderboard, which has more runs.
    model_names = {scope.resolver.get_key(row.model): row.model for row in leaderboard.rows}
    for model in effects.models:
        model.name = model_names.get(model.id) or model.name
    view = build_effects_view(effects, MASKER.mask_name if page_context.share else str)
    effect_lists: tuple[Sequence[Effect], ...] = (effects.harnesses, effects.models)
    for param, items, rows in zip(_REFERENCE_PARAMS, effect_lists, view.rows.values(), strict=True):
        for item, row in zip(items, rows, strict=True):
            if not page_context.share or list_public_options([item.id]):
                query = page_context.request.GET.copy()
                query[param] = item.id
                row.url = f"?{query.urlencode()}"
    return context | {"effects": view}


def _build_effects_with_fallback(page_context: DatasetPageContext, scope: DatasetScope) -> EffectsResponse:
    """Use the default for a reference that is not in the fit, because changing another filter can remove it."""
    raw_params = page_context.get_raw_params()
    while True:
        try:
            return build_effects(scope, parse_params(EffectsParams, raw_params))
        except FieldError as error:
            if error.field not in _REFERENCE_PARAMS:
                raise
            del raw_params[error.field]
