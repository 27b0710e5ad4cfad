"""Tables and their columns. A column's title determines its role."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from everdict.core.errors import InvalidInputError
from everdict.core.limits import LIMITS

# The roles that the user can assign to a column, and their labels.
COLUMN_ROLES = {
    "case": "Case id",
    "trial": "Trial",
    "passed": "Pass or fail",
    "score": "Score",
    "metric": "Other metric",
    "metric_name": "Metric name (long form)",
    "value": "Metric value (long form)",
    "status": "Execution status",
    "usd": "Cost (USD)",
    "seconds": "Duration",
    "tokens": "Total tokens",
    "input_tokens": "Input tokens",
    "cached_input_tokens": "Cached input tokens",
    "cache_write_tokens": "Cache write tokens",
    "cache_write_1h_tokens": "One-hour cache write tokens",
    "output_tokens": "Output tokens",
    "reasoning_tokens": "Reasoning tokens",
    "dataset": "Dataset",
    "dataset_version": "Dataset version",
    "size": "Dataset size",
    "harness": "Harness",
    "harness_version": "Harness version",
    "model": "Model",
    "variant": "Variant",
    "run": "Run name",
    "judge": "Judge model",
    "setting": "Control",
    "date": "Date",
    "tag": "Tag",
    "rating": "Rating",
    "error": "Error message",
    "blame": "Blame",
    "detail": "Detail",
    "rows": "List of rows (JSON)",
    "ignored": "Ignored",
}
# A role's titles are in order of priority. Letter case and punctuation are ignored.
# A title that is not listed has the role "other".
TITLES_BY_ROLE = {
    "case": "case_id case task_id instance_id sample_id test_id problem_id question_id example_id item_id doc_id "
    "test_case_id case_name task_name test_name test_case id task test problem instance sample name question",
    "trial": "trial trial_id trial_index epoch attempt repeat repetition rep",
    "passed": "pass passed resolved correct is_correct success solved pass_fail succeeded ok",
    "outcome": "verdict result outcome status",
    "score": "score reward accuracy acc points",
    "metric_name": "metric metric_name scorer",
    "value": "value metric_value",
    "usd": "usd cost_usd total_cost_usd usd_cost cost total_cost",
    "tokens": "tokens total_tokens tokens_total tokens_used token_count",
    "input_tokens": "input_tokens prompt_tokens tokens_in in_tokens",
    "cached_input_tokens": "cached_input_tokens cached_tokens cache_read_tokens",
    "output_tokens": "output_tokens completion_tokens tokens_out out_tokens",
    "reasoning_tokens": "reasoning_tokens thinking_tokens",
    "seconds": "seconds duration elapsed elapsed_time runtime wall_time time_taken",
    "dataset": "dataset dataset_id dataset_name benchmark suite",
    "dataset_version": "dataset_version benchmark_version",
    "size": "dataset_size",
    "harness": "harness harness_id harness_name agent agent_name scaffold",
    "harness_version": "harness_version agent_version version",
    "model": "model model_name model_id model_name_or_path llm",
    "variant": "variant config configuration experiment",
    "run": "run_id run_name run",
    "judge": "judge_model judge grader_model",
    "setting": "reasoning_effort effort temperature top_p max_tokens max_steps max_turns prompt_version",
    "date": "created_at started_at start_time timestamp datetime date run_date",
    "rating": "rating",
    "error": "error error_message exception failure",
    "blame": "blame",
    "detail": "detail details reason explanation rationale",
    # These often contain numbers, but are never metrics.
    "ignored": "index idx row no seed input output prompt response answer expected target prediction label gold "
    "reference note notes comment comments year end_time finished_at",
}
# Less certain titles. Such a column keeps its role only if no other has that role and its cells fit; see roles.py.
_INFERRED_TITLES_BY_ROLE = {
    "case": "qid q_id query_id scenario_id eval_id prompt_id scenario_name eval_name problem_name scenario eval "
    "test_title fixture challenge exercise example item query user_query user_input",
    "trial": "trial_num trial_number trial_idx run_index run_idx run_number repeat_index sample_index rollout",
    "passed": "is_pass is_passed is_success is_resolved did_pass overall_pass overall_passed overall_success "
    "all_passed task_success task_passed test_passed",
    "outcome": "pass_or_fail judgment judgement final_verdict judge_verdict eval_result test_result grade",
    "status": "exit_status run_status",
    "usd": "est_cost estimated_cost est_cost_usd estimated_cost_usd cost_estimate cost_dollars api_cost cost_total",
    "tokens": "total_token_count",
    "input_tokens": "tokens_input total_input_tokens tokens_prompt input_token_count prompt_token_count",
    "cached_input_tokens": "cache_read_input_tokens tokens_cached tokens_cache_read",
    "cache_write_tokens": "cache_write_tokens cache_creation_input_tokens cache_creation_tokens "
    "cache_write_input_tokens tokens_cache_write",
    "cache_write_1h_tokens": "cache_write_1h_tokens",
    "output_tokens": "tokens_output total_output_tokens tokens_completion output_token_count",
    "model": "llm_model agent_model model_used generator_model chat_model target_model",
    "date": "ts run_at ran_at generated_at evaluated_at executed_at run_timestamp",
    "error": "error_text error_msg err error_type",
    "detail": "failure_reason judge_reason judge_reasoning feedback",
}
_FIRST_INFERRED_RANK = 100
_ROLE_AND_RANK_BY_KEY = {
    title.replace("_", ""): (role, rank)
    for titles_by_role, first_rank in ((TITLES_BY_ROLE, 0), (_INFERRED_TITLES_BY_ROLE, _FIRST_INFERRED_RANK))
    for role, titles in titles_by_role.items()
    for rank, title in enumerate(titles.split(), first_rank)
}
# Case titles from this rank on, such as "id" and "name", are also common in tables that contain no results.
GENERIC_CASE_RANK = _ROLE_AND_RANK_BY_KEY["id"][1]
_DURATION_RANK = _FIRST_INFERRED_RANK - 1
_MAX_CELLS_PER_ATTEMPT = 50
_RESULT_ROLES = ("passed", "outcome", "score", "value")
_DURATION_WITH_UNIT = re.compile(
    r"(?:duration|elapsed|runtime|latency|(?:elapsed|wall|total)?time)(ms|s|secs?|seconds|min|minutes)"
)
_INFERRED_DURATION = re.compile(
    r"(?:total|wall|e2e|response|execution|exec|run|agent|inference|generation)?"
    r"(?:wall|clock|clocktime|duration|elapsed|latency|time|timetaken)(?:in)?(ms|millis|s|secs?|seconds|min|minutes)"
    r"|total(ms|s|secs?|seconds)|(ms|secs)"
)
# Objects that describe the case, or aggregate many cases.
_NON_RESULT_OBJECT_KEY = re.compile(
    r"expect(ed)?|inputs?|gold|reference|ground_?[tT]ruth|target|args|thresholds|aggregates?|by[A-Z_]\w+"
)
_NESTED_TITLE = re.compile(r"(\S{1,200})\.([^\W\d][^\s.]{0,100})")
_TITLE_WITH_UNIT = re.compile(r"(.+?)[ _]*(?:[(\[]([^()\[\]]*)[)\]]|(%))")


class Heading(NamedTuple):
    """A parsed column title."""

    name: str  # the name of the column's metric
    role: str = "other"
    rank: int = 0  # among the titles of the role; the lowest has priority
    unit: str = ""
    # How the role was found: from a title in `TITLES_BY_ROLE`, from weaker evidence, or from the user's option.
    origin: Literal["title", "inferred", "option"] = "title"
    spelling: str = ""  # of the title, whose letter case can separate words, as in `errorRate`


@lru_cache(maxsize=4096)
def to_key(title: str) -> str:
    """Return `title` without letter case and punctuation."""
    return re.sub(r"[\W_]", "", title.casefold())


@lru_cache(maxsize=4096)
def parse_heading(title: str) -> Heading:
    return _match_title(title)._replace(spelling=title[:1000])


def _match_title(title: str) -> Heading:
    name = "_".join(unicodedata.normalize("NFKC", title[:1000]).casefold().split()).lstrip("\ufeff")
    stem, unit = name, ""
    if match := _TITLE_WITH_UNIT.fullmatch(name):
        stem, unit = match[1], match[2] or match[3] or ""
    key = to_key(stem)
    if duration := _DURATION_WITH_UNIT.fullmatch(key + unit):
        return Heading(name, "seconds", _DURATION_RANK, duration[1])
    if duration := _INFERRED_DURATION.fullmatch(key + unit):
        unit = duration[duration.lastindex or 0].replace("millis", "ms")
        return Heading(name, "seconds", _FIRST_INFERRED_RANK, unit, "inferred")
    if not key or key.startswith("unnamed"):  # the index of a data frame
        return Heading(name, "ignored")
    role, rank = _ROLE_AND_RANK_BY_KEY.get(key, ("other", 0))
    if rank >= _FIRST_INFERRED_RANK:
        return Heading(name, role, rank, unit, "inferred")
    if role == "other" and (path := _NESTED_TITLE.fullmatch(title)):
        return _parse_nested_heading(name, path[1].split("."), path[2])
    if role in _RESULT_ROLES and unit not in ("", "%"):  # a qualifier and not a unit, as in "score (judge)"
        return Heading(name, role, rank)
    if role == "other" and stem.endswith("_id"):
        return Heading(name, "ignored")
    return Heading(stem if role != "other" or unit == "%" else name, role, rank, unit)


def _parse_nested_heading(name: str, parent_keys: list[str], key: str) -> Heading:
    """A path such as `result.passed` has the role of its last key."""
    heading = parse_heading(key)
    parents = set(map(to_key, parent_keys))
    is_result = heading.role in (*_RESULT_ROLES, "other", "detail")
    is_judge_field = any("judge" in parent or "grader" in parent for parent in parents) and not is_result
    is_generic = heading.role == "case" and heading.rank >= GENERIC_CASE_RANK
    is_label = heading.role in ("harness_version", "variant", "run", "date", "metric_name", "rating", "ignored")
    if is_judge_field and heading.role == "model":
        return Heading(name, "judge", _FIRST_INFERRED_RANK, origin="inferred")
    if is_judge_field or is_generic or is_label or any(map(_NON_RESULT_OBJECT_KEY.fullmatch, parent_keys)):
        return Heading(name, "ignored")
    role = "other" if heading.role == "value" else heading.role
    return Heading(name, role, 2 * _FIRST_INFERRED_RANK + len(parent_keys), heading.unit, "inferred")


@dataclass(eq=False)
class Column:
    title: str
    heading: Heading
    cells: list[str]
    line_numbers: list[int]
    # For a metric of a long-form table: the pass or fail cells that were in the same rows as its values.
    passed_column: Column | None = None

    def build_row_error(self, row_index: int, reason: str) -> InvalidInputError:
        """`reason` continues a sentence whose subject is the cell's text."""
        location = f"line {self.line_numbers[row_index]}, column {self.title[:60]!r}"
        return InvalidInputError(f"{location}: {self.cells[row_index][:60]!r} {reason}", options=["columns"])

    def set_role(self, role: str) -> None:
        self.heading = self.heading._replace(role=role, origin="inferred")

    def build_cell_error(self, cell: str, reason: str) -> InvalidInputError:
        """Return the error for the first row that contains `cell`."""
        return self.build_row_error(self.cells.index(cell), reason)


@dataclass
class Table:
    columns: list[Column]
    line_numbers: list[int]
    # False if semicolons separate the cells, because a point is then as likely to be a thousands separator.
    is_point_decimal: bool = True
    is_json: bool = False
    total_line_numbers: list[int] = field(default_factory=list)  # of the totals rows that were removed

    @property
    def row_count(self) -> int:
        return len(self.line_numbers)

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self.columns if column.title]

    def list_columns(self, *roles: str) -> list[Column]:
        """Return the columns that have one of `roles`, sorted by the order of `roles` and then by rank."""
        columns = [column for column in self.columns if column.heading.role in roles]
        return sorted(columns, key=lambda column: (roles.index(column.heading.role), column.heading.rank))

    def find_column(self, role: str) -> Column | None:
        return next(iter(self.list_columns(role)), None)

    def get_column(self, role: str) -> Column:
        return self.list_columns(role)[0]


def validate_cell_count(row_count: int, column_count: int) -> None:
    """A small file in which every row has different keys would expand to gigabytes of empty cells."""
    subject = f"the table's size, at {_MAX_CELLS_PER_ATTEMPT} cells per attempt,"
    LIMITS.enforce_limit("attempts", row_count * column_count // _MAX_CELLS_PER_ATTEMPT, subject)
