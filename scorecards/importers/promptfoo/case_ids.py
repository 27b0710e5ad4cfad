"""Gives each promptfoo test a case id that is the same in every evaluation of it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from everdict.core.utils import to_text
from scorecards.importers.controls import compute_fingerprint
from scorecards.importers.promptfoo.schema import EvalResult, TestCase

type VariableFilter = Callable[[str], bool]


def truncate_text(text: str, max_length: int = 60) -> str:
    """Collapse whitespace, and end text that is longer than `max_length` with an ellipsis."""
    text = " ".join(text.replace("\0", " ").split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def is_test_variable(name: str) -> bool:
    """promptfoo adds the others at run time, with varying values."""
    return name not in ("_conversation", "sessionId") and not name.startswith("__")


def is_former_test_variable(name: str) -> bool:
    """The rule of the first release, which is part of the source ids that it stored."""
    return is_test_variable(name) and not name.startswith("_")


def build_case_id(
    test: TestCase, result_vars: dict[str, Any] | None = None, is_included: VariableFilter = is_test_variable
) -> str | None:
    """Return an id that depends on the test's content and not on its position, or None if it has no content."""
    explicit_id = (test.metadata or {}).get("case_id")
    if isinstance(explicit_id, str | int) and explicit_id != "":
        return str(explicit_id)
    variables = {name: value for name, value in sorted((test.vars or result_vars or {}).items()) if is_included(name)}
    description = "" if test.description is None else to_text(test.description)
    if not variables and not description:
        return None
    label = description or ", ".join(to_text(value) for value in variables.values() if isinstance(value, str | int))
    return f"{truncate_text(label)} #{compute_fingerprint([description, variables])}".lstrip()


def build_case_ids(results: list[EvalResult], is_included: VariableFilter = is_test_variable) -> list[str | None]:
    """Return each result's case id. Tests with the same input are one case, unless their assertions differ."""
    tests = [result.test_case or TestCase() for result in results]
    case_ids = [build_case_id(test, result.vars, is_included) for test, result in zip(tests, results, strict=True)]
    assertions_by_cell: defaultdict[tuple[str | None, int | None], list[Any]] = defaultdict(list)
    for case_id, test, result in zip(case_ids, tests, results, strict=True):
        assertions_by_cell[case_id, result.prompt_idx].append(test.assertions)
    ambiguous_ids = {
        case_id
        for (case_id, _), assertions in assertions_by_cell.items()
        if case_id and any(other != assertions[0] for other in assertions[1:])
    }
    return [
        f"{case_id} #{compute_fingerprint(test.assertions)}" if case_id in ambiguous_ids else case_id
        for case_id, test in zip(case_ids, tests, strict=True)
    ]
