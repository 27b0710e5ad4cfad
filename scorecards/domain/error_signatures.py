"""Finds the errors of an attempt, and groups those that differ only in numbers, paths, ids and quoted values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from everdict.core.serialization import parse_json

MAX_LINE_LENGTH = 200
_MAX_SCANNED_LENGTH = 2000  # at each end of a text

_EXCEPTION_NAME = re.compile(r"E(?<=[a-z\d]E)(?:rror|xception)\b")
_FAILURE_WORDS = ("error", "fatal", "fail", "panic", "denied", "not found", "no such", "timed out", "cannot", "invalid")
_QUOTED_VALUE = re.compile(r"""(['"`])(?<!\w.).*?\1(?!\w)|‘.*?’""")
# A word with a match is a number, a path, a file name or an id.
_VARIABLE_WORD = re.compile(
    r"[\d/\\]|-[a-f]{12}\b|\.(?:py|[jt]sx?|json|ya?ml|toml|txt|md|csv|log|sh|c|h|cpp|go|rs|rb|java|html)\b"
)
_EXCEPTION_WORD = re.compile(r"[\w.]+(?:Error|Exception):?")


class ToolEvent(msgspec.Struct, gc=False):
    """The fields of an event that describe tool use and errors. Ingest validates only `kind`."""

    kind: str
    id: Any = None
    name: Any = None
    ok: Any = None
    output: Any = None
    message: Any = None

    @property
    def tool_name(self) -> str:
        return self.name if isinstance(self.name, str) else ""


class AttemptError(NamedTuple):
    tool_name: str  # empty unless a tool failed
    content: Any  # text, or parsed JSON
    event_index: int | None = None  # None for the attempt's failure message


_EVENT_DECODER = msgspec.json.Decoder(list[ToolEvent])


def parse_tool_events(trace: bytes) -> list[ToolEvent]:
    try:
        return _EVENT_DECODER.decode(trace)
    except ValueError:  # a stored trace can contain NaN or a lone surrogate
        return to_tool_events(parse_json(trace))


def to_tool_events(events: Sequence[dict[str, Any]]) -> list[ToolEvent]:
    return [
        ToolEvent(**{name: event[name] for name in ToolEvent.__struct_fields__ if name in event}) for event in events
    ]


def list_trace_errors(events: Sequence[ToolEvent]) -> list[AttemptError]:
    """Return the error events and the failed tool results."""
    indices = [index for index, event in enumerate(events) if event.ok is False or event.kind == "error"]
    call_indices = match_tool_results(events) if indices else {}
    errors = []
    for index in indices:
        event = events[index]
        if event.kind == "error":
            errors.append(AttemptError("", event.message, index))
        elif event.kind == "tool_result":
            errors.append(AttemptError(events[call_indices.get(index, index)].tool_name, event.output, index))
    return errors


def match_tool_results(events: Sequence[ToolEvent]) -> dict[int, int]:
    """Return the index of each result's call: the latest one with its id, or else the latest one."""
    call_indices: dict[int, int] = {}
    indices_by_id: dict[str, int] = {}
    latest_index = None
    for index, event in enumerate(events):
        if event.kind == "tool_call":
            latest_index = indices_by_id[str(event.id)] = index
        elif event.kind == "tool_result" and latest_index is not None:
            call_indices[index] = indices_by_id.get(str(event.id), latest_index)
    return call_indices


def format_error(error: AttemptError) -> str:
    """Return one line. Mask credentials first, because a shortened credential may not be recognized."""
    line = _find_error_line(error.content) or "(no message)"
    return f"{error.tool_name[:MAX_LINE_LENGTH]}: {line}" if error.tool_name else line


def compute_signature(error: AttemptError) -> str:
    words = _QUOTED_VALUE.sub("*", _find_error_line(error.content)).split()
    return " ".join([f"{error.tool_name}:", *[word if word.isalpha() else _mask_word(word) for word in words]])


def matches_label(error: AttemptError, label: str) -> bool:
    """Return whether `error` has the signature of the error that `format_error` formatted as `label`."""
    return compute_signature(AttemptError("", format_error(error))) == compute_signature(AttemptError("", label))


def _mask_word(word: str) -> str:
    return "*" if _VARIABLE_WORD.search(word) and not _EXCEPTION_WORD.fullmatch(word) else word


def _find_error_line(content: Any) -> str:
    """Return the last line that names an exception, or else a failure, or else the first line."""
    if isinstance(content, str) and content.startswith("{"):  # otherwise all of it would be quoted values
        with suppress(ValueError, RecursionError):
            content = msgspec.json.decode(content)
    text = content if isinstance(content, str) else "\n".join(_iterate_strings(content))
    if len(text) > 2 * _MAX_SCANNED_LENGTH:
        text = f"{text[:_MAX_SCANNED_LENGTH]}\n{text[-_MAX_SCANNED_LENGTH:]}"
    text = text.strip()
    position = 0
    if "\n" in text:
        if matches := list(_EXCEPTION_NAME.finditer(text)):
            position = matches[-1].start()
        else:
            # Unlike `str.lower`, this keeps every character at its index.
            lowercase = text.encode("ascii", "replace").decode().lower()
            position = max(0, *map(lowercase.rfind, _FAILURE_WORDS))
    line = " ".join(text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0].split())
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[: MAX_LINE_LENGTH - 1]}…"


def _iterate_strings(document: Any) -> Iterator[str]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
