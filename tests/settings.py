import os
import tempfile

# Isolate the tests from the developer's data directory and database. They use PostgreSQL only with TEST_DATABASE_URL.
_home_directory = tempfile.TemporaryDirectory(prefix="everdict-tests-")
for _name in [name for name in os.environ if name.startswith("EVERDICT_")]:
    del os.environ[_name]
os.environ["EVERDICT_HOME"] = _home_directory.name
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")

from everdict.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
