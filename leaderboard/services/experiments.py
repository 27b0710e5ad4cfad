"""Creates, changes and lists experiments. `experiment_results.py` computes their results."""

from uuid import UUID

import msgspec

from everdict.core.errors import FieldError, NotFoundError
from everdict.core.serialization import convert_value
from everdict.core.utils import split_version, to_text
from everdict.masking import MASKER
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor
from leaderboard.models import Experiment
from leaderboard.schemas.common import DatasetParams
from leaderboard.schemas.experiments import ArmSpec, ExperimentListResponse, ExperimentRequest, ExperimentResponse
from leaderboard.storage.scope import load_scope
from scorecards.domain.validation import validate_dataset_version


def list_experiments(workspace: Workspace) -> ExperimentListResponse:
    experiments = workspace.experiments.order_by("-pk")
    return ExperimentListResponse(results=[_to_response(experiment) for experiment in experiments])


def get_experiment(workspace: Workspace, experiment_id: UUID) -> ExperimentResponse:
    return _to_response(_get_experiment_model(workspace, experiment_id))


def save_experiment(actor: Actor, request: ExperimentRequest, experiment_id: UUID | None = None) -> ExperimentResponse:
    """Create an experiment, or replace the one with `experiment_id`."""
    actor.require_role(Role.MEMBER)
    workspace = actor.workspace
    experiment = _get_experiment_model(workspace, experiment_id) if experiment_id else Experiment(workspace=workspace)
    if not request.name.strip():
        raise FieldError("name", "must not be blank")
    experiment.name = request.name
    experiment.dataset, experiment.dataset_version, experiment.metric = _resolve_dataset(workspace, request, experiment)
    experiment.arms = msgspec.to_builtins([_normalize_arm(workspace, arm) for arm in request.arms])
    controls = {name: None if value in (None, "") else to_text(value) for name, value in request.controls.items()}
    for name, masked_value in MASKER.mask_controls(experiment.controls).items():
        if name in controls and controls[name] == masked_value:  # it was read and sent back unchanged
            controls[name] = experiment.controls[name]
    experiment.controls = {"orchestrator": None} | controls
    experiment.save()
    return _to_response(experiment)


def _resolve_dataset(workspace: Workspace, request: ExperimentRequest, stored: Experiment) -> tuple[str, str, str]:
    """Return the dataset's name, the version to pin and the metric. The version is empty while there are no runs."""
    name, version = request.dataset.strip(), request.dataset_version
    if not workspace.datasets.filter(name=name).exists():  # a stored name may itself contain "@"
        name, named_version = split_version(name)
        version = named_version or version
    if not name:
        raise FieldError("dataset", "must not be blank")
    scope = load_scope(workspace, DatasetParams(name))
    if name != stored.dataset and version == stored.dataset_version and version not in scope.versions:
        version = None  # it was a version of the previous dataset
    validate_dataset_version("datasetVersion", version)
    version, metric = version or scope.version or "", request.metric or ""
    is_metric_inherited = name != stored.dataset and metric == stored.metric
    if is_metric_inherited and metric not in load_scope(workspace, DatasetParams(name, version or None)).metrics:
        metric = ""  # it was a metric of the previous dataset
    return name, version, metric


def _normalize_arm(workspace: Workspace, arm: ArmSpec) -> ArmSpec:
    if workspace.scorecards.filter(harness_id=arm.harness).exists():  # a stored id may itself contain "@"
        return arm
    harness, version = split_version(arm.harness.strip())
    if not harness:
        raise FieldError("arms", "a harness must not be blank")
    if version and arm.version and version != arm.version:
        raise FieldError("arms", f"{arm.harness} contradicts the arm's version, {arm.version}")
    return msgspec.structs.replace(arm, harness=harness, version=version or arm.version)


def update_experiment(actor: Actor, experiment_id: UUID, changes: dict[str, object]) -> ExperimentResponse:
    fields = msgspec.to_builtins(get_experiment(actor.workspace, experiment_id))
    del fields["id"], fields["createdAt"]
    return save_experiment(actor, convert_value(fields | changes, ExperimentRequest), experiment_id)


def delete_experiment(actor: Actor, experiment_id: UUID) -> None:
    actor.require_role(Role.MEMBER)
    _get_experiment_model(actor.workspace, experiment_id).delete()


def _get_experiment_model(workspace: Workspace, experiment_id: UUID) -> Experiment:
    try:
        return workspace.experiments.get(uuid=experiment_id)
    except Experiment.DoesNotExist:
        raise NotFoundError(f"experiment {experiment_id} not found") from None


def _to_response(experiment: Experiment) -> ExperimentResponse:
    return ExperimentResponse(
        id=experiment.uuid,
        name=experiment.name,
        dataset=experiment.dataset,
        dataset_version=experiment.dataset_version or None,
        metric=experiment.metric or None,
        arms=msgspec.convert(experiment.arms, list[ArmSpec]),
        controls=MASKER.mask_controls(experiment.controls),
        created_at=experiment.created_at,
    )
