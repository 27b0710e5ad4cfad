"""Renames models and fields in Django's state. Tables and columns keep their names, so no SQL runs."""

from django.db import migrations, models
from django.db.migrations.operations.base import Operation
from django.db.models import CASCADE


def rename_model(old_name: str, new_name: str) -> list[Operation]:
    return [
        migrations.AlterModelTable(old_name, f"scorecards_{old_name.lower()}"),
        migrations.RenameModel(old_name, new_name),
    ]


def rename_field(model_name: str, new_name: str, field: models.Field) -> list[Operation]:
    old_name = str(field.db_column)
    return [migrations.AlterField(model_name, old_name, field), migrations.RenameField(model_name, old_name, new_name)]


class Migration(migrations.Migration):
    dependencies = [("scorecards", "0002_storage")]

    operations = [
        # Outside the state-only block, so that Django also renames the content types.
        *rename_model("Group", "RunGroup"),
        *rename_model("Standing", "GroupMetric"),
        *rename_model("Part", "RunBlob"),
        *rename_model("Receipt", "IdempotencyKey"),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveConstraint("rungroup", "one_group"),
                *rename_field("rungroup", "key_hash", models.CharField(max_length=32, db_column="identity")),
                migrations.AddConstraint(
                    "rungroup", models.UniqueConstraint(fields=("dataset", "key_hash"), name="one_group")
                ),
                *rename_field("rungroup", "is_multi_model", models.BooleanField(db_column="system")),
                *rename_field("rungroup", "run_count", models.IntegerField(default=0, db_column="runs")),
                *rename_field("rungroup", "max_case_count", models.IntegerField(default=0, db_column="largest")),
                *rename_field("groupmetric", "aggregates", models.BinaryField(db_column="tallies")),
                *rename_field(
                    "dataset",
                    "reported_directions",
                    models.JSONField(default=dict, editable=False, db_column="stated_directions"),
                ),
                *rename_field("scorecard", "is_multi_model", models.BooleanField(db_column="system")),
                *rename_field("scorecard", "case_count", models.IntegerField(default=0, db_column="cases")),
                *rename_field("scorecard", "attempt_count", models.IntegerField(default=0, db_column="attempts")),
                *rename_field("scorecard", "usage_by_model", models.TextField(db_column="spend")),
                *rename_field(
                    "scorecard", "attempt_keys_hash", models.CharField(max_length=32, blank=True, db_column="layout")
                ),
                *rename_field("scorecard", "reported_directions", models.TextField(db_column="stated_directions")),
                *rename_field("scorecard", "lower_is_better_metrics", models.TextField(db_column="lower_metrics")),
                *rename_field("attempt", "record", models.TextField(db_column="result")),
                migrations.AlterField(
                    "attempt",
                    "scorecard",
                    models.ForeignKey(
                        "scorecards.scorecard", CASCADE, related_name="attempts", db_index=False, db_constraint=False
                    ),
                ),
                migrations.AlterField(
                    "groupmetric",
                    "group",
                    models.ForeignKey("scorecards.rungroup", CASCADE, related_name="group_metrics", db_index=False),
                ),
                migrations.AlterField(
                    "runblob",
                    "scorecard",
                    models.ForeignKey("scorecards.scorecard", CASCADE, related_name="blobs", db_index=False),
                ),
                migrations.AlterField(
                    "idempotencykey",
                    "workspace",
                    models.ForeignKey("workspaces.workspace", CASCADE, related_name="idempotency_keys", db_index=False),
                ),
            ]
        ),
    ]
