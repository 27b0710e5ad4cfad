"""Adds the fields that rescoring and the replacement rule need, and requests a rescoring where scores can change."""

from itertools import batched
from typing import Any

import numpy as np
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.models import Exists, OuterRef

UNKNOWN_ROSTER = "unknown"  # equal to no roster's digest, so the run is stale


def has_values_beside_flags(blob: bytes) -> bool:
    value_width, has_flags = blob[0], blob[1]
    if not has_flags:
        return False
    attempt_count = (len(blob) - 2) // (value_width + 1)
    values = np.frombuffer(blob, f"<f{value_width}", attempt_count, offset=2)
    flags = np.frombuffer(blob, np.int8, offset=2 + value_width * attempt_count)
    return not np.array_equal(values, np.where(flags < 0, np.nan, flags), equal_nan=True)


def request_rescoring(apps: Apps, schema_editor: Any) -> None:
    scorecards = apps.get_model("scorecards", "Scorecard").objects
    rosters = apps.get_model("scorecards", "Roster").objects.filter(
        dataset__workspace=OuterRef("workspace"), dataset__name=OuterRef("dataset"), version=OuterRef("dataset_version")
    )
    # A roster that an admin cleared must not come back from the runs that declared it.
    scorecards.exclude(roster_digest="").filter(~Exists(rosters)).update(roster_digest="")
    blobs = apps.get_model("scorecards", "RunBlob").objects.filter(name__startswith="metric:")
    rows = blobs.values_list("scorecard_id", "data").iterator(chunk_size=500)
    stale_ids = {scorecard_id for scorecard_id, blob in rows if has_values_beside_flags(bytes(blob))}
    for batch in batched(stale_ids, 2000):
        scorecards.filter(pk__in=batch).update(scored_roster_digest=UNKNOWN_ROSTER)
    has_trials = models.Q(summary__contains='"passAtK"')
    scorecards.filter(models.Q(summary_only=True) | has_trials).update(scored_roster_digest=UNKNOWN_ROSTER)
    apps.get_model("scorecards", "Dataset").objects.update(needs_rescoring=True)


class Migration(migrations.Migration):
    dependencies = [("scorecards", "0003_standard_names")]

    operations = [
        migrations.AddField("dataset", "needs_rescoring", models.BooleanField(default=False, editable=False)),
        migrations.AddField("scorecard", "scored_roster_digest", models.CharField(max_length=32, blank=True)),
        migrations.AddField("scorecard", "off_roster_case_count", models.IntegerField(default=0)),
        migrations.AddField("scorecard", "force_replace", models.BooleanField(default=False)),
        migrations.AddField("scorecard", "origin", models.TextField(null=True, blank=True)),
        migrations.AddIndex(
            "scorecard",
            models.Index(fields=["workspace", "origin"], name="by_origin", condition=models.Q(origin__isnull=False)),
        ),
        migrations.RunPython(request_rescoring, migrations.RunPython.noop),
    ]
