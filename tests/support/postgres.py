"""A temporary PostgreSQL server on loopback. `python -m tests.support.postgres COMMAND...` runs a command with one."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def find_bin_directory() -> Path | None:
    """Return the directory of initdb, which Debian does not put on PATH."""
    candidates = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(candidate).resolve().parent for candidate in candidates if candidate), None)


class Cluster:
    def __init__(self, directory: Path) -> None:
        self.directory, self.port = directory, find_free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
        if self.user:
            shutil.chown(directory, self.user)
        self._run_program("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")

    def _run_program(self, program: str, *arguments: str, check: bool = True) -> None:
        bin_directory = find_bin_directory()
        if bin_directory is None:
            raise SystemExit("PostgreSQL's server programs are not installed")
        command = [str(bin_directory / program), "-D", str(self.directory / "data"), *arguments]
        subprocess.run(command, check=check, user=self.user, cwd=self.directory, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self.port} -k {self.directory}"
        self._run_program("pg_ctl", "start", "--wait", "-l", str(self.directory / "log"), "-o", options)

    def stop(self) -> None:
        self._run_program("pg_ctl", "stop", "--wait", "--mode=immediate", check=False)


@contextmanager
def run_cluster() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="everdict-pg-") as directory:
        cluster = Cluster(Path(directory))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()


@contextmanager
def create_database(server_url: str | None) -> Iterator[str]:
    """Yield the URL of an empty database on that server. Without a server, yield "", which selects SQLite."""
    if not server_url:
        yield ""
        return
    name = f"everdict_{uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(server_url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


if __name__ == "__main__":
    with run_cluster() as temporary_cluster:
        exit_code = subprocess.call(sys.argv[1:], env=os.environ | {"TEST_DATABASE_URL": temporary_cluster.url})
    sys.exit(exit_code)
