"""Reads the cases file, and copies a case's files into an attempt's directory."""

import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from everdict.core.errors import FieldError, InvalidInputError, prefix_errors
from everdict.core.serialization import Name, convert_value, encode_json
from scorecards.importers.source import Source
from scorecards.schemas.ingest import Tags

_Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00\ud800-\udfff]*$")]


class _CaseRecord(Struct):
    id: Name | int
    input: Any = None
    expected: Any = None
    check: _Text | Annotated[list[str], Meta(min_length=1)] | None = None
    files: _Text | list[_Text] | dict[_Text, str] | None = None
    tags: Tags | None = None


class CaseFile(NamedTuple):
    target: Path  # relative to the attempt's directory
    source: Path | bytes  # a file or directory to copy, or the content


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    input: str = ""
    expected: str | None = None
    check: tuple[str, ...] = ()
    files: tuple[CaseFile, ...] = ()
    tags: dict[str, str] | None = None


def load_cases(path: Path) -> list[Case]:
    """Validate the whole file, so that a mistake in it costs no attempt."""
    cases: dict[str, Case] = {}
    base_directory, source = path.resolve().parent, Source(path, is_local=True)
    with prefix_errors(path):
        for line_number, document in source.read_json_lines():
            with prefix_errors(f"line {line_number}"):
                case = _parse_case(document, base_directory)
                if cases.setdefault(case.id, case) is not case:
                    raise FieldError("id", f"{case.id!r} appears twice; use --trials to repeat cases")
        if not cases:
            raise InvalidInputError("lists no cases")
    return list(cases.values())


def _parse_case(document: Any, base_directory: Path) -> Case:
    record = convert_value(document, _CaseRecord)
    unknown_fields = sorted(document.keys() - _CaseRecord.__struct_fields__)
    # With a misspelled `expected`, every attempt that exits with 0 would pass.
    if unknown_fields and record.expected is None and record.check is None:
        raise FieldError(unknown_fields[0], "is not a known field, and the case has neither `expected` nor `check`")
    check = ["/bin/sh", "-c", "--", record.check] if isinstance(record.check, str) else record.check or []
    return Case(
        id=str(record.id),
        input=_to_text(record.input) or "",
        expected=_to_text(record.expected),
        check=tuple(check),
        files=tuple(_parse_files(record.files or [], base_directory)),
        tags=record.tags,
    )


def _to_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return None if value is None else encode_json(value).decode()


def _parse_files(files: str | list[str] | dict[str, str], base_directory: Path) -> list[CaseFile]:
    if isinstance(files, dict):
        return [CaseFile(_parse_relative_path(name), text.encode(errors="replace")) for name, text in files.items()]
    if isinstance(files, list):
        return [CaseFile(_parse_relative_path(name), _resolve_source(name, base_directory)) for name in files]
    source = _resolve_source(files, base_directory)
    return [CaseFile(Path() if source.is_dir() else _parse_relative_path(files), source)]


def _parse_relative_path(name: str) -> Path:
    path = Path(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise FieldError("files", f"{name!r} must be a relative path inside its directory, without `..`")
    return path


def _resolve_source(name: str, base_directory: Path) -> Path:
    source = (base_directory / _parse_relative_path(name)).resolve()
    if not source.is_relative_to(base_directory):
        raise FieldError("files", f"{name!r} is a link to a path outside the directory of the cases file")
    if not (source.is_file() or source.is_dir()):
        raise FieldError("files", f"{name!r} is not a file or directory in {base_directory}")
    for directory, _, file_names in source.walk():  # it lists links to directories as files
        for path in filter(Path.is_symlink, map(directory.joinpath, file_names)):
            # The copy has another location, so the link's text must stay inside too.
            lexical_target = Path(os.path.normpath(directory.relative_to(source) / path.readlink()))
            if (
                lexical_target.is_absolute()
                or ".." in lexical_target.parts
                or not path.resolve().is_relative_to(source)
            ):
                raise FieldError("files", f"{str(path.relative_to(base_directory))!r} is a link out of {name!r}")
    return source


def copy_files(case: Case, working_directory: Path) -> None:
    for target, source in case.files:
        path = working_directory / target
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, bytes):
            path.write_bytes(source)
        elif source.is_dir():
            shutil.copytree(source, path, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(source, path)


def select_cases(cases: list[Case], case_ids: Collection[str]) -> list[Case]:
    """An empty `case_ids` selects every case."""
    selected_ids = set(case_ids)
    if unknown_ids := selected_ids.difference(case.id for case in cases):
        raise FieldError("cases", f"{min(unknown_ids)!r} is not in the cases file")
    return [case for case in cases if case.id in selected_ids] if selected_ids else cases
