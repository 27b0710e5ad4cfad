from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def store_as_is(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """These columns are compressed already; PostgreSQL would spend most of an ingest trying again."""
    if editor.connection.vendor != "postgresql":
        return
    for table, column in (("attempt", "trace"), ("part", "data")):
        editor.execute(f"ALTER TABLE scorecards_{table} ALTER COLUMN {column} SET STORAGE EXTERNAL")
    for table in ("attempt", "part", "scorecard"):
        editor.execute(f"ALTER TABLE scorecards_{table} SET (toast_tuple_target = 8160)")


class Migration(migrations.Migration):
    dependencies = [("scorecards", "0001_initial")]
    operations = [migrations.RunPython(store_as_is, migrations.RunPython.noop)]
