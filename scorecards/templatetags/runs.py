import re

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from scorecards.domain.model_ids import find_hue
from scorecards.presenters import (
    format_change_value,
    format_failure_counts,
    format_model,
    format_prices,
    format_reliability,
    format_run_score,
)
lazy from scorecards.importers.base import Diagnostic

_OPTION_LABELS = {"cases": "Roster", "keep_both": "Keep both"}  # the others are the capitalized name
_PREVIEW_OPTIONS = ("headline", "columns", "directions")  # their controls are next to the message

register = template.Library()

register.filter("change_value", format_change_value)
register.filter("failure_counts", format_failure_counts)
register.filter("prices", format_prices)
register.filter("reliability", format_reliability)
register.filter("score", format_run_score)


@register.simple_tag(name="model_chip")
def render_model_chip(model: str | None, is_multi_model: bool = False) -> SafeString:
    """Render a model's name with its provider's color."""
    css_class = f"hue-{find_hue(model)}" if model and not is_multi_model else "none"
    return format_html('<span class="chip {}">{}</span>', css_class, format_model(model, is_multi_model))


@register.filter("linked")
def render_linked_text(text: str) -> str:
    """Render `text` as a link if all of it is an HTTP or HTTPS URL."""
    if re.fullmatch(r"https?://\S+", text, re.IGNORECASE):
        return format_html('<a href="{0}" rel="nofollow noopener noreferrer">{0}</a>', text)
    return text


@register.filter("diagnostic")
def format_diagnostic(diagnostic: Diagnostic) -> str:
    """Refer to the import options that resolve `diagnostic` by their labels on the upload page."""
    options = [option for option in diagnostic.options if option not in _PREVIEW_OPTIONS]
    labels = " and ".join(f"“{_OPTION_LABELS.get(option, option.title())}”" for option in options)
    return f"{diagnostic.message} (see {labels} above)" if labels else diagnostic.message
