"""The base class of the commands that change runs, datasets and model settings."""

from collections.abc import Callable
from typing import Any

from everdict.core.serialization import decode_json, encode_json
from everdict.management.base import QueryCommand
from everdict.workspaces.services.access import Actor


class CorrectionCommand(QueryCommand):
    def connect_backend(self, options: dict[str, Any]) -> None:
        self.client = self.build_remote_client(options)
        self.actor = None if self.client else self.get_local_actor(options)
        self.workspace = self.actor.workspace if self.actor else None

    def execute_request[R](
        self, method: str, api_path: str, body: object, service: Callable[[Actor], R], response_class: type[R]
    ) -> R:
        """Call `service` on the local database, or send the equivalent request to the server."""
        if self.actor:
            return service(self.actor)
        assert self.client
        response = self.client.request(method, api_path, b"" if body is None else encode_json(body))
        return decode_json(response.content or b"null", response_class)
