"""A share used to store its dataset's name, so it outlived the dataset and published a later one of that name."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models


def link_datasets(apps: Apps, schema_editor: Any) -> None:
    """Delete the shares whose dataset is gone."""
    datasets = apps.get_model("scorecards", "Dataset").objects
    shares: list[Any] = list(apps.get_model("leaderboard", "Share").objects.all())
    for share in shares:
        share.dataset = datasets.filter(workspace=share.workspace_id, name=share.dataset_name).first()
        if share.dataset is None:
            share.delete()
        else:
            share.save()
    if schema_editor.connection.vendor == "postgresql":  # it cannot alter a table that has deferred checks pending
        schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0003_experiment_id_per_workspace"), ("scorecards", "0004_rescoring")]

    operations = [
        migrations.RemoveConstraint("share", "one_share"),
        migrations.RenameField("share", "dataset", "dataset_name"),
        migrations.AddField(
            "share",
            "dataset",
            models.OneToOneField("scorecards.dataset", models.CASCADE, null=True, related_name="share"),
        ),
        migrations.RunPython(link_datasets),
        migrations.RemoveField("share", "dataset_name"),
        migrations.AlterField(
            "share", "dataset", models.OneToOneField("scorecards.dataset", models.CASCADE, related_name="share")
        ),
    ]
