"""Adds what corrections need: run metadata and edits, excluded cases, model settings, and the record of changes."""

import uuid

from django.db import migrations, models


def build_text_field(name: str, default: str) -> migrations.AddField:
    return migrations.AddField("scorecard", name, models.TextField(default=default), preserve_default=False)


class Migration(migrations.Migration):
    dependencies = [("scorecards", "0005_importer_version"), ("workspaces", "0002_revoke_orphaned_keys")]

    operations = [
        build_text_field("metadata", "{}"),
        build_text_field("edits", "{}"),
        build_text_field("usage_models", "[]"),
        migrations.AddField("scorecard", "note", models.TextField(blank=True)),
        migrations.AddField("scorecard", "hidden", models.BooleanField(default=False)),
        migrations.AddField("scorecard", "repricing", models.SmallIntegerField(default=0)),
        migrations.AddField("rungroup", "hidden", models.BooleanField(default=False)),
        migrations.AddField("dataset", "excluded_cases", models.JSONField(default=dict, editable=False)),
        migrations.CreateModel(
            "ModelSettings",
            [
                (
                    "workspace",
                    models.OneToOneField("workspaces.workspace", models.CASCADE, primary_key=True, serialize=False),
                ),
                ("settings", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            "Change",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "workspace",
                    models.ForeignKey("workspaces.workspace", models.CASCADE, related_name="changes", db_index=False),
                ),
                ("uuid", models.UUIDField(default=uuid.uuid4)),
                ("object_type", models.CharField(max_length=10)),
                ("object_id", models.TextField(blank=True)),
                ("path", models.TextField()),
                ("old", models.TextField()),
                ("new", models.TextField()),
                ("author", models.TextField()),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "indexes": [models.Index(fields=["workspace", "object_id"], name="changes_by_object")],
                "constraints": [models.UniqueConstraint(fields=("uuid", "workspace"), name="one_change")],
            },
        ),
    ]
