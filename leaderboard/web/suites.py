"""Pages that list, edit and delete suites."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from everdict.core.errors import ConflictError, InvalidInputError
from everdict.core.limits import LIMITS
from everdict.core.serialization import convert_value
from everdict.web.forms import UnprefixedFormSet, compute_revision
from everdict.web.shortcuts import add_form_error, is_form_current, render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from leaderboard.schemas.suites import MAX_SUITE_DATASETS, MAX_WEIGHT, SuiteEntry, SuiteRequest
from leaderboard.services.suites import delete_suite, get_suite, list_suites, save_suite
from scorecards.services.datasets import list_dataset_names

_DATASET_COUNT_MESSAGE = f"A suite needs 1 to {MAX_SUITE_DATASETS} datasets."


def _build_attributes(label: str, placeholder: str, **attributes: str) -> dict[str, str]:
    return {"aria-label": label, "placeholder": placeholder} | attributes


class SuiteForm(forms.Form):
    name = forms.CharField(max_length=LIMITS.name_length, widget=forms.TextInput({"placeholder": "release"}))


class EntryForm(forms.Form):
    id = forms.CharField(
        label="Dataset", widget=forms.TextInput(_build_attributes("Dataset", "Dataset", list="datasets"))
    )
    version = forms.CharField(required=False, widget=forms.TextInput(_build_attributes("Version", "Version")))
    metric = forms.CharField(required=False, widget=forms.TextInput(_build_attributes("Metric", "Metric")))
    weight = forms.FloatField(
        required=False, max_value=MAX_WEIGHT, widget=forms.NumberInput(_build_attributes("Weight", "Weight"))
    )
    worst = forms.FloatField(required=False, widget=forms.NumberInput(_build_attributes("Worst score", "Worst")))
    best = forms.FloatField(required=False, widget=forms.NumberInput(_build_attributes("Best score", "Best")))

    def clean(self) -> dict[str, Any]:
        """Return the fields of `SuiteEntry`, without the blank ones."""
        fields = {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}
        score_range = [fields.pop(name) for name in ("worst", "best") if name in fields]
        if len(score_range) == 1:
            self.add_error("best" if self.cleaned_data.get("best") is None else "worst", "A range needs both ends.")
        return fields | ({"range": score_range} if score_range else {})


class BaseEntryFormSet(UnprefixedFormSet):
    default_error_messages = {"too_few_forms": _DATASET_COUNT_MESSAGE, "too_many_forms": _DATASET_COUNT_MESSAGE}

    @property
    def visible_forms(self) -> list[forms.Form]:
        return [*self.initial_forms, self.empty_form]


EntryFormSet = forms.formset_factory(
    EntryForm, BaseEntryFormSet, extra=0, min_num=1, max_num=MAX_SUITE_DATASETS, validate_min=True, validate_max=True
)


@workspace_view()
def suite_list_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    return render_page(request, actor, "leaderboard/suite_list.html", {"suites": list_suites(actor.workspace).results})


@workspace_view(Role.MEMBER, ("GET", "POST"))
def suite_form_view(request: HttpRequest, actor: Actor, suite_id: UUID | None = None) -> HttpResponse:
    """Create a suite, by default of the datasets in the query string, or edit the one with `suite_id`."""
    workspace = actor.workspace
    stored = get_suite(workspace, str(suite_id)) if suite_id else None
    if request.method == "POST":
        form, entry_formset = SuiteForm(request.POST), EntryFormSet(request.POST)
        if is_form_current(form, stored) and form.is_valid() and entry_formset.is_valid():
            fields = form.cleaned_data | {"datasets": entry_formset.cleaned_data}
            try:
                suite = save_suite(actor, convert_value(fields, SuiteRequest), str(suite_id) if suite_id else None)
            except (InvalidInputError, ConflictError) as error:
                add_form_error(form, error)
            else:
                return redirect(reverse("overview", args=[workspace.slug], query={"suite": suite.name}))
    else:
        entries = stored.datasets if stored else map(SuiteEntry, request.GET.getlist("dataset"))
        form = SuiteForm(initial={"name": stored and stored.name})
        entry_formset = EntryFormSet(initial=[_to_initial(entry) for entry in entries])
    context = {
        "title": "Edit suite" if stored else "New suite",
        "suite": stored,
        "form": form,
        "revision": compute_revision(stored),
        "entry_formset": entry_formset,
        "dataset_names": list_dataset_names(workspace),
    }
    return render_page(request, actor, "leaderboard/suite_form.html", context, 400 if form.is_bound else 200)


@workspace_view(Role.MEMBER, ("POST",))
def suite_delete_view(request: HttpRequest, actor: Actor, suite_id: UUID) -> HttpResponse:
    delete_suite(actor, str(suite_id))
    messages.success(request, "Suite deleted. Its runs were kept.")
    return redirect("suites", actor.workspace.slug)


def _to_initial(entry: SuiteEntry) -> dict[str, str | None]:
    """The default weight stays blank, so that clearing the dataset's name usually removes its row."""
    numbers = dict(zip(("worst", "best"), entry.range or (), strict=False))
    if entry.weight != 1:
        numbers["weight"] = entry.weight
    fields = {"id": entry.id, "version": entry.version, "metric": entry.metric}
    return fields | {name: repr(value).removesuffix(".0") for name, value in numbers.items()}
