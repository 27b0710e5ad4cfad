"""Runs a real Everdict server with default settings for the benchmarks."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pandas as pd
import psycopg

from bench.measurement import HttpClient
from everdict.client import Client
from tests.support.servers import Site

_PROJECT_ROOT = Path(__file__).resolve().parent.parent
_CREATE_SESSION_SCRIPT = """
from django.test import Client
from everdict.workspaces.models import User, Workspace
user = User.objects.create_superuser("bench")
Workspace.objects.get().members.create(user=user, role="admin")
client = Client()
client.force_login(user)
print(client.cookies["sessionid"].value)
"""


class EverdictDriver:
    def __init__(self, home: Path, database_url: str) -> None:
        """An empty `database_url` selects SQLite."""
        self.site = Site(home, database_url)
        self.database_url = database_url
        self.database_name = "PostgreSQL" if database_url else "SQLite"
        self.api_key = self.site.create_key()
        self.session_id = self._run_script(_CREATE_SESSION_SCRIPT).strip()

    def _run_script(self, script: str) -> str:
        return self.site.run_command("shell", "-v0", "-c", script)

    @contextmanager
    def run_server(self) -> Iterator[int]:
        """Yield the server's process id after its first response."""
        with self.site.run_server() as server:
            self.url = server.url
            self.api_client = HttpClient(server.url, {"Authorization": f"Bearer {self.api_key}"})
            self.page_client = HttpClient(server.url, {"Cookie": f"sessionid={self.session_id}"})
            self.api_client.get("/api/scorecards?limit=1")
            yield server.process.pid

    def seed_database(self, function_name: str, **arguments: str | int) -> None:
        """Call a function of `bench.seeding` in an Everdict process."""
        self._run_script(
            f"import sys; sys.path.append({str(_PROJECT_ROOT)!r}); "
            f"from bench import seeding; seeding.{function_name}(**{arguments!r})"
        )

    def load_attempt_frame(self, dataset: str) -> pd.DataFrame:
        with closing(Client(self.url, self.api_key)) as client:
            return pd.DataFrame(client.list_attempts(dataset))

    def count_matching_attempts(self, dataset: str, phrase: str) -> int:
        """Follow the cursor until every attempt has been searched."""
        match_count, cursor = 0, ""
        while cursor is not None:
            page = self.api_client.get(
                f"/api/scorecards/search?{urlencode({'dataset': dataset, 'q': phrase, 'cursor': cursor})}"
            )
            match_count, cursor = match_count + len(page["results"]), page["next"]
        return match_count

    def get_database_size(self) -> int:
        if self.database_url:
            return get_postgres_size(self.database_url)
        with closing(sqlite3.connect(self.site.home / "everdict.sqlite3")) as connection:
            cursor = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            return int(next(cursor)[0])


def get_postgres_size(database_url: str) -> int:
    with psycopg.connect(database_url) as connection:
        return int(next(connection.execute("SELECT pg_database_size(current_database())"))[0])
