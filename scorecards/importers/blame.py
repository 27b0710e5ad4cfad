"""Decides who caused a failure, so that an outage is not counted against the agent."""

import re

from scorecards.schemas.ingest import Blame

_MAX_SEARCHED_LENGTH = 2000
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_\s]+")
# In order of priority. An agent that exceeds a limit has failed, even if the provider reports it.
_PATTERNS: tuple[tuple[Blame, str], ...] = (
    ("agent", r"context (window|length)|(prompt|input) is too long|agent (timeout|timed out)|output (length|token)"),
    (
        "grader",
        r"\b(verifier|grader|scorer|judge|evaluator)\b.{0,30}\b(error|timeout|timed out|failed to|crash|exception)"
        r"|reward file",
    ),
    (
        "infrastructure",
        r"rate ?limit|too many requests|overloaded|insufficient (quota|credits?|balance)|quota exceeded"
        r"|resource exhausted|credit balance|(invalid|incorrect|missing) (x-)?api[ -]key|authentication error"
        r"|service unavailable|bad gateway|gateway time-?out|internal server error"
        r"|\b(http|status|status code|error code|api error):? (401|402|429|5\d\d)\b"
        r"|api (connection|timeout) error|connection (error|reset|aborted)|name resolution|econnreset|enotfound"
        r"|(environment|sandbox|container) (start|setup|build|creation|did not start|failed to (start|build))"
        r"|agent setup|docker (daemon|compose|build|pull)|no space left on device|\binfra(structure)?\b",
    ),
)
_COMPILED_PATTERNS = [(blame, re.compile(pattern)) for blame, pattern in _PATTERNS]


def infer_blame(error_text: str, default: Blame = "agent") -> Blame:
    """`error_text` is the exception's type and message. Do not pass the agent's output, which can quote anything."""
    words = _WORD_BOUNDARY.sub(" ", error_text[:_MAX_SEARCHED_LENGTH]).lower()
    return next((blame for blame, pattern in _COMPILED_PATTERNS if pattern.search(words)), default)
