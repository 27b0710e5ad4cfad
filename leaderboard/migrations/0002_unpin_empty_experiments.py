"""An experiment saved before its dataset had runs was pinned to "unversioned", so later runs never joined it."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Exists, OuterRef


def unpin_empty_experiments(apps: Apps, schema_editor: Any) -> None:
    groups = apps.get_model("scorecards", "RunGroup").objects.filter(
        dataset__workspace=OuterRef("workspace"), dataset__name=OuterRef("dataset"), dataset_version="unversioned"
    )
    experiments = apps.get_model("leaderboard", "Experiment").objects
    experiments.filter(~Exists(groups), dataset_version="unversioned").update(dataset_version="")


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0001_initial"), ("scorecards", "0003_standard_names")]

    operations = [migrations.RunPython(unpin_empty_experiments, migrations.RunPython.noop)]
