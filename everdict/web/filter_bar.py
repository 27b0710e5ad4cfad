"""The filter bar above a page. Each filter sets one query parameter.

Options are rendered here, because `forms.Select` takes about 50 times as long on 1,000 options.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import ClassVar

from django.http import HttpRequest
from django.utils.safestring import SafeString

# Labels by value, or values that are their own labels.
type Options = Mapping[str, str] | Sequence[str]

_PAGINATION_PARAMS = {"cursor", "offset", "page"}


def _get_labels(options: Options, selected_values: Sequence[str]) -> dict[str, str]:
    """Return labels by value. A selected value that is not in `options` is appended, because a URL can contain any."""
    labels = dict(options) if isinstance(options, Mapping) else {option: option for option in options}
    for value in selected_values:
        labels.setdefault(value, value)
    return labels


@dataclass
class SelectFilter:
    kind: ClassVar[str] = "select"

    name: str
    label: str
    options: Options
    selected_value: str | None
    error: str = ""

    def render_options(self) -> SafeString:
        selected_values = [self.selected_value] if self.selected_value else []
        elements = []
        for value, label in _get_labels(self.options, selected_values).items():
            selected = " selected" if value in selected_values else ""
            elements.append(f'<option value="{escape(value)}"{selected}>{escape(label)}</option>')
        return SafeString("".join(elements))


@dataclass
class MultiSelectFilter:
    kind: ClassVar[str] = "multi_select"

    name: str
    label: str
    options: Options
    selected_values: Sequence[str]

    @property
    def selected_labels(self) -> list[str]:
        if not self.selected_values:
            return []
        labels = _get_labels(self.options, self.selected_values)
        return [label for value, label in labels.items() if value in self.selected_values]

    def render_options(self) -> SafeString:
        elements = []
        for value, label in _get_labels(self.options, self.selected_values).items():
            checked = " checked" if value in self.selected_values else ""
            checkbox = f'<input type="checkbox" name="{self.name}" value="{escape(value)}"{checked}>'
            elements.append(f"<label>{checkbox}{escape(label)}</label>")
        return SafeString("".join(elements))


@dataclass
class InputFilter:
    kind: ClassVar[str] = "input"

    name: str
    label: str
    input_type: str
    value: object
    placeholder: str = ""
    min_value: int | None = None
    error: str = ""

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value)


type Filter = SelectFilter | MultiSelectFilter | InputFilter


@dataclass
class FilterBar:
    filters: Sequence[Filter]
    hidden_params: list[tuple[str, str]]


def build_filter_bar(
    request: HttpRequest, filters: Sequence[Filter], extra_params: Mapping[str, str] | None = None
) -> FilterBar:
    """Submitting the bar sends `extra_params`, keeps the request's other parameters, and returns to the first page."""
    extra_params = extra_params or {}
    replaced_names = {item.name for item in filters} | _PAGINATION_PARAMS | extra_params.keys()
    hidden_params = [
        (name, value) for name, values in request.GET.lists() if name not in replaced_names for value in values
    ]
    return FilterBar(filters, [*hidden_params, *extra_params.items()])
