"""Records attempts in a live run, which other shards can be filling at the same time."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw, structs

from everdict.core.credentials import has_credential
from everdict.core.errors import ConflictError, InvalidInputError, Problem
from everdict.core.limits import LIMITS
from everdict.core.utils import compute_digest, to_microseconds
from runner.attempts import Execution, Task
from runner.cases import Case
from runner.journal import Journal
from scorecards.conf import get_model_resolver
from scorecards.domain.attempts import prepare_attempts
from scorecards.domain.model_settings import build_model_rules
from scorecards.domain.pricing import PriceTable
from scorecards.domain.validation import decode_request, encode_attempt_line
from scorecards.pipeline.backends import RecordingBackend
from scorecards.schemas.ingest import AttemptRequest, EarlyStop, FinishRequest, HarnessSpec, Usage
from scorecards.schemas.runs import RunResponse, RunStatus

_MAX_BATCH_BYTES = 8 * 2**20

type AttemptKey = tuple[str, int]  # (case id, trial)


class Outcome(NamedTuple):
    passed: bool | None
    usd: float | None


class FinishedAttempt(NamedTuple):
    key: AttemptKey
    outcome: Outcome
    line: bytes
    trace_error: str | None = None


class Shard(NamedTuple):
    number: int = 1  # from 1 to `total`
    total: int = 1


def get_task_key(task: Task) -> AttemptKey:
    return task.case.id, task.trial


class Recorder:
    """`tasks` are those of the whole run. `outcomes` has the stored attempts that this process knows of."""

    def __init__(self, backend: RecordingBackend, run: RunResponse, tasks: Sequence[Task]) -> None:
        self.backend, self.run, self.tasks = backend, run, tasks
        self.outcomes: dict[AttemptKey, Outcome] = {}
        self.workspace_slug = ""
        self._case_ids_by_digest = {compute_digest(task.case.id.encode()): task.case.id for task in tasks}
        self._harness = HarnessSpec(run.harness.id, model=run.harness.model)
        rules = build_model_rules(backend.get_model_settings(), get_model_resolver())
        self._prices = PriceTable(run.created_at, rules.resolver, rules.prices)

    @property
    def is_complete(self) -> bool:
        return len(self.outcomes) == len(self.tasks)

    def reload_progress(self) -> None:
        progress, planned_keys = self.backend.get_progress(self.run.id), set(map(get_task_key, self.tasks))
        self.run, self.workspace_slug, self.outcomes = progress.run, progress.workspace, {}
        for attempt in progress.attempts:
            key = (self._case_ids_by_digest.get(attempt.case_digest, ""), attempt.trial)
            if key not in planned_keys:
                raise InvalidInputError(
                    f"run {self.run.id} has case {attempt.case_id!r}, trial {attempt.trial}; "
                    "use the cases file and --trials that started it"
                )
            self.outcomes[key] = Outcome(attempt.passed, attempt.usd)

    @contextmanager
    def open_journal(self, shard: Shard) -> Iterator[Journal]:
        """Load the progress, and store the attempts that an earlier process finished and did not store."""
        # The time tells a replacement from the run whose id it keeps.
        directory = Path(tempfile.gettempdir())
        prefix = f"everdict-journal-{os.getuid()}-{self.run.id}-{to_microseconds(self.run.received_at)}"
        path = directory / f"{prefix}-{shard.number}-of-{shard.total}.jsonl"
        with closing(Journal(path)) as journal:
            self.reload_progress()
            self._recover_attempts(journal)
            for other_path in set(directory.glob(f"{prefix}-*")) - {path} if shard.total == 1 else ():
                with closing(Journal(other_path)) as other_journal:
                    self._recover_attempts(other_journal)
            yield journal

    def _recover_attempts(self, journal: Journal) -> None:
        executions = (Execution(decode_request(line, AttemptRequest)) for line in journal.recovered_lines)
        attempts = [self.prepare_attempt(execution) for execution in executions]
        if self.run.status == RunStatus.RUNNING:
            self.store_attempts(attempts)
        journal.mark_stored(len(attempts))

    def prepare_attempt(self, execution: Execution) -> FinishedAttempt:
        """Price the attempt as the server will. A trace that the server would reject is dropped, and the score kept."""
        attempt, trace_error, usd = execution.attempt, execution.trace_error, None
        usage = attempt.usage or Usage()
        if attempt.trace or usage != Usage(seconds=usage.seconds):
            try:
                LIMITS.enforce_limit("body_bytes", len(attempt.trace) + _MAX_BATCH_BYTES, "the size of the request")
                request = decode_request(encode_attempt_line(attempt), AttemptRequest)
                usd = prepare_attempts([request], self._harness, self._prices)[0].record.computed_usage.usd
            except Problem as error:
                attempt = structs.replace(attempt, trace=Raw(), usage=Usage(seconds=usage.seconds))
                trace_error = error.message
        key, passed = (str(attempt.case_id), attempt.trial or 0), attempt.scores[0].passed if attempt.scores else None
        return FinishedAttempt(key, Outcome(passed, usd), encode_attempt_line(attempt), trace_error)

    def store_attempts(self, attempts: Sequence[FinishedAttempt]) -> None:
        batch: list[FinishedAttempt] = []
        byte_count = 0
        for attempt in attempts:
            batch.append(attempt)
            byte_count += len(attempt.line)
            if byte_count >= _MAX_BATCH_BYTES or attempt is attempts[-1]:
                try:
                    self._append_batch(batch)
                except ConflictError:  # a copy of this shard on another machine stored some of them first
                    self.reload_progress()
                    self._append_batch(batch)
                batch, byte_count = [], 0

    def _append_batch(self, batch: Sequence[FinishedAttempt]) -> None:
        if new_attempts := [attempt for attempt in batch if attempt.key not in self.outcomes]:
            lines = b",".join(attempt.line for attempt in new_attempts)
            self.backend.append_attempts(self.run.id, b'{"traces":[%s]}' % lines)
            self.outcomes |= {attempt.key: attempt.outcome for attempt in new_attempts}

    def finish_run(self, *, error: str | None = None, early_stop: EarlyStop | None = None) -> None:
        """Several shards can do this at once: the first finishes the run, and the others receive it."""
        request = FinishRequest(error, early_stop=early_stop)
        self.run = self.backend.finish_live_run(self.run.id, request, replace=False).run


def validate_roster(backend: RecordingBackend, run: RunResponse, cases: Sequence[Case]) -> None:
    """Reject now the cases that the dataset would reject after they ran."""
    try:
        roster = set(backend.get_rosters(run.dataset.id).get(run.dataset.version, ()))
    except Problem as error:
        if error.status == HTTPStatus.NOT_FOUND:  # this is the dataset's first run
            return
        raise
    # A server masks the ids that look like credentials.
    if roster and (case := next((case for case in cases if not (case.id in roster or has_credential(case.id))), None)):
        raise InvalidInputError(f"case {case.id!r} is not on the roster of {run.dataset}; use a new dataset version")
