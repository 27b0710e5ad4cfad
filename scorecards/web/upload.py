"""The page that imports uploaded files."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.template.loader import render_to_string

from everdict.core.errors import FieldError, InvalidInputError, Problem
from everdict.core.limits import LIMITS
from everdict.db import translate_database_error
from everdict.web.shortcuts import get_cleaned_data, render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from scorecards.conf import get_model_resolver
from scorecards.web.edit_forms import MetadataField, NoteField
lazy from scorecards.importers.base import ImportItem, ImportOptions, SkippedFile
lazy from scorecards.importers.registry import READ_ERRORS, read_path, to_import_error
lazy from scorecards.importers.source import parse_case_ids, resolve_upload_path
lazy from scorecards.pipeline.backends import Backend, LocalBackend
lazy from scorecards.pipeline.dry_run import DryRunBackend
lazy from scorecards.pipeline.import_runs import ImportReport, build_error_report, import_runs
lazy from scorecards.web.upload_preview import apply_corrections, build_preview_context

# A file, with its path relative to the uploaded directory.
type Upload = tuple[str, UploadedFile[bytes]]


class ImportOptionsForm(forms.Form):
    dataset = forms.CharField(required=False, empty_value=None, help_text="id or id@version")
    harness = forms.CharField(required=False, empty_value=None, help_text="id or id@version")
    model = forms.CharField(required=False, empty_value=None, help_text="The declared model")
    variant = forms.CharField(required=False, empty_value=None, help_text="Gives a configuration its own row")
    cases = forms.FileField(required=False, label="Roster", help_text="A file with one case id per line")
    metadata = MetadataField(required=False, help_text="One KEY=VALUE per line, such as branch=main")
    note = NoteField(required=False)
    hidden = forms.BooleanField(required=False, help_text="Keep the runs off leaderboards, charts and shared pages")
    override = forms.BooleanField(
        required=False, help_text="Apply these fields to every run, even where its file names another value"
    )
    replace = forms.BooleanField(
        required=False, help_text="Replace the stored run, even if it is more complete or its file has since changed"
    )
    keep_both = forms.BooleanField(
        required=False, help_text="Import a file that changed since its last import as a new run"
    )


@workspace_view(Role.MEMBER, ("GET", "HEAD", "POST"))
def upload_view(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    """With the `Everdict-Stream` header, a POST streams each report as an `<li>` instead of returning the page.

    With `Everdict-Preview`, it stores nothing, and returns what it understood as an HTML fragment.
    """
    form = ImportOptionsForm()
    reports: list[ImportReport] = []
    if request.method == "POST":
        form = ImportOptionsForm(request.POST, request.FILES)
        options = _parse_options(form)
        options, uploads = apply_corrections(options, request.POST.get("corrections", "")), _list_uploads(request)
        if "Everdict-Preview" in request.headers:
            dry_run_reports = _import_uploads(DryRunBackend(lambda: LocalBackend(actor)), uploads, options)
            html = render_to_string("scorecards/_upload_preview.html", build_preview_context(dry_run_reports))
            return HttpResponse(html.encode(errors="replace"))
        pending_reports = _import_uploads(LocalBackend(actor), uploads, options)
        if "Everdict-Stream" in request.headers:
            return StreamingHttpResponse(_render_reports(actor, pending_reports), headers={"X-Accel-Buffering": "no"})
        reports = list(pending_reports)
    context = {"form": form, "max_bytes": LIMITS.archive_bytes, "reports": reports}
    return render_page(request, actor, "scorecards/upload.html", context)


def _parse_options(form: ImportOptionsForm) -> ImportOptions:
    fields = get_cleaned_data(form)
    if fields["replace"] and fields["keep_both"]:
        raise InvalidInputError("select either “Replace” or “Keep both”, not both")
    if fields["cases"]:
        LIMITS.enforce_limit("body_bytes", fields["cases"].size, "the roster's size")
    return ImportOptions(
        dataset=fields["dataset"],
        harness=fields["harness"],
        model=fields["model"],
        variant=fields["variant"],
        cases=parse_case_ids(fields["cases"].read()) if fields["cases"] else None,
        metadata=fields["metadata"],
        note=fields["note"] or None,
        hidden=fields["hidden"],
        override=fields["override"],
        replace=fields["replace"],
        keep_both=fields["keep_both"],
        model_resolver=get_model_resolver(),
    )


def _list_uploads(request: HttpRequest) -> list[Upload]:
    files = request.FILES.getlist("files")
    if not files:
        raise FieldError("files", "select at least one file")
    # An uploaded file's name has no directory, so the page's script sends the relative paths in another field.
    paths = request.POST.getlist("paths")
    if len(paths) != len(files):
        paths = [file.name or "file" for file in files]
    return list(zip(paths, files, strict=True))


def _render_reports(actor: Actor, reports: Iterator[ImportReport]) -> Iterator[bytes]:
    for report in reports:
        html = render_to_string("scorecards/upload.html#report", {"report": report, "workspace": actor.workspace})
        yield html.encode(errors="replace")


def _import_uploads(backend: Backend, uploads: list[Upload], options: ImportOptions) -> Iterator[ImportReport]:
    with tempfile.TemporaryDirectory(prefix="everdict-") as temporary_directory:
        directories = [Path(temporary_directory, "upload")]
        for relative_path, file in uploads:
            try:
                target_path = resolve_upload_path(directories[0], relative_path)
                if target_path.exists():  # files selected from different directories can have the same name
                    directories.append(Path(temporary_directory, f"upload-{len(directories)}"))
                    target_path = resolve_upload_path(directories[-1], relative_path)
                with target_path.open("wb") as target_file:
                    shutil.copyfileobj(file, target_file)
            except (Problem, *READ_ERRORS) as error:
                yield build_error_report(relative_path, to_import_error(error))
        try:
            yield from import_runs(backend, _read_directories(directories, len(uploads), options), options)
        except (Problem, DatabaseError) as error:
            expected_error = translate_database_error(error)
            if expected_error is None:
                raise
            yield build_error_report("", Problem(f"import stopped: {expected_error.message}"))


def _read_directories(
    directories: list[Path], upload_count: int, options: ImportOptions
) -> Iterator[tuple[str, ImportItem | SkippedFile]]:
    if upload_count == 1:
        # Read a single file by its own path, so that an unknown format is an error rather than a skipped file.
        path = next(directories[0].glob("*"), None)
        if path and path.is_file():
            yield from read_path(path, path.name, options, upload_directory=directories[0])
            return
    for directory in directories:
        yield from read_path(directory, "", options, upload_directory=directory)
