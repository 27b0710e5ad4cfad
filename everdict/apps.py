import atexit
import gc

from django.apps import AppConfig
from django.core import checks

from everdict.checks import check_settings
from everdict.db import close_pool


class SiteConfig(AppConfig):
    name = "everdict"

    def ready(self) -> None:
        # A request creates tens of thousands of short-lived objects; the default threshold scans them repeatedly.
        gc.set_threshold(100_000, 10, 10)
        checks.register(check_settings, "everdict")
        atexit.register(close_pool)
