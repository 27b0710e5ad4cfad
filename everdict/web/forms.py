"""Form rendering, the rule for stale forms, and a formset for rows that a script can clone."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.forms import BaseFormSet, Form
from django.forms.formsets import INITIAL_FORM_COUNT, TOTAL_FORM_COUNT
from django.forms.renderers import TemplatesSetting
from django.http import QueryDict

from everdict.core.errors import ConflictError
from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest

STALE_FORM_MESSAGE = (
    "Not saved: these values were changed after this form was loaded. "
    "Open the page again to see the changes, or save again to overwrite them."
)


def compute_revision(stored_values: object) -> str:
    """Return the value of an edit form's hidden `revision` field."""
    return compute_digest(encode_json(stored_values))


def validate_revision(data: Mapping[str, Any], stored_values: object, changed_labels: Sequence[str] = ()) -> None:
    """Reject a form that was loaded with other values, so that an older tab cannot revert a later change."""
    if "revision" in data and data["revision"] != compute_revision(stored_values):
        details = f" That would overwrite these fields: {', '.join(changed_labels)}." if changed_labels else ""
        raise ConflictError(STALE_FORM_MESSAGE + details)


class FormRenderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class UnprefixedFormSet(BaseFormSet):  # type: ignore[type-arg]
    """A formset whose forms share their field names, so a page needs no management form and no row numbers.

    The browser sends each field once per row, in document order. Blank rows are ignored.
    """

    form: type[Form]

    def __init__(self, data: QueryDict | None = None, **kwargs: Any) -> None:
        self.rows: list[dict[str, str]] = []
        management_data = None
        if data is not None:
            names = list(self.form.base_fields)
            for values in zip(*(data.getlist(name) for name in names), strict=False):
                if any(value.strip() for value in values):
                    self.rows.append(dict(zip(names, values, strict=True)))
            prefix = self.get_default_prefix()
            management_data = {f"{prefix}-{name}": len(self.rows) for name in (TOTAL_FORM_COUNT, INITIAL_FORM_COUNT)}
        super().__init__(management_data, auto_id="", **kwargs)

    def add_prefix(self, index: int | str) -> str:
        return ""

    def get_form_kwargs(self, index: int | None) -> dict[str, Any]:
        kwargs = super().get_form_kwargs(index)
        if self.is_bound and index is not None:
            kwargs["data"] = self.rows[index]
        return kwargs
