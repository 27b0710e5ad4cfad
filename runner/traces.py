"""Finds the trace, usage and model that a harness reported for one attempt."""

import glob
import os
from pathlib import Path

from everdict.core.errors import InvalidInputError, prefix_errors
from runner.otlp_receiver import MAX_TRACE_BYTES, SpanInbox
from scorecards.domain.validation import encode_trace
from scorecards.importers.agent_logs.codex import CodexExecLog
from scorecards.importers.agent_logs.importer import parse_agent_log
from scorecards.importers.agent_logs.log import AgentLog
from scorecards.importers.atif.importer import read_attempt
from scorecards.importers.otlp.events import build_events
from scorecards.importers.otlp.span_tree import SpanTree
from scorecards.schemas.ingest import AttemptRequest


def read_harness_trace(trace_path: Path, log: AgentLog | None, inbox: SpanInbox) -> AttemptRequest | None:
    """Use only the first source that has a trace, because they would describe the same calls."""
    if trace_path.is_file():
        with prefix_errors("$EVERDICT_TRACE_FILE"):
            if trace_path.stat().st_size > MAX_TRACE_BYTES:
                raise InvalidInputError(f"the file exceeds {MAX_TRACE_BYTES:,} bytes")
            return read_attempt(trace_path, trace_path.parent)
    if log:
        return (_read_codex_rollout(log) or log).build_attempt("")
    if inbox.error:
        raise InvalidInputError(f"OTLP: {inbox.error}")
    # Calls outside a root span are separate traces of the same attempt.
    if spans := [span for trace in inbox.collector.list_traces() for span in trace]:
        tree = SpanTree(spans)
        attempt = AttemptRequest("", usage=tree.build_reported_usage(), failure=tree.find_failure())
        if tree.has_calls:
            attempt.trace = encode_trace(build_events(tree))
        return attempt
    return None


def _read_codex_rollout(log: AgentLog) -> AgentLog | None:
    """The thread's rollout file has what `exec --json` omits: the model, and the usage of a turn that did not end."""
    if not isinstance(log, CodexExecLog) or len(log.session_ids) != 1 or "/" in log.session_ids[0]:
        return None
    codex_home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    for path in codex_home.glob(f"sessions/*/*/*/rollout-*-{glob.escape(log.session_ids[0])}.jsonl"):
        if path.stat().st_size <= MAX_TRACE_BYTES and (rollout := parse_agent_log(path.read_bytes())):
            rollout.error = log.error
            return rollout
    return None
