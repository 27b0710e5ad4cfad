"""The `logs/**/<id>/` directories that `swebench.harness.run_evaluation` writes."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from msgspec import Struct

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from scorecards.importers.source import read_json_file
from scorecards.importers.swebench.outcomes import Outcome
from scorecards.schemas.ingest import Failure

_GRADER_ID = "swebench"
# An instance with one of these in its log gets no report, and the cause is its patch.
_MESSAGES_BY_LOG_MARKER = {
    b">>>>> Patch Apply Failed": "the patch does not apply",
    b"Test timed out after": "the tests timed out",
}


class InstanceReport(Struct):
    resolved: bool
    tests_status: dict[str, dict[str, list[str]]] = {}
    infra_failure: bool = False
    infra_failure_reason: str | None = None


class EvaluationLogs:
    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory
        self._report_paths = self._find_files("report.json")
        self._log_paths = self._find_files("run_instance.log")

    @property
    def is_empty(self) -> bool:
        return not (self._report_paths or self._log_paths)

    def _find_files(self, file_name: str) -> dict[str, list[Path]]:
        paths_by_case: defaultdict[str, list[Path]] = defaultdict(list)
        for path in sorted((self._run_directory / "logs").rglob(file_name)):
            paths_by_case[path.parent.name].append(path)
        return paths_by_case

    def find_outcome(self, case_id: str) -> Outcome | None:
        """Return None if no evaluation of `case_id` was started."""
        if report_paths := self._report_paths.get(case_id):
            if len(report_paths) > 1:
                message = f"logs/ contains {len(report_paths)} reports for {case_id}; keep only this run's"
                raise InvalidInputError(message)
            return self._read_report(report_paths[0], case_id)
        if log_paths := self._log_paths.get(case_id):
            return _read_log(log_paths[-1])
        return None

    def _read_report(self, path: Path, case_id: str) -> Outcome:
        document = read_json_file(path, dict[str, Any], relative_to=self._run_directory)
        relative_path = str(path.relative_to(self._run_directory))
        report = convert_value(document.get(case_id, document), InstanceReport, path=relative_path)
        failure = Failure("infrastructure", report.infra_failure_reason) if report.infra_failure else None
        return Outcome(report.resolved, failure, failure is None, _GRADER_ID, _format_test_results(report) or None)


def _read_log(path: Path) -> Outcome:
    log = path.read_bytes()
    for marker, message in _MESSAGES_BY_LOG_MARKER.items():
        if marker in log:
            return Outcome(False, Failure("agent", message), is_graded=True)
    return Outcome(False, Failure("infrastructure", f"the evaluation wrote no report; see {path.name}"))


def _format_test_results(report: InstanceReport) -> str:
    lines = []
    for test_group, tests_by_status in report.tests_status.items():
        passed_tests, failed_tests = tests_by_status.get("success", []), tests_by_status.get("failure", [])
        if passed_tests or failed_tests:
            lines.append(f"{test_group}: {len(passed_tests)} passed, {len(failed_tests)} failed")
            lines += [f"  {test}" for test in failed_tests]
    return "\n".join(lines)
