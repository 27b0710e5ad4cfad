"""URLs of the pages of a comparison."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlencode
from uuid import UUID

import msgspec
from django.urls import reverse

from leaderboard.domain.evidence import MAX_PAIRS_PER_CASE
from leaderboard.schemas.comparison import CaseChange, ComparisonParams, ComparisonResponse
from leaderboard.schemas.findings import Finding

MAX_URL_LENGTH = 4000

# A link names the runs by id, so that it shows the same comparison after newer runs arrive.
_SELECTOR_PARAMS = ("dataset", "model", "variant", "window", "baselineMetadata", "candidateMetadata", "explain")


def find_comparison_url(
    base_url: str, workspace_slug: str, baseline_ids: list[UUID], candidate_ids: list[UUID], query: dict[str, object]
) -> str | None:
    """Return None if the URL would exceed `MAX_URL_LENGTH`."""
    query = query | {"baseline": ",".join(map(str, baseline_ids)), "candidate": ",".join(map(str, candidate_ids))}
    url = f"{base_url}{reverse('compare', args=[workspace_slug])}?{urlencode(query, True, safe=',')}"
    return url if len(url) <= MAX_URL_LENGTH else None


@dataclass(frozen=True)
class ComparisonLinks:
    base_url: str  # empty for relative URLs
    workspace_slug: str
    params: ComparisonParams
    comparison: ComparisonResponse

    @cached_property
    def _trace_diff_url(self) -> str:
        return self.base_url + reverse("trace-diff", args=[self.workspace_slug])

    def find_page_url(self) -> str | None:
        """Return None if the runs and the listed cases do not fit in a URL."""
        query = {
            name: value for name, value in msgspec.to_builtins(self.params).items() if name not in _SELECTOR_PARAMS
        }
        sides = self.comparison.baseline.scorecard_ids, self.comparison.candidate.scorecard_ids
        return find_comparison_url(self.base_url, self.workspace_slug, *sides, query)

    def build_trace_diff_url(self, change: CaseChange, finding: Finding | None = None) -> str:
        query: dict[str, object] = {"caseId": change.case_id, "metric": self.comparison.metric or ""}
        for name, side in (("baseline", change.baseline), ("candidate", change.candidate)):
            query[name] = side.scorecard_id
            if side.trials > 1:
                query[f"{name}Trial"] = side.trial
        if finding and finding.kind == "error":
            # Only some of the candidate's attempts may have the error, so the page selects the run and the trial.
            run_ids = {*self.comparison.candidate.scorecard_ids[-MAX_PAIRS_PER_CASE:], change.candidate.scorecard_id}
            query |= {"candidate": ",".join(sorted(map(str, run_ids))), "error": finding.label}
            query.pop("candidateTrial", None)
        return f"{self._trace_diff_url}?{urlencode(query, safe=',')}"
