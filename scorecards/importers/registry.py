"""Format detection, and the search for runs in files, directories and archives."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from pathlib import Path

from everdict.core.errors import InvalidInputError, Problem
from scorecards.importers.agent_logs import AgentLogImporter
from scorecards.importers.atif import AtifImporter
from scorecards.importers.base import Importer, ImportItem, ImportOptions, ParsedRun, SkippedFile
from scorecards.importers.deepeval import DeepEvalImporter
from scorecards.importers.harbor import HarborImporter
from scorecards.importers.inspect_ai import InspectImporter
from scorecards.importers.lm_eval import LmEvalImporter
from scorecards.importers.native import NativeImporter
from scorecards.importers.otlp import ConsoleSpansImporter, OtlpImporter
from scorecards.importers.promptfoo import PromptfooImporter
from scorecards.importers.source import Source, extract_archive
from scorecards.importers.swebench import (
    MiniSweAgentImporter,
    SweBenchDetailsImporter,
    SweBenchReportImporter,
    SweBenchSiteImporter,
    SweBenchSubmissionImporter,
)
from scorecards.importers.table import TableImporter
from scorecards.importers.terminal_bench import TerminalBenchImporter
from scorecards.importers.unrecognized import (
    build_unrecognized_error,
    find_text_before_json,
    is_commented_configuration,
)

# The first importer that can read a source reads it, and a directory that it reads is not searched further.
# The table importer is last because its detection is the least specific.
IMPORTERS: list[Importer] = [
    ConsoleSpansImporter(),  # first, because the others reject its files as invalid JSON
    AgentLogImporter(),  # also early, because its files can have lines that are not JSON
    NativeImporter(),
    HarborImporter(),
    AtifImporter(),
    TerminalBenchImporter(),
    InspectImporter(),
    LmEvalImporter(),
    SweBenchSiteImporter(),
    SweBenchSubmissionImporter(),
    SweBenchReportImporter(),
    SweBenchDetailsImporter(),
    MiniSweAgentImporter(),
    DeepEvalImporter(),
    PromptfooImporter(),
    OtlpImporter(),
    TableImporter(),
]
READ_ERRORS = (OSError, EOFError, NotImplementedError, zlib.error, zipfile.BadZipFile, zstd.ZstdError)

# A directory search opens only files with these suffixes. A path that the user passes may have any suffix.
_SEARCHED_SUFFIXES = {".json", ".jsonl", ".ndjson", ".eval", ".csv", ".tsv", ".gz", ".zip"}
_IGNORED_NAMES = {"__MACOSX", "node_modules", "__pycache__"}

type _NamedItems = Iterator[tuple[str, ImportItem | SkippedFile]]


def to_import_error(error: Exception) -> Problem:
    """Convert one of `READ_ERRORS` to a `Problem`. A `Problem` is returned unchanged."""
    if isinstance(error, Problem):
        return error
    return InvalidInputError(f"cannot be read: {getattr(error, 'strerror', None) or error}")


def read_path(
    path: Path, display_name: str, options: ImportOptions, *, upload_directory: Path | None = None
) -> _NamedItems:
    """Yield each run, error and skipped file under `path`, with its own path starting at `display_name`.

    For uploaded files, `upload_directory` is the temporary directory that holds them.
    """
    has_results = False
    for item_name, item in _read_source(
        path, display_name, options, upload_directory, is_explicit=True, in_archive=False
    ):
        if not isinstance(item, SkippedFile):
            has_results = True
        yield item_name, item
    if not has_results:
        yield display_name, InvalidInputError("contains no results in a supported format")


def _read_source(
    path: Path,
    display_name: str,
    options: ImportOptions,
    temporary_root: Path | None,
    *,
    is_explicit: bool,
    in_archive: bool,
) -> _NamedItems:
    """A file in an unknown format is an error if the user passed its path (`is_explicit`), and otherwise skipped.

    `temporary_root` is the directory of the upload or extracted archive that contains `path`.
    """
    source = Source(path, is_local=temporary_root is None)
    try:
        file_options = options.get_for_path(display_name)
        if importer := _find_importer(source, file_options):
            location = path.relative_to(temporary_root).as_posix() if temporary_root else str(path.resolve())
            for item in importer.read_runs(source, file_options):
                # Everdict's own JSON has `sourceId` to identify a run, so without one, different content is a new run.
                if isinstance(item, ParsedRun) and not isinstance(importer, NativeImporter):
                    item.location = location
                yield display_name, item
        elif source.is_dir:
            for child in sorted(filter(_should_search, path.iterdir())):
                child_name = str(Path(display_name, child.name))
                yield from _read_source(
                    child, child_name, options, temporary_root, is_explicit=False, in_archive=in_archive
                )
        elif source.is_zip and not in_archive:
            yield from _read_archive(path, display_name, options)
        else:
            yield display_name, _reject_file(source, is_explicit=is_explicit)
    except (Problem, *READ_ERRORS) as error:
        is_skipped = not is_explicit and is_commented_configuration(source, error)
        yield display_name, SkippedFile(str(error)) if is_skipped else to_import_error(error)


def _reject_file(source: Source, *, is_explicit: bool) -> Problem | SkippedFile:
    if source.is_zip:
        return SkippedFile("nested archives are not extracted")
    if not source.head.strip():
        return InvalidInputError("is empty")
    error = find_text_before_json(source) or build_unrecognized_error(source)
    return error if is_explicit else SkippedFile(error.message)


def _find_importer(source: Source, options: ImportOptions) -> Importer | None:
    importer = next((importer for importer in IMPORTERS if importer.can_read(source)), None)
    if importer is None and (table_importer := TableImporter()).can_read_with_options(source, options):
        importer = table_importer
    # Below a comment, a line of JSON can look like the header of a CSV file.
    return None if isinstance(importer, TableImporter) and find_text_before_json(source) else importer


def _read_archive(path: Path, display_name: str, options: ImportOptions) -> _NamedItems:
    with tempfile.TemporaryDirectory(prefix="everdict-") as temporary_directory:
        # Use the archive's name, because some formats identify a run by the name of its directory.
        output_directory = Path(temporary_directory, path.stem.strip(".") or "archive")
        output_directory.mkdir()
        extract_archive(path, output_directory)
        yield from _read_source(
            output_directory, display_name, options, output_directory, is_explicit=False, in_archive=True
        )


def _should_search(path: Path) -> bool:
    if path.name.startswith(".") or path.name in _IGNORED_NAMES:
        return False
    if path.is_dir():
        return not path.is_symlink()  # a link could form a cycle, or lead to a run twice
    return path.suffix.lower() in _SEARCHED_SUFFIXES and path.is_file()
