"""The report that `swebench.harness.run_evaluation` writes. It names no dataset, harness or model."""

from collections.abc import Iterator

from msgspec import Struct

from everdict.core.serialization import convert_value
from scorecards.domain.statistics import has_min_coverage
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.source import Source
from scorecards.importers.swebench.common import METRIC, build_instance_tags, find_dataset_size
from scorecards.importers.swebench.outcomes import EMPTY_PATCH_MESSAGE, Outcome, unscore_ungraded_run
from scorecards.schemas.ingest import AttemptRequest, DatasetSpec, Failure, HarnessSpec, PositiveCount, RunRequest


class EvaluationReport(Struct):
    total_instances: PositiveCount
    resolved_ids: list[str]
    submitted_ids: list[str] = []
    unresolved_ids: list[str] = []
    empty_patch_ids: list[str] = []
    error_ids: list[str] = []
    incomplete_ids: list[str] = []
    infra_failure_ids: list[str] = []
    failure_reasons: dict[str, str] = {}

    def list_submitted_ids(self) -> set[str]:
        """`submitted_ids` is the whole predictions file, which can have instances that the run did not select."""
        evaluated_ids = {*self.resolved_ids, *self.unresolved_ids, *self.empty_patch_ids, *self.error_ids}
        has_other_instances = len(evaluated_ids.union(self.submitted_ids, self.incomplete_ids)) > self.total_instances
        return evaluated_ids if has_other_instances else evaluated_ids.union(self.submitted_ids)


class SweBenchReportImporter:
    def can_read(self, source: Source) -> bool:
        return source.has_keys("total_instances", "resolved_ids")

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        report = convert_value(source.json, EvaluationReport)
        dataset_size, resolved_ids = report.total_instances, set(report.resolved_ids)
        submitted_ids = report.list_submitted_ids()
        is_full_run = has_min_coverage(len(submitted_ids), dataset_size)
        unsubmitted_ids = set(report.incomplete_ids) - submitted_ids if is_full_run else set()
        run = RunRequest(
            DatasetSpec("", size=max(dataset_size, find_dataset_size(options) or 0)),
            HarnessSpec(""),
            headline=METRIC,
            source_id=f"swebench-report:{source.digest}",
        )
        outcomes = _build_outcomes(report, submitted_ids, unsubmitted_ids)
        warnings = unscore_ungraded_run(outcomes.values())
        attempts = [
            AttemptRequest(
                case_id, scores=[outcome.build_score()], failure=outcome.failure, tags=build_instance_tags(case_id)
            )
            for case_id, outcome in sorted(outcomes.items())
        ]
        parsed = ParsedRun(run, attempts, warnings, is_content_addressed=True)
        if not is_full_run:
            message = (
                f"only {len(submitted_ids)} of {dataset_size} cases were submitted, so it is a partial run, scored on "
                f"those; over all {dataset_size} it resolved {len(resolved_ids) / dataset_size:.1%}"
            )
            parsed.warnings.append(Diagnostic(message))
        yield parsed


def _build_outcomes(report: EvaluationReport, submitted_ids: set[str], unsubmitted_ids: set[str]) -> dict[str, Outcome]:
    graded_ids = submitted_ids.difference(report.error_ids, report.empty_patch_ids, report.infra_failure_ids)
    # An error is usually a patch that does not apply. If no patch at all was graded, the evaluation itself failed.
    error = Failure("agent" if graded_ids else "infrastructure", "the patch could not be evaluated")
    outage = Failure("infrastructure", "the evaluation broke; SWE-bench counts it as unresolved")
    failures = (
        dict.fromkeys(report.error_ids, error)
        | dict.fromkeys(report.empty_patch_ids, Failure("agent", EMPTY_PATCH_MESSAGE))
        | dict.fromkeys(unsubmitted_ids, Failure("agent", "no patch was submitted"))
        | dict.fromkeys(report.infra_failure_ids, outage)
    )
    outcomes = {
        case_id: Outcome(
            False, failures.get(case_id), case_id in graded_ids, detail=report.failure_reasons.get(case_id)
        )
        for case_id in submitted_ids | unsubmitted_ids
    }
    return outcomes | {case_id: Outcome(True, is_graded=True) for case_id in report.resolved_ids}
