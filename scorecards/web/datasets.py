"""The settings pages for datasets."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from everdict.core.errors import FieldError, InvalidInputError
from everdict.core.serialization import convert_value, encode_json
from everdict.web.forms import UnprefixedFormSet, compute_revision, validate_revision
from everdict.web.shortcuts import flash_errors, get_cleaned_data, render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from scorecards.schemas.datasets import DatasetDetailResponse, DatasetUpdateRequest
from scorecards.services.datasets import delete_dataset, get_dataset, has_runs, list_datasets, update_dataset
from scorecards.web.changes import build_changes_context
lazy from scorecards.importers.source import parse_case_ids

MAX_DIRECTION_FORMS = 10_000  # a dataset can have more metrics than Django's default of 1,000 forms


class PinnedVersionForm(forms.Form):
    pinnedVersion = forms.CharField(required=False, strip=False, empty_value=None)  # noqa: N815 - as in REST


class DirectionForm(forms.Form):
    metric = forms.CharField(strip=False)
    better = forms.ChoiceField(choices={"higher": "Higher is better", "lower": "Lower is better"})


DirectionFormSet = forms.formset_factory(DirectionForm, UnprefixedFormSet, extra=0, max_num=MAX_DIRECTION_FORMS)


class RosterForm(forms.Form):
    version = forms.CharField(strip=False)
    roster = forms.CharField(required=False)


RosterFormSet = forms.formset_factory(RosterForm, UnprefixedFormSet, extra=0)


class ExclusionForm(forms.Form):
    version = forms.ChoiceField()
    cases = forms.CharField(widget=forms.Textarea({"rows": 2}), help_text="One case id per line")
    reason = forms.CharField(
        max_length=1000, widget=forms.Textarea({"rows": 2}), help_text="Exclude a case again to change its reason"
    )

    def __init__(self, dataset: DatasetDetailResponse, data: QueryDict | None = None, **kwargs: Any) -> None:
        super().__init__(data, **kwargs)
        self.fields["version"] = forms.ChoiceField(choices={info.version: info.version for info in dataset.versions})


@workspace_view(Role.ADMIN, ("GET", "POST"))
def dataset_settings_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """List the datasets, or edit the one that the `dataset` parameter names."""
    name = request.GET.get("dataset")
    if not name:
        datasets = list_datasets(actor.workspace).results
        return render_page(request, actor, "scorecards/dataset_list.html", {"datasets": datasets})
    dataset = get_dataset(actor.workspace, name)
    if "cases" in request.POST:
        exclusion_form = ExclusionForm(dataset, request.POST)
        is_saved = _save_exclusions(actor, name, exclusion_form)
    else:
        initial = {"version": request.GET.get("version", dataset.pinned_version), "cases": request.GET.get("case")}
        exclusion_form = ExclusionForm(dataset, initial=initial)
        is_saved = request.method == "POST" and _save_settings(request, actor, dataset)
    if is_saved:
        messages.success(request, "Saved.")
        # Without an empty fragment, the browser would keep the form's, and scroll past the message.
        return redirect(
            reverse(
                "datasets",
                args=[actor.workspace.slug],
                query={"dataset": name},
                fragment="" if "cases" in request.POST else None,
            )
        )
    versions = [info.version for info in dataset.versions]
    if dataset.pinned_version and dataset.pinned_version not in versions:
        versions.append(dataset.pinned_version)
    context = {
        "dataset": dataset,
        "has_runs": has_runs(actor.workspace, name),
        "versions": versions,
        **_build_settings_context(dataset, request.POST),
        "revision": compute_revision(_get_settings(dataset)),
        "exclusions": [(info.version, *item) for info in dataset.versions for item in info.excluded_cases.items()],
        "exclusion_form": exclusion_form,
        **build_changes_context(actor, "dataset", name),
    }
    return render_page(request, actor, "scorecards/dataset_form.html", context, 400 if request.POST else 200)


@workspace_view(Role.ADMIN, ("POST",))
def dataset_delete_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    with flash_errors(request):
        delete_dataset(actor, request.POST.get("dataset", ""))
        messages.success(request, "Dataset deleted.")
    return redirect("datasets", actor.workspace.slug)


def _get_settings(dataset: DatasetDetailResponse) -> list[object]:
    lower_is_better_metrics = sorted(metric for metric, is_lower in dataset.lower_is_better.items() if is_lower)
    return [dataset.pinned_version, lower_is_better_metrics, sorted(dataset.rosters.items())]


def _build_settings_context(dataset: DatasetDetailResponse, data: QueryDict) -> dict[str, Any]:
    """Return the values of the settings form: those in `data` if it was rejected, and otherwise the stored ones."""
    directions = dataset.lower_is_better | {
        row["metric"]: row["better"] == "lower" for row in DirectionFormSet(data).rows
    }
    roster_texts = {version: _format_roster(case_ids) for version, case_ids in dataset.rosters.items()}
    roster_texts |= {row["version"]: row["roster"] for row in RosterFormSet(data).rows}
    return {
        "pinned_version": data.get("pinnedVersion", dataset.pinned_version),
        "directions": [(metric, directions.get(metric, False)) for metric in dataset.metrics],
        "rosters": [(info, roster_texts.get(info.version, "")) for info in dataset.versions],
    }


def _save_exclusions(actor: Actor, name: str, form: ExclusionForm) -> bool:
    if form.is_valid():
        fields = form.cleaned_data
        try:
            reasons = dict.fromkeys(parse_case_ids(fields["cases"].encode()), fields["reason"])
            update = {"version": fields["version"], "excludedCases": reasons}
            update_dataset(actor, name, convert_value(update, DatasetUpdateRequest))
        except InvalidInputError as error:
            form.add_error("cases", error.reason if isinstance(error, FieldError) else error.message)
    return not form.errors


def _save_settings(request: HttpRequest, actor: Actor, dataset: DatasetDetailResponse) -> bool:
    """The page has a form per excluded case, and one for the pinned version, the directions and the rosters."""
    data = request.POST
    with flash_errors(request):
        if "include" in data:
            inclusion = {"version": data.get("version"), "excludedCases": {data["include"]: None}}
            update = convert_value(inclusion, DatasetUpdateRequest)
        else:
            validate_revision(data, _get_settings(dataset))
            update = _parse_settings(data, dataset)
        update_dataset(actor, dataset.id, update)
        return True
    return False


def _format_roster(case_ids: list[str]) -> str:
    """Use a JSON array if one id per line would be parsed differently."""
    text = "\n".join(case_ids)
    is_ambiguous = text.startswith("[") or _parse_roster(text) != case_ids
    return encode_json(case_ids).decode() if is_ambiguous else text


def _parse_roster(text: str) -> list[str]:
    """Commas separate ids only in a text of one line, because an id can contain a comma."""
    if len(text.splitlines()) == 1 and not text.startswith("["):
        text = text.replace(",", "\n")
    return parse_case_ids(text.encode(errors="replace"))


def _parse_rosters(data: QueryDict, dataset: DatasetDetailResponse) -> dict[str, list[str] | None]:
    """An empty roster is deleted. An unchanged one is omitted, so that a reported roster does not become an admin's."""
    rosters = {}
    for form in RosterFormSet(data):
        fields = get_cleaned_data(form)
        case_ids = _parse_roster(fields["roster"])
        if case_ids != dataset.rosters.get(fields["version"], []):
            rosters[fields["version"]] = case_ids or None
    return rosters


def _parse_settings(data: QueryDict, dataset: DatasetDetailResponse) -> DatasetUpdateRequest:
    """Unchanged directions are omitted, so that they do not become admin overrides of the reported ones."""
    directions = {}
    for form in DirectionFormSet(data):
        fields = get_cleaned_data(form)
        metric, lower_is_better = fields["metric"], fields["better"] == "lower"
        if lower_is_better != dataset.lower_is_better.get(metric, False):
            directions[metric] = lower_is_better
    pinned_version = get_cleaned_data(PinnedVersionForm(data)) if "pinnedVersion" in data else {}
    changes = {"lowerIsBetter": directions, "rosters": _parse_rosters(data, dataset)}
    return convert_value(pinned_version | changes, DatasetUpdateRequest)
