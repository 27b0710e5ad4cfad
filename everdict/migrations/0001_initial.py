from django.apps.registry import Apps
from django.core.management import call_command
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def set_up(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Runs again after a crash, because VACUUM cannot be in a transaction. Every step must stay idempotent."""
    if editor.connection.vendor == "sqlite":
        editor.execute("PRAGMA page_size=8192")  # the default fits one attempt with its trace, and wastes the rest
        editor.execute("VACUUM")
        # Stored in the file, so once is enough; racing connections that each set it would find it locked.
        editor.execute("PRAGMA journal_mode=WAL")
    call_command("createcachetable", verbosity=0)


class Migration(migrations.Migration):
    atomic = False
    operations = [migrations.RunPython(set_up, migrations.RunPython.noop)]
