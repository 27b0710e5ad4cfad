"""How often `explain` puts a planted cause first, and how often it has a finding without one.

`python -m bench.explain_error_rates` prints the table of docs/regressions.md. It needs no database.
"""

from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from everdict.core.serialization import encode_json
from leaderboard.domain.associations import Association, ErrorAssociation, SliceAssociation, find_associations
from leaderboard.domain.evidence import AttemptEvidence, AttemptPairs, PairedSide, build_evidence
from scorecards.domain.columns import BoolArray, FloatArray
from scorecards.schemas.attempts import AttemptRecord, ComputedUsage
from scorecards.schemas.ingest import Failure

type Cause = Literal["error", "slice"] | None

CASE_COUNT = 300
PLANTED_LOSS = 0.10
# Beta distributions of a case's pass probability, by the share of cases that differ between two runs.
AGENTS = {"5%": (0.09, 0.04), "20%": (0.42, 0.28)}
REPOSITORY_SHARES = np.array([0.25, 0.22, 0.15, 0.1, 0.08, 0.06, 0.05, 0.04, 0.03, 0.02])
PLANTED_REPOSITORY = 1
PLANTED_ERROR = "UnicodeDecodeError: 'utf-8' codec can't decode byte 0x{0:x} in position {0}"
BACKGROUND_ERRORS = (
    "cat: src/module_{0}/main.py: No such file or directory",
    "ModuleNotFoundError: No module named 'package{0}'",
    "command timed out after {0} seconds",
    "SyntaxError: invalid syntax (line {0})",
    "fatal: pathspec 'file{0}' did not match any files",
    "HTTP 429 for request req_{0}",
)
BACKGROUND_RATES = np.array([0.3, 0.2, 0.1, 0.1, 0.05, 0.02])


@cache
def _build_attempt(errors: tuple[str, ...], step_count: int, variant: int, has_timed_out: bool) -> AttemptEvidence:
    events: list[dict[str, Any]] = []
    for step in range(step_count):
        events += [
            {"kind": "tool_call", "name": ("bash", "read", "edit")[step % 3]},
            {"kind": "tool_result", "ok": True},
        ]
    for error in errors:
        output = error.format(160 + variant)
        events += [{"kind": "tool_call", "name": "bash"}, {"kind": "tool_result", "ok": False, "output": output}]
    failure = Failure("agent", f"timed out after {900 + variant} s") if has_timed_out else None
    record = AttemptRecord("", 0, ComputedUsage(calls={"model": step_count}), failure=failure)
    return build_evidence(record, encode_json(events), str)


def _generate_attempts(
    generator: np.random.Generator, passed: BoolArray, has_planted_error: BoolArray
) -> list[AttemptEvidence]:
    """A failed attempt takes twice as long, has more errors, and sometimes times out."""
    effort = generator.lognormal(0, 0.4, CASE_COUNT) * np.where(passed, 1, 2)
    has_errors = generator.random((CASE_COUNT, len(BACKGROUND_RATES))) < np.outer(2 - passed, BACKGROUND_RATES)
    has_timed_out = ~passed & (generator.random(CASE_COUNT) < 0.2)
    attempts = []
    for index, (flags, size) in enumerate(zip(has_errors.tolist(), effort.tolist(), strict=True)):
        errors = [error for error, flag in zip(BACKGROUND_ERRORS, flags, strict=True) if flag]
        errors += [PLANTED_ERROR] if has_planted_error[index] else []
        attempt = _build_attempt(tuple(errors), 1 + int(4 * size), index % 7, bool(has_timed_out[index]))
        attempts.append(replace(attempt, usage=ComputedUsage(tokens=int(50_000 * size), seconds=100 * size)))
    return attempts


def simulate_comparison(generator: np.random.Generator, agent: str, cause: Cause) -> list[Association]:
    probabilities: FloatArray = generator.beta(*AGENTS[agent], CASE_COUNT)
    repositories = generator.choice(len(REPOSITORY_SHARES), CASE_COUNT, p=REPOSITORY_SHARES)
    before, after = generator.random((2, CASE_COUNT)) < probabilities
    is_eligible = repositories == PLANTED_REPOSITORY if cause == "slice" else np.full(CASE_COUNT, cause == "error")
    rate = PLANTED_LOSS * CASE_COUNT / max(probabilities[is_eligible].sum(), 1)
    is_affected = is_eligible & (generator.random(CASE_COUNT) < rate)
    after &= ~is_affected
    evidence = zip(
        _generate_attempts(generator, before, np.zeros(CASE_COUNT, bool)),
        _generate_attempts(generator, after, is_affected & (cause == "error")),
        strict=True,
    )
    tags = {"repository": repositories, "difficulty": np.digitize(probabilities, [0.1, 0.9])}
    slices = {
        f"{key}:{value}": np.flatnonzero(values == value) for key, values in tags.items() for value in np.unique(values)
    }
    sides = (PairedSide([], side.astype(float)) for side in (before, after))
    pairs = AttemptPairs(CASE_COUNT, np.arange(CASE_COUNT), *sides)
    return find_associations(pairs, list(evidence), slices, before & ~after)[0]


def _is_planted(association: Association, cause: Cause) -> bool:
    if cause == "error":
        return isinstance(association, ErrorAssociation) and "UnicodeDecodeError" in association.signature
    return isinstance(association, SliceAssociation) and association.label == f"repository:{PLANTED_REPOSITORY}"


def simulate_rate(agent: str, cause: Cause, repeat_count: int) -> float:
    """Return how often `cause` is the first finding or, if it is None, how often there is a finding."""
    generator = np.random.default_rng([CASE_COUNT, list(AGENTS).index(agent)])
    results = (simulate_comparison(generator, agent, cause) for _ in range(repeat_count))
    return sum(bool(result) and (cause is None or _is_planted(result[0], cause)) for result in results) / repeat_count


def main(repeat_count: int = 1000) -> None:
    print("| Cases that differ | Planted error is first | Planted slice is first | Finding without a cause |")
    print("| --- | ---: | ---: | ---: |")
    causes: tuple[Cause, ...] = ("error", "slice", None)
    for agent in AGENTS:
        print(f"| {agent} | {' | '.join(f'{simulate_rate(agent, cause, repeat_count):.1%}' for cause in causes)} |")


if __name__ == "__main__":
    main()
