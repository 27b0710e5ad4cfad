"""Models for runs and datasets, explained in docs/architecture.md. `db_table` and `db_column` keep released names."""

from typing import Any, Self
from uuid import uuid4

from django.db import models as db  # Scorecard has a field named `models`
from django.urls import reverse

from everdict.workspaces.models import Workspace
from scorecards.fields import FastJSONField, StructField
from scorecards.schemas.attempts import ModelUsage
from scorecards.schemas.edits import ModelSettingsResponse
from scorecards.schemas.ingest import Blame
from scorecards.schemas.runs import MetricSummary, RunStatus


class Dataset(db.Model):
    workspace = db.ForeignKey(Workspace, db.CASCADE, related_name="datasets", db_index=False)
    name = db.TextField()
    pinned_version = db.TextField(blank=True)
    # Both map a metric to whether lower is better. An admin's direction overrides the one that runs reported.
    reported_directions = db.JSONField(default=dict, editable=False, db_column="stated_directions")
    admin_directions = db.JSONField(default=dict, editable=False)
    excluded_cases = db.JSONField(default=dict, editable=False)  # the reason, by version and case id
    needs_rescoring = db.BooleanField(default=False, editable=False)  # see `services/rescoring.py`

    class Meta:
        constraints = [db.UniqueConstraint(fields=["workspace", "name"], name="one_dataset")]

    def __str__(self) -> str:
        return self.name


class Roster(db.Model):
    """The case ids of one dataset version."""

    dataset = db.ForeignKey(Dataset, db.CASCADE, related_name="rosters", db_index=False)
    version = db.TextField()
    cases = db.BinaryField()  # a sorted JSON array, compressed
    size = db.IntegerField()
    digest = db.CharField(max_length=32)
    by_admin = db.BooleanField(default=False)  # otherwise a run declared it

    class Meta:
        constraints = [db.UniqueConstraint(fields=["dataset", "version"], name="one_roster")]

    def __str__(self) -> str:
        return f"{self.dataset}@{self.version}"


class RunGroup(db.Model):
    """Succeeded runs that agree on every field that a leaderboard groups or filters by. See `storage/groups.py`."""

    dataset = db.ForeignKey(Dataset, db.CASCADE, related_name="groups", db_index=False)
    # A hash of the next eight fields, which together are too long for an index.
    key_hash = db.CharField(max_length=32, db_column="identity")
    dataset_version = db.TextField()
    harness_id = db.TextField()
    harness_version = db.TextField()
    variant = db.TextField()
    model_key = db.TextField()
    is_multi_model = db.BooleanField(db_column="system")
    judge_key = db.TextField()
    hidden = db.BooleanField(default=False)

    run_count = db.IntegerField(default=0, db_column="runs")
    max_case_count = db.IntegerField(default=0, db_column="largest")
    newest_at = db.BigIntegerField(default=0)  # the newest run's `created_at`, in microseconds since the epoch
    newest_id = db.BigIntegerField(default=0)
    headline = db.TextField()  # of the newest run
    metrics = db.TextField(default="[]")  # a JSON array; most groups share the text, so a query decodes few
    revision = db.BigIntegerField(default=0)  # a cache key: random, and replaced on every change

    class Meta:
        db_table = "scorecards_group"
        constraints = [db.UniqueConstraint(fields=["dataset", "key_hash"], name="one_group")]

    def __str__(self) -> str:
        return f"{self.harness_id}@{self.harness_version} {self.model_key}"


class GroupMetric(db.Model):
    """A run group's aggregates for one metric."""

    pk = db.CompositePrimaryKey("group_id", "metric")
    group = db.ForeignKey(RunGroup, db.CASCADE, related_name="group_metrics", db_index=False)
    metric = db.TextField()
    aggregates = db.BinaryField(db_column="tallies")  # list[MetricAggregate], as MessagePack

    class Meta:
        db_table = "scorecards_standing"

    def __str__(self) -> str:
        return self.metric


class Repricing(db.IntegerChoices):
    """Which cost estimates of a run's attempts are out of date."""

    NONE = 0
    PRIVATE = 1  # those that the workspace's model settings affect
    ALL = 2


class ScorecardQuerySet(db.QuerySet["Scorecard"]):
    def visible(self) -> Self:
        return self.filter(staged=False)

    def visible_in(self, workspace: Workspace) -> Self:
        return self.filter(workspace=workspace, staged=False)


class Scorecard(db.Model):
    """A stored run."""

    workspace = db.ForeignKey(Workspace, db.CASCADE, related_name="scorecards", db_index=False)
    uuid = db.UUIDField()
    # A live run that is not visible until it finishes and replaces the run with the same uuid.
    staged = db.BooleanField(default=False)
    force_replace = db.BooleanField(default=False)  # a staged run was opened with `replace=true`
    status = db.CharField(max_length=10, choices=[(status.value, status.value) for status in RunStatus])
    error = db.TextField(blank=True)
    owner = db.CharField(max_length=30)  # `Actor.owner`
    created_at = db.DateTimeField()
    received_at = db.DateTimeField()
    source_id = db.TextField(null=True, blank=True)
    origin = db.TextField(null=True, blank=True)  # `IngestParams.origin`
    importer_version = db.IntegerField(default=0)  # `IngestParams.importer_version`
    digest = db.TextField()  # of the request body, to recognize a repeated request

    dataset = db.TextField()
    dataset_version = db.TextField()
    dataset_size = db.IntegerField(null=True, blank=True)
    harness_id = db.TextField()
    harness_version = db.TextField()
    variant = db.TextField(blank=True)
    is_multi_model = db.BooleanField(db_column="system")
    judge_model = db.TextField(blank=True)
    orchestrator = db.TextField()
    controls: Any = StructField(dict[str, str], default=dict)
    metadata: Any = StructField(dict[str, str], default=dict)
    note = db.TextField(blank=True)
    hidden = db.BooleanField(default=False)
    edits: Any = StructField(dict[str, Any], default=dict)  # a merge patch, applied to the run that replaces this one

    declared_model = db.TextField(blank=True)
    models = FastJSONField(null=True, blank=True)  # a `ModelResolution`
    model_key = db.TextField(blank=True)  # derived from `models`, and always written with it
    group = db.ForeignKey(RunGroup, db.DO_NOTHING, null=True, related_name="scorecards", db_index=False)

    case_count = db.IntegerField(default=0, db_column="cases")  # without the cases that are off the roster
    off_roster_case_count = db.IntegerField(default=0)
    attempt_count = db.IntegerField(default=0, db_column="attempts")
    failure_counts: Any = StructField(dict[Blame, int], default=dict)
    summary_only = db.BooleanField(default=False)
    stopped_early = db.BooleanField(default=False)  # the header has the forecast
    headline = db.TextField(blank=True)
    summary: Any = StructField(list[MetricSummary], default=list)
    usage_by_model: Any = StructField(list[ModelUsage], default=list, db_column="spend")
    usage_models: Any = StructField(list[str], default=list)  # those that reported totals name
    # Equal for runs with the same cases and trials, and empty for a run without a score table.
    attempt_keys_hash = db.CharField(max_length=32, blank=True, db_column="layout")

    # The dataset rules that this run declares.
    reported_directions: Any = StructField(dict[str, bool], default=dict, db_column="stated_directions")
    roster_digest = db.CharField(max_length=32, blank=True)
    # The dataset rules that the run was scored under. It is rescored when they change.
    lower_is_better_metrics: Any = StructField(list[str], default=list, db_column="lower_metrics")
    scored_roster_digest = db.CharField(max_length=32, blank=True)
    needs_rescoring = db.BooleanField(default=False)  # for a reason other than those rules
    repricing = db.SmallIntegerField(default=Repricing.NONE.value)

    objects = ScorecardQuerySet.as_manager()

    class Meta:
        constraints = [
            db.UniqueConstraint(fields=["uuid", "workspace", "staged"], name="one_scorecard"),
            db.UniqueConstraint(fields=["source_id", "workspace", "staged"], name="one_source"),
        ]
        # Each serves the newest-first list under one filter.
        indexes = [
            db.Index(fields=["workspace", "created_at", "id"], name="by_time"),
            db.Index(fields=["workspace", "dataset", "created_at", "id"], name="by_dataset"),
            db.Index(fields=["workspace", "harness_id", "created_at", "id"], name="by_harness"),
            db.Index(fields=["workspace", "model_key", "created_at", "id"], name="by_model"),
            db.Index(fields=["workspace", "status", "created_at", "id"], name="by_status"),
            db.Index(fields=["group", "created_at", "id"], name="by_group"),
            db.Index(fields=["workspace", "origin"], name="by_origin", condition=db.Q(origin__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{self.harness_id}@{self.harness_version} on {self.dataset}"

    def get_absolute_url(self) -> str:
        return reverse("scorecard", args=[self.workspace.slug, self.uuid])

    @property
    def declares_rules(self) -> bool:
        return self.status == RunStatus.SUCCEEDED and bool(self.reported_directions or self.roster_digest)


class Attempt(db.Model):
    # No constraint: PostgreSQL checks it per row, which doubles ingest time. The workspace lock protects it instead.
    scorecard = db.ForeignKey(Scorecard, db.CASCADE, related_name="attempts", db_index=False, db_constraint=False)
    case_id = db.TextField()
    trial = db.IntegerField()
    record = db.TextField(db_column="result")  # an `AttemptRecord`, as JSON
    trace = db.BinaryField(null=True)  # JSON as submitted, compressed

    class Meta:
        constraints = [db.UniqueConstraint(fields=["scorecard", "case_id", "trial"], name="one_attempt")]

    def __str__(self) -> str:
        return f"{self.case_id} #{self.trial}"


class RunBlob(db.Model):
    """A run's header, or one column of its score table. See `domain/blobs.py`."""

    pk = db.CompositePrimaryKey("scorecard_id", "name")
    scorecard = db.ForeignKey(Scorecard, db.CASCADE, related_name="blobs", db_index=False)
    name = db.TextField()
    data = db.BinaryField()

    class Meta:
        db_table = "scorecards_part"

    def __str__(self) -> str:
        return self.name


class IdempotencyKey(db.Model):
    """An `Idempotency-Key` header value, and the request that first used it."""

    workspace = db.ForeignKey(Workspace, db.CASCADE, related_name="idempotency_keys", db_index=False)
    key = db.TextField()
    digest = db.TextField()
    scorecard_uuid = db.UUIDField(db_index=True)

    class Meta:
        db_table = "scorecards_receipt"
        constraints = [db.UniqueConstraint(fields=["workspace", "key"], name="one_receipt")]

    def __str__(self) -> str:
        return self.key


class ModelSettings(db.Model):
    workspace = db.OneToOneField(Workspace, db.CASCADE, primary_key=True)
    settings: Any = StructField(ModelSettingsResponse)

    def __str__(self) -> str:
        return f"Model settings of {self.workspace}"


class Change(db.Model):
    """One field's change by a user. It outlives the dataset that it describes, but not the run."""

    workspace = db.ForeignKey(Workspace, db.CASCADE, related_name="changes", db_index=False)
    uuid = db.UUIDField(default=uuid4)
    object_type = db.CharField(max_length=10)  # an `ObjectType`
    object_id = db.TextField(blank=True)
    path: Any = StructField(list[str])
    old: Any = StructField(Any)
    new: Any = StructField(Any)
    author = db.TextField()
    created_at = db.DateTimeField()

    class Meta:
        constraints = [db.UniqueConstraint(fields=["uuid", "workspace"], name="one_change")]
        indexes = [db.Index(fields=["workspace", "object_id"], name="changes_by_object")]

    def __str__(self) -> str:
        return f"{self.object_type} {self.object_id}: {'.'.join(self.path)}"
