"""Parses the import options that commands and the upload page take as text."""

from collections.abc import Collection, Iterable

from everdict.core.errors import InvalidInputError


def parse_directions(lower_metrics: Collection[str], higher_metrics: Collection[str]) -> dict[str, bool]:
    if conflicts := set(lower_metrics).intersection(higher_metrics):
        raise InvalidInputError(f"both lower and higher are stated to be better for {min(conflicts)!r}")
    return dict.fromkeys(lower_metrics, True) | dict.fromkeys(higher_metrics, False)


def parse_column_roles(assignments: Iterable[str]) -> list[tuple[str, str]]:
    """Parse each `ROLE=NAME` as (role, column title)."""
    roles = []
    for assignment in assignments:
        role, _, title = (part.strip() for part in assignment.partition("="))
        if not (role and title):
            raise InvalidInputError(f"{assignment!r} does not assign a column; write ROLE=NAME, such as case=qid")
        roles.append((role.lower().replace("-", "_"), title))
    return roles
