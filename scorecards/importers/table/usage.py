"""Converts a table's cost, duration and token columns to usage."""

from scorecards.importers.table.cells import NumberKind, NumberParser
from scorecards.importers.table.columns import Table, to_key
from scorecards.importers.table.records import TOKEN_ROLES
from scorecards.schemas.ingest import AttemptRequest, Usage

type Values = list[float | None]

# By field of `Usage`.
USAGE_KINDS: dict[str, NumberKind] = {**dict.fromkeys(TOKEN_ROLES, "count"), "usd": "usd", "seconds": "seconds"}
# Anthropic's names, which come with an `input_tokens` that excludes the cache.
_SEPARATE_CACHE_KEYS = ("cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens")


def parse_usages(table: Table, number_parser: NumberParser) -> tuple[list[Usage | None], Values]:
    """Return each row's usage and total tokens."""
    values = {role: number_parser.parse_role(role, kind) for role, kind in USAGE_KINDS.items()}
    total_tokens = number_parser.parse_role("tokens", "count")
    for total_role, part_roles in (
        ("input_tokens", ("cached_input_tokens", "cache_write_tokens")),
        ("output_tokens", ("reasoning_tokens",)),
    ):
        if not (table.list_columns(*part_roles) and table.find_column(total_role)):
            continue
        totals = values[total_role]
        parts = [sum(filter(None, row)) for row in zip(*(values[role] for role in part_roles), strict=True)]
        for row_index in _list_rows_with_separate_parts(table, total_role, part_roles, totals, parts):
            totals[row_index] = (totals[row_index] or 0) + parts[row_index]
            if total_tokens[row_index] is not None:
                token_sum = (values["input_tokens"][row_index] or 0) + (values["output_tokens"][row_index] or 0)
                total_tokens[row_index] = max(total_tokens[row_index] or 0, token_sum)
    values = {role: role_values for role, role_values in values.items() if table.find_column(role)}
    usages = [
        Usage(**dict(zip(values, row, strict=True))) if row.count(None) < len(row) else None
        for row in zip(*values.values(), strict=True)
    ]
    return usages or [None] * table.row_count, total_tokens


def _list_rows_with_separate_parts(
    table: Table, total_role: str, part_roles: tuple[str, ...], totals: Values, parts: list[float]
) -> list[int]:
    """Return the rows whose total excludes its parts. If a part exceeds its total, that applies to the whole model."""
    part_columns, total_column = table.list_columns(*part_roles), table.get_column(total_role)
    row_indices = [index for index, total in enumerate(totals) if total is not None and parts[index]]
    has_separate_names = any(to_key(column.title).endswith(_SEPARATE_CACHE_KEYS) for column in part_columns)
    if has_separate_names and "prompt" not in to_key(total_column.title):
        return row_indices
    models = column.cells if (column := table.find_column("model")) else [""] * table.row_count
    separate_models = {models[index] for index in row_indices if parts[index] > (totals[index] or 0)}
    return [index for index in row_indices if models[index] in separate_models]


def clear_untracked_usage(attempts: list[AttemptRequest]) -> None:
    """Set cost, duration or tokens to unknown, in place, if they are 0 in every attempt of the run."""
    usages = [attempt.usage for attempt in attempts if attempt.usage]
    for field_names in (("usd",), ("seconds",), TOKEN_ROLES):
        if not any(getattr(usage, name) for usage in usages for name in field_names):
            for usage in usages:
                for name in field_names:
                    setattr(usage, name, None)
    token_scores = [score for attempt in attempts for score in attempt.scores or () if score.metric == "tokens"]
    if not any(score.value for score in token_scores):
        for score in token_scores:
            score.value = None
