import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Dataset",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("name", models.TextField()),
                ("pinned_version", models.TextField(blank=True)),
                ("stated_directions", models.JSONField(default=dict, editable=False)),
                ("admin_directions", models.JSONField(default=dict, editable=False)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="datasets",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("identity", models.CharField(max_length=32)),
                ("dataset_version", models.TextField()),
                ("harness_id", models.TextField()),
                ("harness_version", models.TextField()),
                ("variant", models.TextField()),
                ("model_key", models.TextField()),
                ("system", models.BooleanField()),
                ("judge_key", models.TextField()),
                ("runs", models.IntegerField(default=0)),
                ("largest", models.IntegerField(default=0)),
                ("newest_at", models.BigIntegerField(default=0)),
                ("newest_id", models.BigIntegerField(default=0)),
                ("headline", models.TextField()),
                ("metrics", models.TextField(default="[]")),
                ("revision", models.BigIntegerField(default=0)),
                (
                    "dataset",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="groups",
                        to="scorecards.dataset",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("key", models.TextField()),
                ("digest", models.TextField()),
                ("scorecard_uuid", models.UUIDField(db_index=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="receipts",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Roster",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("version", models.TextField()),
                ("cases", models.BinaryField()),
                ("size", models.IntegerField()),
                ("digest", models.CharField(max_length=32)),
                ("by_admin", models.BooleanField(default=False)),
                (
                    "dataset",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rosters",
                        to="scorecards.dataset",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Scorecard",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("uuid", models.UUIDField()),
                ("staged", models.BooleanField(default=False)),
                (
                    "status",
                    models.CharField(
                        choices=[("running", "running"), ("succeeded", "succeeded"), ("failed", "failed")],
                        max_length=10,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("owner", models.CharField(max_length=30)),
                ("created_at", models.DateTimeField()),
                ("received_at", models.DateTimeField()),
                ("source_id", models.TextField(blank=True, null=True)),
                ("digest", models.TextField()),
                ("dataset", models.TextField()),
                ("dataset_version", models.TextField()),
                ("dataset_size", models.IntegerField(blank=True, null=True)),
                ("harness_id", models.TextField()),
                ("harness_version", models.TextField()),
                ("variant", models.TextField(blank=True)),
                ("system", models.BooleanField()),
                ("judge_model", models.TextField(blank=True)),
                ("orchestrator", models.TextField()),
                ("controls", models.TextField()),
                ("declared_model", models.TextField(blank=True)),
                ("models", models.JSONField(blank=True, null=True)),
                ("model_key", models.TextField(blank=True)),
                ("cases", models.IntegerField(default=0)),
                ("attempts", models.IntegerField(default=0)),
                ("summary_only", models.BooleanField(default=False)),
                ("headline", models.TextField(blank=True)),
                ("summary", models.TextField()),
                ("spend", models.TextField()),
                ("layout", models.CharField(blank=True, max_length=32)),
                ("stated_directions", models.TextField()),
                ("roster_digest", models.CharField(blank=True, max_length=32)),
                ("lower_metrics", models.TextField()),
                (
                    "group",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="scorecards",
                        to="scorecards.group",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="scorecards",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Part",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "scorecard_id", "name", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.TextField()),
                ("data", models.BinaryField()),
                (
                    "scorecard",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="scorecards.scorecard",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID"),
                ),
                ("case_id", models.TextField()),
                ("trial", models.IntegerField()),
                ("result", models.TextField()),
                ("trace", models.BinaryField(null=True)),
                (
                    "scorecard",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="scorecards.scorecard",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Standing",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "group_id", "metric", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("metric", models.TextField()),
                ("tallies", models.BinaryField()),
                (
                    "group",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="standings",
                        to="scorecards.group",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="dataset",
            constraint=models.UniqueConstraint(fields=("workspace", "name"), name="one_dataset"),
        ),
        migrations.AddConstraint(
            model_name="group",
            constraint=models.UniqueConstraint(fields=("dataset", "identity"), name="one_group"),
        ),
        migrations.AddConstraint(
            model_name="receipt",
            constraint=models.UniqueConstraint(fields=("workspace", "key"), name="one_receipt"),
        ),
        migrations.AddConstraint(
            model_name="roster",
            constraint=models.UniqueConstraint(fields=("dataset", "version"), name="one_roster"),
        ),
        migrations.AddIndex(
            model_name="scorecard",
            index=models.Index(fields=["workspace", "created_at", "id"], name="by_time"),
        ),
        migrations.AddIndex(
            model_name="scorecard",
            index=models.Index(fields=["workspace", "dataset", "created_at", "id"], name="by_dataset"),
        ),
        migrations.AddIndex(
            model_name="scorecard",
            index=models.Index(fields=["workspace", "harness_id", "created_at", "id"], name="by_harness"),
        ),
        migrations.AddIndex(
            model_name="scorecard",
            index=models.Index(fields=["workspace", "model_key", "created_at", "id"], name="by_model"),
        ),
        migrations.AddIndex(
            model_name="scorecard",
            index=models.Index(fields=["workspace", "status", "created_at", "id"], name="by_status"),
        ),
        migrations.AddIndex(
            model_name="scorecard",
            index=models.Index(fields=["group", "created_at", "id"], name="by_group"),
        ),
        migrations.AddConstraint(
            model_name="scorecard",
            constraint=models.UniqueConstraint(fields=("uuid", "workspace", "staged"), name="one_scorecard"),
        ),
        migrations.AddConstraint(
            model_name="scorecard",
            constraint=models.UniqueConstraint(fields=("source_id", "workspace", "staged"), name="one_source"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("scorecard", "case_id", "trial"), name="one_attempt"),
        ),
    ]
