"""Real Everdict processes, each with its own data directory."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx2

START_TIMEOUT_SECONDS = 120


class Site:
    """One installation: a data directory, a database and environment variables."""

    def __init__(self, home: Path, database_url: str = "", **environment: str) -> None:
        self.home = Path(home)
        self.env = os.environ | {"EVERDICT_HOME": str(home), "DATABASE_URL": database_url} | environment
        self.program = [sys.executable, "-m", "everdict"]

    def start_command(self, *arguments: object, **popen_options: Any) -> subprocess.Popen[str]:
        self.home.parent.mkdir(parents=True, exist_ok=True)
        command = [*self.program, *map(str, arguments)]
        return subprocess.Popen(
            command, env=self.env, cwd=self.home.parent, text=True, start_new_session=True, **popen_options
        )

    def run_command(self, *arguments: object, exit_code: int = 0) -> str:
        """Assert `exit_code`. Return standard output, followed by standard error if a failure is expected."""
        process = self.start_command(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        stdout, stderr = process.communicate(timeout=1800)
        assert process.returncode == exit_code, stdout + stderr
        return stdout + stderr if exit_code else stdout

    def create_key(self, role: str = "admin", *arguments: str) -> str:
        return self.run_command("key", "create", "--role", role, *arguments).strip()

    @contextmanager
    def run_server(self, *arguments: object, command: str = "serve", port: int = 0) -> Iterator[Server]:
        server = Server(self, command, "--port", port, *arguments)
        try:
            yield server
        finally:
            kill_process_group(server.process)


class Server:
    def __init__(self, site: Site, *arguments: object) -> None:
        site.home.parent.mkdir(parents=True, exist_ok=True)
        self.log_path = site.home.parent / f"{uuid4()}.log"
        with self.log_path.open("w") as log_file:
            self.process = site.start_command(*arguments, stdout=log_file, stderr=log_file)
        self.url = self._wait_for_output(r"(?m)^(?:Everdict is at|Open) (https?://[^/\s]+)\S*\n")

    def _wait_for_output(self, pattern: str) -> str:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not (match := re.search(pattern, self.log_path.read_text())):
            assert self.process.poll() is None, self.log_path.read_text()
            assert time.monotonic() < deadline, self.log_path.read_text()
            time.sleep(0.01)
        return match[1]

    @property
    def join_url(self) -> str:
        """The first-account or sign-in link that the server printed."""
        return self._wait_for_output(r"(http\S+/join/\S+)\n")

    def create_client(self, key: str) -> httpx2.Client:
        return httpx2.Client(base_url=f"{self.url}/api/", headers={"Authorization": f"Bearer {key}"}, timeout=120)


def kill_process_group(process: subprocess.Popen[Any]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
