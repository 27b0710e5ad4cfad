"""Executes one attempt in a new directory, and scores it."""

import errno
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from everdict.core.errors import InvalidInputError, Problem
from runner.cases import Case, copy_files
from runner.otlp_receiver import OtlpReceiver, SpanInbox, run_otlp_receiver
from runner.processes import CancelledError, ProcessResult, ProcessRunner
from runner.traces import read_harness_trace
from scorecards.importers.agent_logs.importer import parse_agent_log
from scorecards.schemas.ingest import AttemptRequest, Failure, Score, Usage

MAX_EXCERPT_LENGTH = 4000

_MAX_LINUX_ARGUMENT_BYTES = 2**17 - 1  # MAX_ARG_STRLEN with 4 KiB pages, without the terminating NUL
_RESOURCE_ERRORS = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)
_PLACEHOLDER = re.compile(r"\{(id|input|model)\}")
# Everdict's own settings, and exporter settings that would send spans elsewhere, or another server's key to us.
_WITHHELD_PREFIXES = ("EVERDICT_", "OTEL_EXPORTER_OTLP_")
_WITHHELD_VARIABLES = ("DATABASE_URL", "DJANGO_SETTINGS_MODULE")


class StartError(InvalidInputError):
    """The harness could not be started."""


class Task(NamedTuple):
    case: Case
    trial: int


class Execution(NamedTuple):
    attempt: AttemptRequest
    trace_error: str | None = None  # why the harness's trace could not be read


class _Grade(NamedTuple):
    passed: bool | None
    detail: str
    failure: Failure | None = None


@dataclass(frozen=True)
class HarnessCommand:
    arguments: Sequence[str]
    model: str | None
    metric: str
    timeout: float

    def has_placeholder(self, name: str) -> bool:
        return any(f"{{{name}}}" in argument for argument in self.arguments)

    def build_arguments(self, case: Case) -> list[str]:
        """Return the arguments after the program, with the placeholders substituted."""
        values = {"id": case.id, "input": case.input, "model": self.model or ""}
        return [_PLACEHOLDER.sub(lambda match: values[match[1]], argument) for argument in self.arguments[1:]]

    def validate_cases(self, cases: Sequence[Case]) -> None:
        if _PLACEHOLDER.search(self.arguments[0]):
            raise InvalidInputError("the command's program must not contain {id}, {input} or {model}")
        if self.has_placeholder("model") and not self.model:
            raise InvalidInputError("the command contains {model}, so --model is required")
        for case in cases:
            for argument in (*self.build_arguments(case), *case.check):
                if "\0" in argument:
                    raise InvalidInputError(f"case {case.id!r}: an argument cannot contain NUL; use standard input")
                if sys.platform == "linux" and (byte_count := len(os.fsencode(argument))) > _MAX_LINUX_ARGUMENT_BYTES:
                    raise InvalidInputError(
                        f"case {case.id!r}: an argument has {byte_count:,} bytes, and the limit is "
                        f"{_MAX_LINUX_ARGUMENT_BYTES:,}; use standard input or `files`"
                    )


class AttemptExecutor:
    def __init__(self, command: HarnessCommand, root_directory: Path, receiver: OtlpReceiver) -> None:
        self.command, self.processes = command, ProcessRunner()
        self._root_directory, self._receiver, self._attempt_numbers = root_directory, receiver, count()
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_WITHHELD_PREFIXES) and name not in _WITHHELD_VARIABLES
        }
        program, *self._arguments = command.arguments
        self._program = str(Path(path).absolute()) if (path := shutil.which(program)) else program
        has_script = bool(self._arguments) and os.path.isfile(self._arguments[0])  # noqa: PTH113 - it can be too long
        self._script_path = str(Path(self._arguments[0]).absolute()) if has_script else None
        self._uses_stdin = not command.has_placeholder("input")

    def execute_attempt(self, task: Task) -> Execution:
        """Raise StartError, or CancelledError after `processes.cancel()`."""
        if self.processes.is_cancelled:
            raise CancelledError
        case, number = task.case, next(self._attempt_numbers)
        directory, trace_path = self._root_directory / str(number), self._root_directory / f"{number}.trajectory.json"
        environment = self._environment | {
            "PWD": str(directory),
            "EVERDICT_CASE_ID": case.id,
            "EVERDICT_TRIAL": str(task.trial),
            "EVERDICT_TRACE_FILE": str(trace_path),
        }
        directory.mkdir()
        try:
            copy_files(case, directory)
            with self._receiver.open_inbox() as inbox:
                result = self._run_harness(case, directory, environment | _build_exporter_variables(inbox))
            output, (attempt, trace_error) = _read_output(result, trace_path, inbox)
            grade = self._grade_output(case, result, output, directory, environment)
        finally:
            _remove_files(directory, trace_path)
        failure = None if grade.passed else grade.failure or attempt.failure or _describe_exit(result)
        failure = failure and Failure(failure.blame, _shorten_text(failure.message or ""))
        is_scored = failure is None or failure.blame == "agent"
        attempt.case_id, attempt.trial, attempt.tags, attempt.failure = case.id, task.trial, case.tags, failure
        attempt.scores = [Score(self.command.metric, passed=grade.passed if is_scored else None, detail=grade.detail)]
        attempt.usage = attempt.usage or Usage()
        attempt.usage.seconds = round(result.seconds, 4)
        return Execution(attempt, trace_error)

    def _run_harness(self, case: Case, directory: Path, environment: dict[str, str]) -> ProcessResult:
        arguments = self.command.build_arguments(case)
        # In `python agent.py`, the script is in the directory of the user's shell, unless the case provides it.
        if self._script_path and not (directory / self._arguments[0]).exists():
            arguments[0] = self._script_path
        stdin_data = case.input.encode() if self._uses_stdin else b""
        try:
            return self.processes.run_command(
                [self._program, *arguments], directory, environment, stdin_data, self.command.timeout
            )
        except OSError as error:
            if error.errno in _RESOURCE_ERRORS:  # the machine is overloaded, so the run stays open to be resumed
                raise
            raise StartError(f"cannot start {self._program!r} for case {case.id!r}: {error.strerror}") from None

    def _grade_output(
        self, case: Case, result: ProcessResult, output: str, directory: Path, environment: dict[str, str]
    ) -> _Grade:
        detail = _format_detail(expected=case.expected, output=output, stderr=_decode_output(result.stderr))
        if result.has_timed_out:
            return _Grade(False, detail, Failure("agent", f"timed out after {self.command.timeout:g} s"))
        if not case.check:
            passed = result.exit_code == 0 if case.expected is None else output.strip() == case.expected.strip()
            return _Grade(passed, detail)
        try:
            check = self.processes.run_command(
                case.check, directory, environment, output.encode(), self.command.timeout
            )
        except OSError as error:
            if error.errno in _RESOURCE_ERRORS:
                raise
            # A relative program, such as ./solution, can be the file that the agent was asked to write.
            is_agent_file = "/" in case.check[0] and not case.check[0].startswith("/")
            message = f"cannot start the check {case.check[0]!r}: {error.strerror}"
            return _Grade(
                False, detail, Failure("agent" if is_agent_file or not directory.is_dir() else "grader", message)
            )
        check_output = f"{_format_exit_code(check.exit_code)}\n{_decode_output(check.stdout + check.stderr)}"
        detail = f"{_format_detail(check=check_output)}\n{detail}".strip()
        if check.has_timed_out:
            return _Grade(False, detail, Failure("agent", f"the check timed out after {self.command.timeout:g} s"))
        return _Grade(check.exit_code == 0, detail)


@contextmanager
def open_executor(command: HarnessCommand) -> Iterator[AttemptExecutor]:
    with (
        tempfile.TemporaryDirectory(prefix="everdict-run-", ignore_cleanup_errors=True) as root_directory,
        run_otlp_receiver() as receiver,
    ):
        yield AttemptExecutor(command, Path(root_directory).resolve(), receiver)


def _build_exporter_variables(inbox: SpanInbox) -> dict[str, str]:
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": inbox.url,
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{inbox.url}/v1/traces",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    }


def _read_output(result: ProcessResult, trace_path: Path, inbox: SpanInbox) -> tuple[str, Execution]:
    """Return the harness's answer, and an attempt with only what it traced."""
    log = attempt = trace_error = None
    try:
        log = parse_agent_log(result.stdout)
        attempt = read_harness_trace(trace_path, log, inbox)
        if log and result.is_stdout_truncated:
            trace_error = "the middle of the harness's log was omitted, because of its size"
    except (Problem, OSError) as error:
        trace_error = str(error)
    output = log.final_message.encode(errors="replace").decode() if log else _decode_output(result.stdout)
    return output, Execution(attempt or AttemptRequest(""), trace_error)


def _remove_files(directory: Path, trace_path: Path) -> None:
    """What cannot be removed now, such as a read-only directory, is removed with the root directory."""
    with suppress(OSError):
        trace_path.unlink()
    try:
        directory.rmdir()
    except OSError:
        shutil.rmtree(directory, ignore_errors=True)


def _describe_exit(result: ProcessResult) -> Failure | None:
    if result.exit_code == 0:
        return None
    last_line = _decode_output(result.stderr).strip().rpartition("\n")[2]
    return Failure("agent", f"{_format_exit_code(result.exit_code)}: {last_line}".removesuffix(": "))


def _format_exit_code(exit_code: int) -> str:
    return f"exit status {exit_code}" if exit_code >= 0 else f"signal {-exit_code} ({signal.strsignal(-exit_code)})"


def _decode_output(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\N{REPLACEMENT CHARACTER}")


def _format_detail(**texts: str | None) -> str:
    return "\n".join(f"{label}: {_shorten_text(text.strip())}" for label, text in texts.items() if text)


def _shorten_text(text: str) -> str:
    if len(text) <= MAX_EXCERPT_LENGTH:
        return text
    return f"{text[: MAX_EXCERPT_LENGTH // 2]}\n[…]\n{text[-MAX_EXCERPT_LENGTH // 2 :]}"
