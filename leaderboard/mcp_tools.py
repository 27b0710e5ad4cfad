from everdict.core.params import QueryParams
from everdict.core.serialization import encode_json
from everdict.mcp.registry import MAX_RESPONSE_BYTES, register_paged_tool, register_query_tool
from everdict.workspaces.models import Workspace
from leaderboard.schemas.attempts import AttemptPageParams, SearchParams
from leaderboard.schemas.cases import CaseParams, CasesParams
from leaderboard.schemas.comparison import ComparisonParams, ExplainParam
from leaderboard.schemas.effects import EffectsParams
from leaderboard.schemas.explain import StepLimit, TextLimit, TraceDiffParams, TraceDiffResponse
from leaderboard.schemas.forecast import ForecastParams
from leaderboard.schemas.gate import GateParams
from leaderboard.schemas.leaderboard import LeaderboardParams
from leaderboard.schemas.metrics import MetricsParams
from leaderboard.schemas.overview import OverviewParams
from leaderboard.schemas.plan import PlanParams
from leaderboard.schemas.trend import RECENT_RUN_COUNT, LastParam, TrendParams
from leaderboard.schemas.versus import VersusParams
from leaderboard.services.attempts import list_attempt_rows
from leaderboard.services.cases import get_case, get_cases
from leaderboard.services.comparison import get_comparison
from leaderboard.services.effects import get_effects
from leaderboard.services.explain import get_explanation, get_trace_diff
from leaderboard.services.forecast import get_forecast, get_schedule
from leaderboard.services.leaderboard import get_leaderboard
from leaderboard.services.metrics import get_metrics
from leaderboard.services.overview import get_overview
from leaderboard.services.plan import get_plan
from leaderboard.services.search import search_attempts
from leaderboard.services.suite_gate import get_any_gate
from leaderboard.services.suites import list_suites
from leaderboard.services.trend import get_trend
from leaderboard.services.versus import get_versus


class ComparisonToolParams(ComparisonParams):
    explain: ExplainParam = True


class GateToolParams(GateParams):
    explain: ExplainParam = True


class TraceDiffToolParams(TraceDiffParams, kw_only=True):
    limit: StepLimit = 8
    max_length: TextLimit = 1000


def get_trace_diff_page(workspace: Workspace, params: TraceDiffParams) -> TraceDiffResponse:
    """End the page early if it is too large, so that `next` continues where it ends."""
    diff = get_trace_diff(workspace, params)
    sizes = [len(encode_json(step)) for step in diff.steps]
    excess = len(encode_json(diff)) - MAX_RESPONSE_BYTES
    while excess > 0 and len(diff.steps) > 1:
        diff.next = diff.steps.pop().index
        excess -= sizes.pop()
    return diff


class TrendToolParams(TrendParams):
    last: LastParam = RECENT_RUN_COUNT


register_query_tool(
    "leaderboard_scorecards",
    "Rank a dataset's runs by harness and model, with intervals and cost. `ranges` adds the ranks the data supports.",
    LeaderboardParams,
    get_leaderboard,
)
register_query_tool(
    "overview_scorecards",
    "Rank configurations across a suite, several datasets or the most-run ones, and list recent regressions.",
    OverviewParams,
    get_overview,
)
register_query_tool(
    "list_suites",
    "List the saved suites, each with its datasets and their weights.",
    QueryParams,
    lambda workspace, _: list_suites(workspace),
)
register_query_tool(
    "diff_scorecards",
    "Test whether a candidate run regressed or improved on a baseline, and list the cases that changed. "
    "`explanation.findings` says what the regressed cases have in common; pass one of them to diff_traces.",
    ComparisonToolParams,
    get_comparison,
)
register_query_tool(
    "explain_scorecards",
    "Find the errors, slices and behaviors that a comparison's regressed cases have in common.",
    ComparisonParams,
    get_explanation,
)
register_query_tool(
    "diff_traces",
    "Get the baseline's and the candidate's attempt at `caseId`, aligned by tool call, with the grader's output. "
    "Pass an error finding's label as `error` to start at that error. "
    "For other steps, pass `firstDifference`, `firstNewError` or `next` as `offset`.",
    TraceDiffToolParams,
    get_trace_diff_page,
)
register_query_tool(
    "gate_scorecards",
    "Decide whether a candidate can ship: apply the gate's rules on one dataset, or on a `suite`. See `gate.passed`.",
    GateToolParams,
    get_any_gate,
)
register_query_tool(
    "schedule_scorecard",
    "Get the order in which a live run must run its cases, so that it can stop early. Use `whole` for every case.",
    ForecastParams,
    get_schedule,
)
register_query_tool(
    "forecast_scorecard",
    "Forecast the gate result of a live run that follows its schedule. `stop` says whether it can end now.",
    ForecastParams,
    get_forecast,
)
register_query_tool(
    "plan_scorecards",
    "Estimate the cases, trials and dollars that detect a change of a dataset's score with 80% power.",
    PlanParams,
    get_plan,
)
register_query_tool(
    "versus_scorecards",
    "Compare two harnesses on the datasets that both ran, with the model held fixed: each dataset, and overall.",
    VersusParams,
    get_versus,
)
register_query_tool(
    "effects_scorecards",
    "Estimate how much the harness and the model each move a dataset's score, and predict the best untested pairs.",
    EffectsParams,
    get_effects,
)
register_query_tool(
    "trend_scorecards",
    "Get a dataset's scores over time for each harness and model, with regressions and model changes marked.",
    TrendToolParams,
    get_trend,
)
register_query_tool(
    "metrics_scorecards",
    "Get the ratings and the distributions of score, tokens, cost and duration for each harness and model.",
    MetricsParams,
    get_metrics,
)
register_paged_tool(
    "cases_scorecards",
    "List a dataset's cases, hardest first, with their tags and statuses. Pass `next` as `offset` for the next page.",
    CasesParams,
    get_cases,
)
register_paged_tool(
    "get_case",
    "Get one case, with its attempts in all runs, newest first. Pass `next` as `cursor` for the next page.",
    CaseParams,
    get_case,
)
register_paged_tool(
    "list_attempts",
    "List a dataset's attempts as flat rows, newest run first. Narrow them with `scorecardId`, `case`, `tag` or "
    "`outcome`. Pass `next` as `cursor` for the next page.",
    AttemptPageParams,
    list_attempt_rows,
)
register_paged_tool(
    "search_traces",
    "Find text in the traces, failures and grader details of a dataset's runs, newest first. The search is complete "
    "only when `next` is null; pass it as `cursor` to continue.",
    SearchParams,
    search_attempts,
)
