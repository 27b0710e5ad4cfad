from typing import Any

from everdict.core.formatting import sanitize_line
from leaderboard.management.commands import schedule
from leaderboard.presenters.gate import list_gate_lines
from leaderboard.schemas.forecast import ForecastResponse
from leaderboard.services.forecast import get_forecast


class Command(schedule.Command):
    help = "Forecast the gate result of a live run that follows its schedule."

    def handle(self, *args: Any, **options: Any) -> None:
        forecast = self.query_run("forecast", get_forecast, ForecastResponse, options)
        if options["json"]:
            self.print_json(forecast)
            return
        lines = list_gate_lines(forecast.gate) if forecast.gate else []
        lines.append(forecast.summary + (" The run can stop." if forecast.stop else ""))
        self.stdout.write("\n".join(map(sanitize_line, lines)))
