from typing import Any

from django.apps import AppConfig
from django.utils.module_loading import import_string

from everdict.db import database_ready


class ScorecardsConfig(AppConfig):
    name = "scorecards"

    def ready(self) -> None:
        database_ready.connect(self.resume_rescoring)

    def resume_rescoring(self, **kwargs: Any) -> None:
        # The services import numpy, which would slow the start of commands that do not need it.
        if self.get_model("Dataset")._default_manager.filter(needs_rescoring=True).exists():
            import_string("scorecards.services.rescoring.resume_rescoring")()
