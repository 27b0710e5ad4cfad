import os
import socket
from argparse import ArgumentParser
from typing import Any

import uvicorn
from django.conf import settings
from django.db import connection
lazy from uvicorn.supervisors import Multiprocess

from everdict.core.errors import InvalidInputError
from everdict.db import migrate_database
from everdict.management.base import EverdictCommand
from everdict.workspaces.services.invitations import create_first_account_link


class Command(EverdictCommand):
    help = "Run the server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
        parser.add_argument("--port", type=int, default=8000, help="the port to listen on (8000)")
        parser.add_argument("--workers", type=int, default=1, help="the number of server processes (1)")

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        listener = _create_listener(host, port)
        migrate_database()
        if host not in ("0.0.0.0", "::"):
            settings.ALLOWED_HOSTS.append(host)
            os.environ["EVERDICT_ALLOWED_HOSTS"] = ",".join(settings.ALLOWED_HOSTS)  # for worker processes
        url_host = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "::1": "[::1]"}.get(host, host)
        self.print_start_message(settings.EVERDICT_PUBLIC_URL or f"http://{url_host}:{listener.getsockname()[1]}")
        self.stdout.flush()
        connection.close()
        config = uvicorn.Config(
            "everdict.asgi:application",
            workers=workers,
            http="everdict.server.protocol:HttpProtocol",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # invitation and share URLs contain secrets
            server_header=False,
            timeout_graceful_shutdown=30,
        )
        if workers > 1:
            Multiprocess(config, sockets=[listener]).run()
            return
        try:
            uvicorn.Server(config).run(sockets=[listener])
        except KeyboardInterrupt:
            self.stdout.write("Stopped.")

    def print_start_message(self, base_url: str) -> None:
        self.stdout.write(f"Everdict is at {base_url}")
        if path := create_first_account_link():
            self.stdout.write(f"Create the first account with this single-use link: {base_url}{path}")


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InvalidInputError(f"cannot listen on {host}:{port} ({error}); choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
