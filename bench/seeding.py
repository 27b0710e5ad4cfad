"""Fills the database with runs. `EverdictDriver.seed_database` calls these functions through `everdict shell`."""

import copy
import random
from collections import defaultdict
from datetime import timedelta
from itertools import batched
from uuid import uuid4

from django.db import connection, transaction

from bench.workload import CASE_COUNT, PAIR_COUNT, build_run_payload
from everdict.core.serialization import encode_json
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import lock_workspace
from everdict.workspaces.services.members import get_command_actor
from scorecards.models import RunBlob, RunGroup, Scorecard
from scorecards.services.ingest import ingest_run
from scorecards.storage.blobs import save_blobs
from scorecards.storage.groups import add_runs

RUNS_PER_TRANSACTION = 100


def ingest_runs(dataset: str, run_count: int, pair_count: int = PAIR_COUNT, case_count: int = CASE_COUNT) -> None:
    actor = get_command_actor(None)
    for run_indices in batched(range(run_count), RUNS_PER_TRANSACTION):
        with transaction.atomic():
            for run_index in run_indices:
                payload = build_run_payload(
                    run_index, dataset, with_usage=True, pair_count=pair_count, case_count=case_count
                )
                ingest_run(actor, encode_json(payload))
    _vacuum_database()


def ingest_small_datasets(dataset_count: int) -> None:
    """Create datasets of two runs each."""
    actor = get_command_actor(None)
    with transaction.atomic():
        for seed in range(2 * dataset_count):
            run_index = random.Random(seed).randrange(10_000)
            payload = build_run_payload(run_index, f"small-{seed // 2:04}", with_usage=True, case_count=20)
            ingest_run(actor, encode_json(payload))


def multiply_runs(dataset: str, factor: int) -> None:
    """Add `factor - 1` older copies of each run, with its blobs but not its attempts, which no leaderboard reads."""
    workspace = get_command_actor(None).workspace
    scorecards_by_group = defaultdict(list)
    for scorecard in workspace.scorecards.filter(dataset=dataset).select_related("group"):
        scorecards_by_group[scorecard.group].append(scorecard)
    for group, scorecards in scorecards_by_group.items():
        assert group is not None
        _copy_group_runs(workspace, group, scorecards, factor - 1)
    _vacuum_database()


def _copy_group_runs(workspace: Workspace, group: RunGroup, originals: list[Scorecard], copy_count: int) -> None:
    blobs_by_scorecard_id = defaultdict[int, dict[str, bytes]](dict)
    for blob in RunBlob.objects.filter(scorecard__in=originals):
        blobs_by_scorecard_id[blob.scorecard_id][blob.name] = bytes(blob.data)

    sources = originals * copy_count
    copies = [copy.copy(source) for source in sources]
    for index, scorecard in enumerate(copies):
        scorecard.pk = None
        scorecard.uuid = uuid4()
        scorecard.created_at -= timedelta(days=30 * (1 + index // len(originals)))

    with lock_workspace(workspace):
        Scorecard.objects.bulk_create(copies)
        for scorecard, source in zip(copies, sources, strict=True):
            save_blobs(scorecard, blobs_by_scorecard_id[source.pk])
        add_runs(group, copies)


def _vacuum_database() -> None:
    """Run PostgreSQL's background maintenance now, so that it does not start during a measurement."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
            cursor.execute("CHECKPOINT")
