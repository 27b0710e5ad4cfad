"""Finds text in an attempt's failure message, grader details and trace."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from everdict.core.formatting import sanitize_line
from everdict.core.masking import Masker, find_placeholders
from everdict.core.serialization import decode_json, parse_json
from leaderboard.schemas.attempts import SearchSource
from scorecards.schemas.attempts import AttemptRecord

_LEADING_LENGTH, _TRAILING_LENGTH = 80, 160
_MAX_LABEL_LENGTH = 80
_WHITESPACE = re.compile(r"\s+")
# JSON encoders write these characters as they are. Some escape the others, such as `/`, `<` and `'`.
_LITERAL_FRAGMENT = re.compile(r"[A-Za-z0-9 _.,:;()\[\]{}#%*!?@$|~^-]+")
# An excerpt and a finding's label show any whitespace as one space, so a query that is copied from them must match it.
_INNER_WHITESPACE = re.compile(r"(?<=[^ \t\r\n])[ \t\r\n]+(?=[^ \t\r\n])")
_TEXT_SEPARATOR, _JSON_SEPARATOR = r"[ \t\r\n]++", r"(?: |\\[trn]|\\u000[9ad])++"


class Match(NamedTuple):
    source: SearchSource
    event: int | None
    label: str
    excerpt: str
    highlight: tuple[int, int]


class TextSearch:
    """Matches only the text that a reader can see, so a result does not depend on the value of a credential."""

    def __init__(self, query: str, masker: Masker) -> None:
        self._pattern = re.compile(_build_pattern(query, _TEXT_SEPARATOR), re.IGNORECASE)
        # Stored text has a credential where `query` has a placeholder, so only the parts between them are in it.
        bounds = [0, *(bound for span in find_placeholders(query) for bound in span), len(query)]
        parts = [query[start:end].strip() for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
        self._part_patterns = [re.compile(_build_pattern(part, _TEXT_SEPARATOR), re.IGNORECASE) for part in parts]
        self._json_patterns = [
            re.compile(_build_pattern(fragment.strip().lower(), _JSON_SEPARATOR).encode())
            for part in parts
            for fragment in _LITERAL_FRAGMENT.findall(part)
        ]
        self._masker = masker

    def find_matches(self, record_json: str, trace_json: bytes) -> list[Match]:
        """Return a match for each message and event that has one."""
        matches = []
        for source, event, label, value in self._iterate_candidates(record_json, trace_json):
            excerpts = filter(None, map(self._build_excerpt, _iterate_strings(value)))
            if excerpt := next(excerpts, None):
                matches.append(Match(source, event, sanitize_line(label[:_MAX_LABEL_LENGTH]), *excerpt))
        return matches

    def _can_match(self, document: bytes) -> bool:
        """Reject most JSON documents without parsing them."""
        lowercase = document.lower()
        return all(pattern.search(lowercase) for pattern in self._json_patterns)

    def _iterate_candidates(
        self, record_json: str, trace_json: bytes
    ) -> Iterator[tuple[SearchSource, int | None, str, Any]]:
        """Yield the source, event number, label and masked value of each item that might match."""
        if self._can_match(record_json.encode()):
            record = decode_json(record_json, AttemptRecord)
            if record.failure and self._has_match(record.failure.message):
                yield "failure", None, record.failure.blame, self._masker.mask_json(record.failure.message)
            for score in record.scores:
                if self._has_match(score.detail):
                    yield "grader", None, score.metric, self._masker.mask_json(score.detail)
        if trace_json and self._can_match(trace_json):
            events = {number: event for number, event in enumerate(parse_json(trace_json), 1) if self._has_match(event)}
            for number, event in zip(events, self._masker.mask_json(list(events.values())), strict=True):
                yield "trace", number, event["kind"], event | {"kind": None}

    def _has_match(self, value: Any) -> bool:
        return any(all(pattern.search(text) for pattern in self._part_patterns) for text in _iterate_strings(value))

    def _build_excerpt(self, text: str) -> tuple[str, tuple[int, int]] | None:
        """A match may not include part of a placeholder: `_can_match` read the credential that it replaces."""
        inner_offsets = {offset for start, end in find_placeholders(text) for offset in range(start + 1, end)}
        match = self._pattern.search(text)
        while match and not inner_offsets.isdisjoint(match.span()):
            match = self._pattern.search(text, match.start() + 1)
        if match is None:
            return None
        start, end = max(match.start() - _LEADING_LENGTH, 0), match.end() + _TRAILING_LENGTH
        before = ("…" if start else "") + _to_single_line(text[start : match.start()]).lstrip()
        after = _to_single_line(text[match.end() : end]).rstrip() + ("…" if end < len(text) else "")
        matched = _to_single_line(match[0])
        return before + matched + after, (len(before), len(before) + len(matched))


def _build_pattern(text: str, separator: str) -> str:
    return separator.join(map(re.escape, _INNER_WHITESPACE.split(text)))


def _to_single_line(text: str) -> str:
    return _WHITESPACE.sub(" ", sanitize_line(text))


def _iterate_strings(value: Any) -> Iterator[str]:
    """Yield the string values of parsed JSON, in document order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
