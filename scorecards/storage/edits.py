"""Stores edited runs. The caller holds the workspace lock, and rescores afterward."""

import copy
from collections.abc import Sequence

from everdict.workspaces.models import Workspace
from scorecards.domain.blobs import HEADER_BLOB, encode_header
from scorecards.models import Repricing, Scorecard
from scorecards.schemas.ingest import RunHeader
from scorecards.storage.blobs import save_blobs
from scorecards.storage.dataset_rules import delete_unused_datasets, get_or_create_dataset, refresh_dataset_rules
from scorecards.storage.groups import get_or_create_group, move_runs
from scorecards.storage.model_settings import load_model_resolver
from scorecards.storage.runs import build_editable_columns


def save_edited_runs(workspace: Workspace, edited_runs: Sequence[tuple[Scorecard, RunHeader]]) -> None:
    """Give each run its new header, and move it to the group that it now belongs to."""
    resolver, previous_states = load_model_resolver(workspace), []
    for scorecard, header in edited_runs:
        previous = copy.copy(scorecard)
        previous_states.append(previous)
        for name, value in build_editable_columns(header).items():
            setattr(scorecard, name, value)
        if (scorecard.declared_model, scorecard.is_multi_model) != (previous.declared_model, previous.is_multi_model):
            scorecard.repricing = Repricing.ALL
        scorecard.needs_rescoring |= _get_scoring_fields(scorecard) != _get_scoring_fields(previous)
        dataset = get_or_create_dataset(scorecard)
        if scorecard.group:
            scorecard.group = get_or_create_group(dataset.pk, scorecard, resolver)
        scorecard.save()
        scorecard.blobs.filter(name=HEADER_BLOB).delete()
        save_blobs(scorecard, encode_header(header))
    scorecards = [scorecard for scorecard, _ in edited_runs]
    move_runs(previous_states, scorecards)
    dataset_names = {scorecard.dataset for scorecard in (*previous_states, *scorecards)}
    for dataset in workspace.datasets.filter(name__in=dataset_names):
        refresh_dataset_rules(dataset)
    delete_unused_datasets(workspace, dataset_names)


def _get_scoring_fields(scorecard: Scorecard) -> tuple[str, ...]:
    return scorecard.dataset, scorecard.dataset_version, scorecard.harness_id
