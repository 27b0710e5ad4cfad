"""The data directory, and the secret key stored in it."""

import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs


def get_data_directory() -> Path:
    return Path(os.environ.get("EVERDICT_HOME") or platformdirs.user_data_dir("everdict")).expanduser().resolve()


@cache
def get_or_create_secret_key() -> str:
    path = get_data_directory() / "secret_key"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # `os.link` is atomic and fails if the target exists, so concurrent processes agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
            temporary_file.write(secrets.token_urlsafe(50))
            temporary_file.flush()
            os.link(temporary_file.name, path)
    return path.read_text().strip()
