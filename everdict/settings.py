"""The defaults are safe without configuration. docs/deployment.md lists the environment variables."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.utils.csp import CSP
from django.utils.functional import lazy

from everdict.core.limits import LIMITS
from everdict.core.paths import get_data_directory, get_or_create_secret_key

env = environ.Env()

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# A wheel has templates/ and static/ inside the package; a checkout has them beside it.
_ASSET_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "templates").is_dir() else _PACKAGE_DIRECTORY.parent

EVERDICT_HOME = get_data_directory()
EVERDICT_DEMO = env.bool("EVERDICT_DEMO", default=False)
EVERDICT_PUBLIC_URL = env.str("EVERDICT_PUBLIC_URL", default="").rstrip("/")
EVERDICT_THREADS = env.int("EVERDICT_THREADS", default=8)
EVERDICT_RESERVED_THREADS = 2  # for health checks, and as many for authentication and rejections
EVERDICT_QUEUE_SIZE = env.int("EVERDICT_QUEUE_SIZE", default=100)
EVERDICT_QUEUE_TIMEOUT = env.float("EVERDICT_QUEUE_TIMEOUT", default=10)
EVERDICT_TRANSFER_TIMEOUT = env.float("EVERDICT_TRANSFER_TIMEOUT", default=30)
EVERDICT_OPENROUTER_HARNESSES = env.list("EVERDICT_OPENROUTER_HARNESSES", default=None)
EVERDICT_MODEL_VENDORS = env.list("EVERDICT_MODEL_VENDORS", default=None)
# Dotted paths, because this package must not import the apps that depend on it.
EVERDICT_DEMO_GENERATOR = "leaderboard.demo.populate_workspace"
EVERDICT_SHARE_RESOLVER = "leaderboard.services.shares.get_shared_workspace_id"

DEBUG = env.bool("EVERDICT_DEBUG", default=False)
# Lazy, so that a command with --url writes nothing to the data directory.
SECRET_KEY = env.str("EVERDICT_SECRET_KEY", default="") or lazy(get_or_create_secret_key, str)()
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("EVERDICT_ALLOWED_HOSTS", default=[])]

if _public_host := urlsplit(EVERDICT_PUBLIC_URL).hostname:
    ALLOWED_HOSTS.append(_public_host)
    CSRF_TRUSTED_ORIGINS = [EVERDICT_PUBLIC_URL]
if EVERDICT_PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS covers this host only: its subdomains are not ours, and preloading requires them.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

# Cookies ignore ports, so a shared name would let the demo sign the user out of a real server on the same host.
SESSION_COOKIE_NAME = "everdict_demo" if EVERDICT_DEMO else "sessionid"

INSTALLED_APPS = [
    "everdict",
    "everdict.workspaces",
    "scorecards",
    "leaderboard",
    "runner",
    "django.contrib.admin.apps.SimpleAdminConfig",  # urls.py runs autodiscovery, so commands skip it
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",  # the widget templates, for FORM_RENDERER
    "allauth",
    "allauth.account",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "everdict.web.middleware.StaticFilesMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "everdict.web.middleware.CommonMiddleware",
    "everdict.web.middleware.ProblemMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "everdict.web.submissions.FormSubmissionMiddleware",
]

ROOT_URLCONF = "everdict.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSET_DIRECTORY / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "scorecards.web.context_processors.get_run_statuses",
            ],
            "builtins": [
                "django.templatetags.static",
                "everdict.templatetags.formatting",
                "scorecards.templatetags.runs",
            ],
        },
    }
]
FORM_RENDERER = "everdict.web.forms.FormRenderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSET_DIRECTORY / "static"]
WHITENOISE_USE_FINDERS = True  # so that deployment needs no collectstatic step

_database: dict[str, Any] = (
    env.db_url("DATABASE_URL")
    if env.str("DATABASE_URL", default="")
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": EVERDICT_HOME / "everdict.sqlite3"}
)
if _database.get("ENGINE") == "django.db.backends.sqlite3":
    _database["CONN_MAX_AGE"] = None
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864",
    }
else:
    _database["CONN_HEALTH_CHECKS"] = True
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        # The pool's retries back off without limit; a short timeout lets the next request reconnect at once.
        "pool": {
            "min_size": 1,
            "max_size": EVERDICT_THREADS + 2 * EVERDICT_RESERVED_THREADS,
            "timeout": 3,
            "reconnect_timeout": 3,
        },
    } | _database.get("OPTIONS", {})
DATABASES = {"default": _database}
# Only sign-in rate limits use the cache, and every worker must see the same counts.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "everdict_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

AUTH_USER_MODEL = "workspaces.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "everdict.workspaces.adapter.InviteOnlyAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True

SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

DATA_UPLOAD_MAX_MEMORY_SIZE = LIMITS.body_bytes
FILE_UPLOAD_HANDLERS = ["everdict.web.uploads.SharedFileUploadHandler"]
DATA_UPLOAD_MAX_NUMBER_FILES = DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "everdict.api.authentication.APIKeyAuthentication",
        "everdict.api.authentication.BrowserAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["everdict.api.authentication.HasRole"],
    "DEFAULT_RENDERER_CLASSES": ["everdict.api.adapters.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": [],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "everdict.api.adapters.JSONOnlyNegotiation",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "everdict.api.openapi.StructAutoSchema",
    "EXCEPTION_HANDLER": "everdict.api.adapters.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Everdict",
    "DESCRIPTION": "Record agent evaluation runs, then rank, compare and chart them.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api",
    "SERVE_INCLUDE_SCHEMA": False,
    "AUTHENTICATION_WHITELIST": [],
    "SECURITY": [{"key": []}],
    "APPEND_COMPONENTS": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    "COMPONENT_SPLIT_PATCH": False,
    "POSTPROCESSING_HOOKS": [],
}

USE_I18N = False
TIME_ZONE = "UTC"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "redacting": {"()": "everdict.core.logging.RedactingFormatter", "fmt": "%(asctime)s %(levelname)s %(message)s"}
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},
    },
}
