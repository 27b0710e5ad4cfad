"""The only reader of the settings that affect model resolution."""

from django.conf import settings

from scorecards.domain.model_ids import OPENROUTER_HARNESSES, VENDORS, ModelResolver


def get_model_resolver() -> ModelResolver:
    harnesses, vendors = settings.EVERDICT_OPENROUTER_HARNESSES, settings.EVERDICT_MODEL_VENDORS
    return ModelResolver(
        OPENROUTER_HARNESSES if harnesses is None else frozenset(harnesses),
        VENDORS if vendors is None else frozenset(vendors),
    )
