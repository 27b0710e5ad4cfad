"""What the readers of the agent logs share."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from scorecards.domain.validation import encode_trace
from scorecards.importers.base import TraceEvent, build_error_event, build_message_event
from scorecards.importers.blame import infer_blame
from scorecards.importers.values import compute_duration
from scorecards.schemas.ingest import AttemptRequest, Failure, Usage


@dataclass
class AgentLog:
    """One attempt's log, read one record at a time. Records of unknown types are ignored."""

    harness_id: ClassVar[str]

    harness_version: str | None = None
    declared_model: str | None = None
    session_ids: list[str] = field(default_factory=list)
    events: list[TraceEvent] = field(default_factory=list)
    final_message: str = ""
    error: str | None = None  # the error that ended the last turn
    started_at: datetime | None = None
    time_ms: int = 0  # of the latest record

    @staticmethod
    def matches_record(record: dict[str, Any]) -> bool:
        """Return whether only this format has such a record."""
        raise NotImplementedError

    def add_record(self, record: dict[str, Any]) -> None:
        raise NotImplementedError

    def compute_totals(self) -> Usage:
        """Return the usage that the log states beside its model calls."""
        return Usage()

    def build_attempt(self, case_id: str) -> AttemptRequest:
        usage = self.compute_totals()
        usage.seconds = usage.seconds or self.time_ms / 1000 or None
        failure = Failure(infer_blame(self.error), self.error) if self.error else None
        return AttemptRequest(case_id, usage=usage, failure=failure, trace=encode_trace(self.events))

    def _add_session_id(self, session_id: str | None) -> None:
        if session_id and session_id not in self.session_ids:
            self.session_ids.append(session_id)

    def _advance_time(self, timestamp: datetime | None) -> None:
        self.started_at = self.started_at or timestamp
        self.time_ms = max(self.time_ms, round((compute_duration(self.started_at, timestamp) or 0) * 1000))

    def _add_message(self, role: str, text: str | None) -> None:
        if text:
            self.events.append(build_message_event(self.time_ms, role, text))
            if role == "assistant":
                self.final_message = text

    def _add_error(self, message: str) -> None:
        event = build_error_event(self.time_ms, message)
        if self.events[-1:] != [event]:  # the record that ends a failed turn repeats its error
            self.events.append(event)
