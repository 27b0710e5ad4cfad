"""The entry point of both `everdict` and `manage.py`."""

import io
import os
import sys
from contextlib import suppress
lazy from importlib.metadata import version

lazy import django
lazy from django.core.management import execute_from_command_line

from everdict.core.paths import get_data_directory
from everdict.startup import defer_imports
lazy from everdict.db import migrate_database

USAGE = """\
usage: everdict COMMAND [options]

  serve             run the server
  demo              run the server with synthetic data, in a separate data directory
  run               run a command on each case of a file, and record the run
  ingest            import result files and directories
  pull              import traces from MLflow or an OTLP URL
  leaderboard       rank the runs of one dataset, several, or a suite
  cases             list a dataset's cases, or one case's attempts
  search            find text in a dataset's traces, failures and grader details
  attempts          print a dataset's attempts as JSON Lines or CSV
  compare           compare a candidate run with a baseline
  explain           find what the regressed cases have in common
  trace-diff        show two attempts at one case, aligned by tool call
  versus            compare two harnesses on the datasets that both ran
  effects           estimate how much the harness and the model each move a score
  gate              compare for CI, with an exit status
  edit              change stored runs: their names, metadata, note or visibility
  exclude           leave cases out of a dataset's scores, or include them again
  models            list or change model aliases and private prices
  changes           list or revert edits
  plan              estimate the cases, trials and cost that detect a change
  schedule          list a live run's cases in the order that allows an early stop
  forecast          forecast a live run's gate result
  backfill_models   determine which model ran, where that is missing
  export            write a workspace to a file that `ingest` restores
  backup            copy the whole database to a file
  workspace         create or list workspaces
  key               create, list or revoke API keys

`everdict COMMAND --help` describes a command. `everdict help` also lists Django's commands."""


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    if arguments == ["--version"]:
        print(version("everdict"))
        return
    defer_imports()
    name_index = 1 if arguments[0] == "help" and len(arguments) > 1 else 0
    if not arguments[name_index].startswith("-"):  # Django names a command after its module
        arguments[name_index] = arguments[name_index].replace("-", "_")
    if arguments[0] == "demo":
        # Set before the settings load, so that synthetic runs never reach a real database.
        os.environ["EVERDICT_HOME"] = str(get_data_directory() / "demo")
        os.environ["EVERDICT_DEMO"] = "true"
        os.environ.pop("DATABASE_URL", None)
    # Not `setdefault`: the shell may be configured for another Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "everdict.settings"
    # The matrices are small, so BLAS threads would only compete with the server's threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments[0] in ("check", "migrate", "makemigrations"):  # Django's commands do not create SQLite's directory
        with suppress(OSError):
            get_data_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the terminal's encoding may not cover every name

    if arguments[0] in ("createsuperuser", "changepassword", "runserver") or arguments == ["migrate"]:
        django.setup()
        migrate_database()  # Everdict's own commands do this themselves
    execute_from_command_line(["everdict", *arguments])
