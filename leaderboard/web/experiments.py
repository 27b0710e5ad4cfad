"""Pages that list, show, edit and delete experiments."""

from dataclasses import dataclass
from uuid import UUID

import msgspec
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from everdict.web.forms import compute_revision
from everdict.web.shortcuts import add_form_error, is_form_current, render_page, workspace_view
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor
from leaderboard.schemas.common import NO_VARIANT
from leaderboard.schemas.experiments import ArmResult, DistributionSummary, ExperimentRequest, ExperimentResultResponse
from leaderboard.services.experiment_results import get_experiment_result
from leaderboard.services.experiments import delete_experiment, get_experiment, list_experiments, save_experiment
from leaderboard.web.comparison import build_comparison_url
from leaderboard.web.forms import ArmFormSet, ExperimentForm
from scorecards.services.datasets import find_latest_dataset_name, list_dataset_names
from scorecards.services.runs import list_harness_ids, list_model_keys

_DISTRIBUTION_TITLES = {"usd": "Cost", "tokens": "Tokens", "seconds": "Session duration"}
_BOX_PLOT_MARGIN_PERCENT = 1


@dataclass
class ArmRow:
    arm: ArmResult
    runs_url: str
    comparison_url: str  # against the baseline arm


@dataclass
class DistributionRow:
    arm: ArmResult
    stats: DistributionSummary | None
    box_plot: dict[str, str] | None


@dataclass
class DistributionTable:
    metric: str
    title: str
    rows: list[DistributionRow]


@workspace_view()
def experiment_list_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    experiments = list_experiments(actor.workspace).results
    return render_page(request, actor, "leaderboard/experiment_list.html", {"experiments": experiments})


@workspace_view()
def experiment_detail_view(request: HttpRequest, actor: Actor, experiment_id: UUID) -> HttpResponse:
    experiment = get_experiment_result(actor.workspace, experiment_id)
    context = {
        "experiment": experiment,
        "controls_by_status": _group_controls(experiment),
        "confounds": [item for item in experiment.confounds if item.control not in experiment.unknown_controls],
        "arm_rows": [_build_arm_row(actor.workspace, experiment, arm) for arm in experiment.arms],
        "distribution_tables": _build_distribution_tables(experiment.arms),
    }
    return render_page(request, actor, "leaderboard/experiment_detail.html", context)


@workspace_view(Role.MEMBER, ("GET", "POST"))
def experiment_form_view(request: HttpRequest, actor: Actor, experiment_id: UUID | None = None) -> HttpResponse:
    """Create an experiment, or edit the one with `experiment_id`."""
    workspace = actor.workspace
    stored = get_experiment(workspace, experiment_id) if experiment_id else None
    if request.method == "POST":
        form, arm_formset = ExperimentForm(request.POST), ArmFormSet(request.POST)
        if is_form_current(form, stored) and form.is_valid() and arm_formset.is_valid():
            fields = form.cleaned_data | {"arms": arm_formset.cleaned_data}
            try:
                experiment = save_experiment(actor, convert_value(fields, ExperimentRequest), experiment_id)
            except InvalidInputError as error:
                add_form_error(form, error)
            else:
                return redirect("experiment", workspace.slug, experiment.id)
    elif stored:
        initial = msgspec.to_builtins(stored)
        form, arm_formset = ExperimentForm(initial=initial), ArmFormSet(initial=initial["arms"])
    else:
        form, arm_formset = ExperimentForm(initial={"dataset": find_latest_dataset_name(workspace)}), ArmFormSet()
    context = {
        "title": "Edit experiment" if experiment_id else "New experiment",
        "form": form,
        "revision": compute_revision(stored),
        "no_variant": NO_VARIANT,
        "arm_formset": arm_formset,
        "datalists": {
            "datasets": list_dataset_names(workspace),
            "harnesses": sorted(list_harness_ids(workspace)),
            "variants": [NO_VARIANT],
            "models": list_model_keys(workspace),
        },
    }
    return render_page(request, actor, "leaderboard/experiment_form.html", context, 400 if form.is_bound else 200)


@workspace_view(Role.MEMBER, ("POST",))
def experiment_delete_view(request: HttpRequest, actor: Actor, experiment_id: UUID) -> HttpResponse:
    delete_experiment(actor, experiment_id)
    messages.success(request, "Experiment deleted. Its runs were kept.")
    return redirect("experiments", actor.workspace.slug)


def _group_controls(experiment: ExperimentResultResponse) -> list[tuple[str, list[str]]]:
    """Return each status that applies, with its controls as text."""
    has_runs = any(arm.runs for arm in experiment.arms)
    violated_names = {confound.control for confound in experiment.confounds}
    controls_by_status: dict[str, list[str]] = {"held constant": [], "violated": [], "not checked": []}
    for name, value in experiment.controls.items():
        if not has_runs or name in experiment.unknown_controls:
            status = "not checked"
        else:
            status = "violated" if name in violated_names else "held constant"
        controls_by_status[status].append(f"{name} = {value}" if value else name)
    return [(status, controls) for status, controls in controls_by_status.items() if controls]


def _build_arm_row(workspace: Workspace, experiment: ExperimentResultResponse, arm: ArmResult) -> ArmRow:
    runs_query = {
        "dataset": experiment.dataset,
        "datasetVersion": experiment.dataset_version or "",
        "harness": arm.harness,
        "harnessVersion": arm.version or "",
        "variant": arm.variant or "",
        "model": arm.model or "",
    }
    baseline_ids = ",".join(map(str, experiment.arms[0].scorecard_ids))
    candidate_ids = ",".join(map(str, arm.scorecard_ids))
    return ArmRow(
        arm=arm,
        runs_url=reverse("scorecards", args=[workspace.slug], query=runs_query),
        comparison_url=build_comparison_url(workspace, baseline_ids, candidate_ids, experiment.metric),
    )


def _build_distribution_tables(arms: list[ArmResult]) -> list[DistributionTable]:
    """Return a table for each usage metric that any arm has. The box plots in a table share their axis."""
    tables = []
    for metric, title in _DISTRIBUTION_TITLES.items():
        stats_by_arm: list[DistributionSummary | None] = [getattr(arm, metric) for arm in arms]
        if not any(stats_by_arm):
            continue
        axis_max = max(stats.max for stats in stats_by_arm if stats) or 1
        rows = [
            DistributionRow(arm, stats, _compute_box_plot(stats, axis_max) if stats else None)
            for arm, stats in zip(arms, stats_by_arm, strict=True)
        ]
        tables.append(DistributionTable(metric, title, rows))
    return tables


def _compute_box_plot(stats: DistributionSummary, axis_max: float) -> dict[str, str]:
    """Return the x coordinate of each statistic, and the box's `width`, as SVG percentages."""
    axis_width = 100 - 2 * _BOX_PLOT_MARGIN_PERCENT
    percentages = {
        name: _BOX_PLOT_MARGIN_PERCENT + axis_width * max(getattr(stats, name), 0) / axis_max
        for name in ("min", "q1", "median", "mean", "q3", "max")
    }
    percentages["width"] = percentages["q3"] - percentages["q1"]
    return {name: f"{percentage:.2f}%" for name, percentage in percentages.items()}
