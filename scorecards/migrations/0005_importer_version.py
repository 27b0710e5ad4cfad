"""Adds the importer version and the failure counts, and requests a rescoring where a model's key has changed."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models

from everdict.core.serialization import encode_json
from scorecards.conf import get_model_resolver

BLAMES = ("agent", "infrastructure", "grader")


def count_failures(apps: Apps, schema_editor: Any) -> None:
    scorecards = apps.get_model("scorecards", "Scorecard").objects
    blobs = apps.get_model("scorecards", "RunBlob").objects.filter(name="blames").exclude(data=b"")
    for scorecard_id, blob in blobs.values_list("scorecard_id", "data").iterator(chunk_size=500):
        counts = {blame: count for code, blame in enumerate(BLAMES) if (count := bytes(blob).count(code))}
        scorecards.filter(pk=scorecard_id).update(failure_counts=encode_json(counts).decode())


def request_regrouping(apps: Apps, schema_editor: Any) -> None:
    scorecards, resolver = apps.get_model("scorecards", "Scorecard").objects, get_model_resolver()
    fields = ("pk", "models", "model_key", "is_multi_model", "judge_model", "group__judge_key")
    stale_ids = [
        pk
        for pk, resolution, model_key, is_multi_model, judge_model, judge_key in scorecards.values_list(*fields)
        if resolution
        and (
            resolution.get("drift")
            or (not is_multi_model and resolver.get_key(resolution.get("primary")) != model_key)
            or judge_key not in (None, resolver.get_key(judge_model))
        )
    ]
    for pk in stale_ids:
        scorecards.filter(pk=pk).update(needs_rescoring=True)
    if stale_ids:
        apps.get_model("scorecards", "Dataset").objects.update(needs_rescoring=True)


class Migration(migrations.Migration):
    dependencies = [("scorecards", "0004_rescoring")]

    operations = [
        migrations.AddField("scorecard", "importer_version", models.IntegerField(default=0)),
        migrations.AddField("scorecard", "failure_counts", models.TextField(default="{}"), preserve_default=False),
        migrations.AddField("scorecard", "needs_rescoring", models.BooleanField(default=False)),
        migrations.RunPython(count_failures, migrations.RunPython.noop),
        migrations.RunPython(request_regrouping, migrations.RunPython.noop),
    ]
