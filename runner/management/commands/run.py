from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from uuid import UUID

from django.db import DatabaseError
from django.urls import reverse
from msgspec import structs, to_builtins

from everdict.core.errors import FieldError, InvalidInputError, Problem
from everdict.core.formatting import format_quantity, sanitize_line
from everdict.core.limits import LIMITS
from everdict.core.params import parse_params
from everdict.core.serialization import convert_value, encode_json
from everdict.management.base import QueryCommand, add_query_arguments
from everdict.workspaces.models import Workspace
from leaderboard.management.commands import compare
from leaderboard.schemas.forecast import ForecastOptions, ForecastParams, ForecastResponse, ScheduleResponse
from leaderboard.schemas.gate import GateParams, GateResponse, GateResult
from leaderboard.services.forecast import get_forecast, get_schedule
from leaderboard.services.gate import get_gate
from runner.attempts import HarnessCommand, StartError, Task, open_executor
from runner.cases import Case, load_cases, select_cases
from runner.early_stop import ForecastMonitor
from runner.options import add_run_arguments, build_command, build_header, validate_options, validate_resumed_run
from runner.presenters import render_forecast_markdown, render_forecast_text
from runner.progress import show_progress
from runner.recording import Recorder, validate_roster
from runner.scheduler import Scheduler, Stop
from scorecards.management.base import add_provenance_arguments, parse_provenance_options
from scorecards.pipeline.backends import LocalBackend, RecordingBackend, RemoteBackend
from scorecards.schemas.runs import IngestParams, RunResponse, RunStatus

UNFINISHED_EXIT_CODE = 3  # as the gate's rule `candidate_unfinished`

_GATE_OPTIONS = ("margin", "window", "baselineMetadata", "maxIncrease", "maxLoss", "strict", "allow")
_DEFAULT_SERVER_URL = "http://127.0.0.1:8000"


class Command(compare.Command):
    help = (
        "Run a command on each case of a file, and record the run. Exits with 2 if the command itself fails, 3 if "
        "--max-usd stops the run, and with --baseline as `gate` does."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = "%(prog)s CASES --dataset ID[@VERSION] --harness ID[@VERSION] [options] -- COMMAND ..."
        add_run_arguments(parser)
        other_options = {field.encode_name for field in structs.fields(GateParams)}.difference(_GATE_OPTIONS)
        add_query_arguments(parser, GateParams, exclude=other_options)
        parser.add_argument("--must-pass", dest="mustPass", metavar="FILE", help="cases that must pass, one per line")
        parser.add_argument("--markdown", action="store_true", help="print the gate's result as a pull request comment")
        add_provenance_arguments(parser)
        QueryCommand.add_arguments(self, parser)

    def handle(self, *args: Any, **options: Any) -> None:
        validate_options(options)
        all_cases = load_cases(Path(options["cases_file"]))
        cases = select_cases(all_cases, compare.read_case_ids(options["cases"]))
        LIMITS.enforce_limit("attempts", len(cases) * options["trials"], "the number of attempts")
        self.gate_options = _parse_gate_options(options, cases)
        self.client = self.build_remote_client(options)
        actor = None if self.client else self.get_local_actor(options, create=not options["resume"])
        self.workspace = actor.workspace if actor else None
        backend: RecordingBackend = LocalBackend(actor) if actor else RemoteBackend(self.client)  # type: ignore[arg-type]

        run, command, schedule = self.open_run(backend, cases, len(all_cases), options)
        recorder = Recorder(backend, run, [Task(case, trial) for case in cases for trial in range(options["trials"])])
        stop = self.record_run(recorder, command, cases, schedule if options["early_stop"] else None, options)
        self.report_result(recorder, stop, options)

    def print_note(self, text: str) -> None:
        self.stderr.write(sanitize_line(text), style_func=str)

    def open_run(
        self, backend: RecordingBackend, cases: list[Case], dataset_size: int, options: dict[str, Any]
    ) -> tuple[RunResponse, HarnessCommand, ScheduleResponse | None]:
        """Find every error that does not depend on an attempt, before one is paid for."""
        run, is_new = None, False
        if options["resume"]:
            run = backend.get_progress(convert_value(options["resume"], UUID, path="resume")).run
            validate_resumed_run(options, run, dataset_size)
        command = build_command(options, run)
        command.validate_cases(cases)
        if run is None:
            header = build_header(options, dataset_size, parse_provenance_options(options))
            if options["early_stop"]:  # for the run's page
                header.forecast = to_builtins(self.gate_options) | {"metric": command.metric}
            result = backend.open_live_run(encode_json(header), IngestParams())
            run, is_new = result.run, result.outcome != "unchanged"
        if run.status == RunStatus.FAILED:
            raise InvalidInputError(f"run {run.id} failed, and cannot be resumed: {run.error}")
        try:
            validate_roster(backend, run, cases)
            return run, command, self.pin_baseline(run, command.metric)
        except Problem:
            if is_new:
                backend.delete_live_run(run.id)
            raise

    def pin_baseline(self, run: RunResponse, metric: str) -> ScheduleResponse | None:
        """Replace the baseline's selector with its ids, so that no later run, including this one, can match it."""
        if self.gate_options is None:
            return None
        self.gate_options.metric = metric
        schedule = self.query_run(run, "schedule", get_schedule, ScheduleResponse)
        self.gate_options.baseline, self.gate_options.baseline_metadata = ",".join(map(str, schedule.baseline_ids)), []
        return schedule

    def query_run[R](
        self, run: RunResponse, name: str, service: Callable[[Workspace, ForecastParams], R], response_class: type[R]
    ) -> R:
        assert self.gate_options
        return self.execute_query(
            f"scorecards/{run.id}/{name}",
            lambda workspace, options: service(workspace, ForecastParams(**structs.asdict(options), id=run.id)),
            self.gate_options,
            response_class,
        )

    def get_run_forecast(self, run: RunResponse) -> ForecastResponse:
        return self.query_run(run, "forecast", get_forecast, ForecastResponse)

    def record_run(
        self,
        recorder: Recorder,
        command: HarnessCommand,
        cases: list[Case],
        schedule: ScheduleResponse | None,
        options: dict[str, Any],
    ) -> Stop | None:
        """Run this shard's missing attempts, and finish the run if it needs no more."""
        shard = options["shard"]
        shard_case_ids = {case.id for case in cases[shard.number - 1 :: shard.total]}
        tasks = [task for task in recorder.tasks if task.case.id in shard_case_ids]
        monitor = None
        if schedule and (scheduled_tasks := self.order_tasks(tasks, schedule)):
            tasks, required_count = scheduled_tasks, len(self.gate_options.must_pass if self.gate_options else ())
            monitor = ForecastMonitor(recorder, tasks, required_count, lambda: self.get_run_forecast(recorder.run))
        with recorder.open_journal(shard) as journal:
            if recorder.run.status != RunStatus.RUNNING:
                self.print_note(f"Run {recorder.run.id} has already finished, so no attempt runs.")
                return None
            stored_count = len(recorder.outcomes)
            self.print_note(
                f"Run {recorder.run.id}" + (f" has {format_quantity(stored_count, 'attempt')}" if stored_count else "")
            )
            max_usd = options["max_usd"] and options["max_usd"] / shard.total
            scheduler = Scheduler(recorder, tasks, job_count=options["jobs"], max_usd=max_usd, monitor=monitor)
            try:
                with open_executor(command) as executor, show_progress(self, scheduler.format_status) as report:
                    scheduler.run_tasks(executor, journal, report)
            except StartError as error:
                has_run_attempts = len(recorder.outcomes) > stored_count
                recorder.reload_progress()
                # A failed run cannot be resumed, so a mistyped command must not end one that other processes filled.
                if has_run_attempts or not recorder.outcomes:
                    recorder.finish_run(error=error.message)
                else:
                    self.print_note(f"Run {recorder.run.id} is unchanged. Correct the command, and repeat it.")
                raise
            except Problem, OSError, DatabaseError:
                self.print_note(f"The finished attempts are kept. {_format_resume_hint(recorder.run)}")
                raise
        self.print_summary(scheduler, options)
        recorder.reload_progress()
        forecast = monitor.forecast if monitor else None
        if recorder.is_complete or (forecast and forecast.stop):
            recorder.finish_run(early_stop=forecast.early_stop if forecast else None)
        return None if recorder.is_complete else scheduler.stop

    def order_tasks(self, tasks: list[Task], schedule: ScheduleResponse) -> list[Task]:
        """Return no tasks if the run cannot stop early."""
        tasks_by_case = {task.case.id: task for task in tasks}
        if schedule.can_stop_early and tasks_by_case.keys() == set(schedule.cases):
            return [tasks_by_case[case_id] for case_id in schedule.cases]
        self.print_note(f"Every case must run: {schedule.reason or 'a case id is masked as a credential'}.")
        return []

    def print_summary(self, scheduler: Scheduler, options: dict[str, Any]) -> None:
        if errors := scheduler.trace_errors:
            self.print_note(f"warning: {format_quantity(len(errors), 'trace')} could not be read in full; {errors[0]}")
        if scheduler.monitor and (forecast := scheduler.monitor.forecast) and forecast.reason:
            self.print_note(forecast.summary)
        self.print_text(scheduler.tally.format_status(), options)

    def print_text(self, text: str, options: dict[str, Any]) -> None:
        """With --json or --markdown, standard output has only that document."""
        if options["json"] or options["markdown"]:
            self.print_note(text)
        else:
            self.stdout.write(sanitize_line(text))

    def report_result(self, recorder: Recorder, stop: Stop | None, options: dict[str, Any]) -> None:
        run, gate, exit_code = recorder.run, None, 0
        page_path = reverse("scorecard", args=[recorder.workspace_slug, run.id])
        server_url = compare.find_server_url(options["url"])
        page_url = server_url and server_url + page_path
        if run.status == RunStatus.FAILED:
            raise InvalidInputError(f"run {run.id} failed: {run.error}")
        if run.status == RunStatus.RUNNING and stop:
            exit_code = 128 + stop.signal_number if stop.signal_number else UNFINISHED_EXIT_CODE
            extra_options = ["a higher --max-usd, or none"] if stop.reason == "max_usd" else []
            self.print_note(f"Stopped: {stop.message}. {_format_resume_hint(run, extra_options)}")
        elif run.status == RunStatus.RUNNING:
            missing = format_quantity(len(recorder.tasks) - len(recorder.outcomes), "attempt")
            self.print_text(f"This shard is complete. The run finishes when the others have stored {missing}.", options)
        elif self.gate_options:
            gate = self.forecast_gate(run, page_url, options) or self.evaluate_gate(run, options)
            exit_code = gate.exit_code
        self.print_text(page_url or f"With `everdict serve` running, open {_DEFAULT_SERVER_URL}{page_path}", options)
        if options["json"]:
            self.print_json(
                {
                    "scorecardId": run.id,
                    "attemptCount": run.attempts,
                    "stoppedEarly": run.stopped_early,
                    "gate": gate,
                    "status": run.status,
                    "stopReason": "forecast" if run.stopped_early else stop and stop.reason,
                }
            )
        if exit_code:
            raise SystemExit(exit_code)

    def evaluate_gate(self, run: RunResponse, options: dict[str, Any]) -> GateResult:
        assert self.gate_options
        values = {name: value for name, value in structs.asdict(self.gate_options).items() if hasattr(GateParams, name)}
        params = GateParams(candidate=str(run.id), **values)
        response = self.execute_query("scorecards/gate", get_gate, params, GateResponse)
        if not options["json"]:
            self.print_response(response, options, params)
            self.stdout.write("")
        return response.gate

    def forecast_gate(self, run: RunResponse, page_url: str | None, options: dict[str, Any]) -> GateResult | None:
        """Return None unless the run stopped early and its forecast is decided for this baseline and these options."""
        forecast = self.get_run_forecast(run) if run.stopped_early else None
        if not (forecast and forecast.gate and forecast.early_stop):
            return None
        if options["markdown"] and not options["json"]:
            self.stdout.write(render_forecast_markdown(forecast, forecast.gate, run, page_url))
        elif not options["json"]:
            self.stdout.write(render_forecast_text(forecast, forecast.gate))
        return forecast.gate


def _format_resume_hint(run: RunResponse, extra_options: Sequence[str] = ()) -> str:
    added_options = " and ".join([*([] if run.source_id else [f"--resume {run.id}"]), *extra_options])
    return "To continue, repeat the command" + (f" with {added_options}" if added_options else ".")


def _parse_gate_options(options: dict[str, Any], cases: list[Case]) -> ForecastOptions | None:
    values = {name: options[name] for name in _GATE_OPTIONS} | {"mustPass": compare.read_case_ids(options["mustPass"])}
    if not options["baseline"]:
        if name := next((name for name, value in values.items() if value), None):
            raise FieldError(name, "requires --baseline")
        return None
    case_ids = [case.id for case in cases]
    values |= {name: options[name] for name in ("baseline", "trials", "seed")}
    return parse_params(ForecastOptions, values | {"runCase": case_ids, "case": case_ids if options["cases"] else []})
