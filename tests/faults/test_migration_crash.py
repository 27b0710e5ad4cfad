"""A process that is killed while it migrates leaves a database that starts."""

import subprocess
import sys

import pytest

# Each child process is killed just before it records a migration that no earlier child was killed at.
KILL_BEFORE_EACH_RECORD = """
import itertools, os, signal
import django
os.environ["DJANGO_SETTINGS_MODULE"] = "everdict.settings"
django.setup()
from django.db.migrations.recorder import MigrationRecorder
from everdict.db import migrate_database

record_applied = MigrationRecorder.record_applied

def record_or_kill(recorder, app, name):
    if recorder.migration_qs.count() == kill_index:
        print(f"{app}.{name}", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    record_applied(recorder, app, name)

MigrationRecorder.record_applied = record_or_kill
for kill_index in itertools.count():
    if not os.fork():
        migrate_database()
        os._exit(0)
    if (exit_code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        os._exit(exit_code)
"""


@pytest.mark.long
def test_database_starts_after_kill_before_each_migration_record(site):
    command = [sys.executable, "-c", KILL_BEFORE_EACH_RECORD]
    result = subprocess.run(command, env=site.env, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, result.stderr
    assert {"everdict.0001_initial", "scorecards.0001_initial"} <= set(result.stdout.split())
    assert site.create_key()
