"""Runs attempts in parallel, and stores them as they finish."""

import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Literal

from runner.attempts import AttemptExecutor, StartError, Task
from runner.early_stop import ForecastMonitor
from runner.journal import Journal
from runner.processes import CancelledError
from runner.recording import FinishedAttempt, Recorder, get_task_key
from runner.tally import Tally, find_budget_problem

_BATCH_INTERVAL_SECONDS = 0.2
_MAX_UNSTORED_ATTEMPTS = 1000


@dataclass(frozen=True)
class Stop:
    """Why a process ran only some of its attempts."""

    reason: Literal["interrupted", "max_usd", "forecast"]
    message: str
    signal_number: int = 0


class Scheduler:
    """Starts `tasks` in order, except those that the run has stored."""

    def __init__(
        self,
        recorder: Recorder,
        tasks: Sequence[Task],
        *,
        job_count: int,
        max_usd: float | None = None,
        monitor: ForecastMonitor | None = None,
    ) -> None:
        self.recorder, self.job_count, self.max_usd, self.monitor = recorder, job_count, max_usd, monitor
        self.tally = Tally(len(tasks))
        self.stop: Stop | None = None
        self.trace_errors: list[str] = []
        self._waiting_tasks = deque(task for task in tasks if get_task_key(task) not in recorder.outcomes)
        self._done: SimpleQueue[Future[FinishedAttempt]] = SimpleQueue()
        self._active_count = 0
        # A limit must see each result before the next attempt starts. Otherwise attempts are stored in batches.
        self._is_batched = max_usd is None and monitor is None
        for outcome in filter(None, map(recorder.outcomes.get, map(get_task_key, tasks))):
            self.tally.add_outcome(outcome)
        self._resumed_count = self.tally.attempt_count

    def format_status(self) -> str:
        forecast = self.monitor.forecast if self.monitor else None
        return self.tally.format_status() + (f" · {forecast.summary}" if forecast and forecast.gate else "")

    def run_tasks(self, executor: AttemptExecutor, journal: Journal, report_progress: Callable[[], None]) -> None:
        """Raise the first error of an attempt, after the attempts that finished are stored."""

        def execute_task(task: Task) -> FinishedAttempt:
            try:
                attempt = self.recorder.prepare_attempt(executor.execute_attempt(task))
                journal.append_line(attempt.line)
            except BaseException:
                executor.processes.cancel()
                raise
            return attempt

        errors: list[BaseException] = []
        max_active_count = self.job_count + (_MAX_UNSTORED_ATTEMPTS if self._is_batched else 0)
        with self._handle_signals(executor), ThreadPoolExecutor(self.job_count) as pool:
            try:
                while True:
                    if not (self.stop or errors):
                        self._check_limits(executor)
                    while self._waiting_tasks and self._active_count < max_active_count and not (self.stop or errors):
                        pool.submit(execute_task, self._waiting_tasks.popleft()).add_done_callback(self._done.put)
                        self._active_count += 1
                    if not self._active_count:
                        break
                    errors += self._store_finished_attempts(journal)
                    report_progress()
            finally:
                executor.processes.cancel()
        if errors:
            raise next((error for error in errors if isinstance(error, StartError)), errors[0])

    def _check_limits(self, executor: AttemptExecutor) -> None:
        if not self._waiting_tasks:
            return
        if self.monitor and self.monitor.is_decided():
            self.stop = Stop("forecast", "the forecast of the gate is decided")
            executor.processes.cancel()
        elif self.max_usd is not None and (
            problem := find_budget_problem(self.tally, self.max_usd, self._resumed_count)
        ):
            self.stop = Stop("max_usd", problem)  # the attempts in progress finish, because they are partly paid for

    def _store_finished_attempts(self, journal: Journal) -> list[BaseException]:
        """Wait for at least one attempt to end. Return the errors."""
        futures = [self._done.get()]
        deadline = time.monotonic() + _BATCH_INTERVAL_SECONDS
        while self._is_batched and self._done.qsize() + 1 < self._active_count and time.monotonic() < deadline:
            time.sleep(_BATCH_INTERVAL_SECONDS / 10)
        futures += [self._done.get() for _ in range(self._done.qsize())]
        self._active_count -= len(futures)
        attempts = [future.result() for future in futures if not future.exception()]
        self.recorder.store_attempts(attempts)
        journal.mark_stored(len(attempts))
        for attempt in attempts:
            self.tally.add_outcome(attempt.outcome)
            if attempt.trace_error:
                self.trace_errors.append(f"case {attempt.key[0]!r}: {attempt.trace_error}")
        return [error for future in futures if (error := future.exception()) and not isinstance(error, CancelledError)]

    @contextmanager
    def _handle_signals(self, executor: AttemptExecutor) -> Iterator[None]:
        """The first signal lets a write complete. A second one does not wait for it, and the journal keeps its data."""

        def handle_signal(signal_number: int, frame: object) -> None:
            executor.processes.cancel()
            if self.stop and self.stop.reason == "interrupted":
                raise KeyboardInterrupt
            self.stop = Stop("interrupted", f"received {signal.Signals(signal_number).name}", signal_number)

        signal_numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal_numbers.append(signal.SIGHUP)
        previous_handlers = {number: signal.signal(number, handle_signal) for number in signal_numbers}
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
