"""The forecast panel, a fragment that a run's page loads."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse

from everdict.core.errors import InvalidInputError, NotFoundError
from everdict.core.params import parse_params
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.services.access import Actor
from leaderboard.domain.forecast_text import format_probability
from leaderboard.schemas.forecast import ForecastParams
from leaderboard.services.forecast import get_forecast, get_forecast_settings


@workspace_view()
def forecast_panel_view(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    """The parameters are the URL's if it has `baseline`, and otherwise those that the run was opened with."""
    stored_params, early_stop = get_forecast_settings(actor.workspace, run_id)
    raw_params = dict(request.GET.lists()) if request.GET.get("baseline") else stored_params
    context: dict[str, Any] = {"run_id": run_id}
    if early_stop:
        context |= {"early_stop": early_stop, "probability": format_probability(early_stop.probability)}
    elif raw_params:
        try:
            forecast = get_forecast(actor.workspace, parse_params(ForecastParams, raw_params | {"id": str(run_id)}))
        except (InvalidInputError, NotFoundError) as error:
            context["error"] = error.message
        else:
            context |= {
                "forecast": forecast,
                "probability": format_probability(forecast.probability or 0),
                "threshold": format_probability(forecast.threshold),
                "marker_position": f"{100 * (forecast.pass_probability or 0):.2f}%",
            }
    return render_page(request, actor, "leaderboard/_forecast_panel.html", context)
