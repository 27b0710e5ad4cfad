"""The forms that edit one run or many."""

from typing import Any

from django import forms

from everdict.core.errors import FieldError, InvalidInputError, Problem
from everdict.web.forms import compute_revision, validate_revision
from scorecards.domain.edit_fields import (
    CLEARABLE_FIELDS,
    FIELD_PATHS,
    build_bulk_patch,
    build_run_patch,
    parse_metadata,
)
from scorecards.schemas.ingest import UNVERSIONED
from scorecards.schemas.runs import RunResponse

_VISIBILITY_CHOICES = {"false": "Shown on leaderboards", "true": "Hidden"}
_FIELDS_BY_PATH = {".".join(path): name for name, path in FIELD_PATHS.items()}


class MetadataField(forms.CharField):
    """Cleans `KEY=VALUE` lines to a dict."""

    widget = forms.Textarea({"rows": 3})

    def clean(self, value: Any) -> Any:
        try:
            return parse_metadata(super().clean(value).split("\n"))
        except FieldError as error:
            raise forms.ValidationError(error.reason) from None


class NoteField(forms.CharField):
    widget = forms.Textarea({"rows": 3})

    def to_python(self, value: Any) -> str:
        return _normalize_text(super().to_python(value))


class _RunFieldsForm(forms.Form):
    dataset = forms.CharField(required=False)
    dataset_version = forms.CharField(required=False)
    harness = forms.CharField(required=False)
    harness_version = forms.CharField(required=False)
    model = forms.CharField(required=False, label="Declared model")
    variant = forms.CharField(required=False)
    hidden = forms.TypedChoiceField(
        required=False,
        label="Visibility",
        choices=_VISIBILITY_CHOICES,
        coerce=lambda value: value == "true",
        empty_value=None,
    )
    metadata = MetadataField(required=False, help_text="One KEY=VALUE per line, such as branch=main")
    note = NoteField(required=False)

    def add_problem(self, error: Problem) -> None:
        """Show a service's error on the field that it concerns."""
        path = str(error.data.get("field", "")).partition("[")[0]
        name = _FIELDS_BY_PATH.get(path, path)
        if isinstance(error, FieldError) and name in self.fields:
            self.add_error(name, error.reason)
        else:
            self.add_error(None, error.message)


class RunEditForm(_RunFieldsForm):
    # Identifies the values that the form was loaded with, so that a stale form does not revert a later edit.
    revision = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, run: RunResponse, data: dict[str, Any] | None = None) -> None:
        self.run = run
        self.stored_values = _get_field_values(run)
        self.revision_digest = compute_revision(self.stored_values)
        initial = self.stored_values | {
            "metadata": "\n".join(f"{key}={value}" for key, value in self.stored_values["metadata"].items()),
            "hidden": str(run.hidden).lower(),
            "revision": self.revision_digest,
        }
        # A field that was not sent keeps its value.
        super().__init__(None if data is None else initial | data, initial=initial)

    def build_patch(self) -> dict[str, Any]:
        """Return the fields that differ from the stored run."""
        changes = {
            name: self.cleaned_data[name]
            for name, stored_value in self.stored_values.items()
            if self.cleaned_data[name] not in (stored_value, None)
        }
        submitted_data, self.data = self.data, {**self.data, "revision": self.revision_digest}
        if changes:
            validate_revision(submitted_data, self.stored_values, [str(self[name].label).lower() for name in changes])
        for name in changes.keys() & CLEARABLE_FIELDS:
            changes[name] = changes[name] or None
        if "metadata" in changes:
            old, new = self.stored_values["metadata"], changes["metadata"]
            stored_keys = {_join_lines(key): key for key in self.run.metadata}
            changes["metadata"] = {
                stored_keys.get(key, key): new.get(key) for key in old | new if old.get(key) != new.get(key)
            }
        return build_run_patch(changes)


class BulkEditForm(_RunFieldsForm):
    hidden = forms.TypedChoiceField(
        required=False,
        label="Visibility",
        choices={"": "No change"} | _VISIBILITY_CHOICES,
        coerce=lambda value: value == "true",
        empty_value=None,
    )
    metadata = MetadataField(required=False, help_text="One KEY=VALUE per line. KEY= removes a key; others are kept")
    clear = forms.MultipleChoiceField(
        required=False,
        choices={name: name.replace("_", " ").capitalize() for name in CLEARABLE_FIELDS},
        widget=forms.CheckboxSelectMultiple,
    )

    def build_patch(self) -> dict[str, Any]:
        if patch := build_bulk_patch(self.cleaned_data, self.cleaned_data["clear"]):
            return patch
        raise InvalidInputError("Fill in or clear at least one field.")


def _get_field_values(run: RunResponse) -> dict[str, Any]:
    """Return the values as the form cleans them if the user changes nothing."""
    return {
        "dataset": run.dataset.id,
        "dataset_version": "" if run.dataset.version == UNVERSIONED else run.dataset.version,
        "harness": run.harness.id,
        "harness_version": "" if run.harness.version == UNVERSIONED else run.harness.version,
        "model": (run.harness.model or "").strip(),
        "variant": run.harness.variant or "",
        "hidden": run.hidden,
        "metadata": {_join_lines(key): _join_lines(value) for key, value in run.metadata.items()},
        "note": _normalize_text(run.note),
    }


def _normalize_text(text: str | None) -> str:
    """A browser sends every line break as CRLF."""
    return (text or "").replace("\r\n", "\n").replace("\r", "\n").strip()


def _join_lines(text: str) -> str:
    return _normalize_text(text).replace("\n", " ")
