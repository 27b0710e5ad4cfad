import gzip
import io
import json
import re
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from everdict.core.limits import LIMITS
from tests.support.factories import build_run_payload
from tests.support.result_files import build_csv, write_harbor_job, write_inspect_log

UPLOAD_URL = "/acme/scorecards/upload"
VALID_RUN = json.dumps(build_run_payload()).encode()


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def list_outcomes(markup):
    return re.findall(r'data-outcome="(\w+)"', markup)


@pytest.fixture
def upload_files(sign_in):
    """Return a function that uploads `(name, content)` pairs as a member, and returns the page's HTML."""
    member = sign_in("member")

    def post_files(*files, **fields):
        return member.post(UPLOAD_URL, {"files": [SimpleUploadedFile(*file) for file in files]} | fields).text

    return post_files


def test_upload_reports_outcome_of_each_file_in_zip(api, upload_files):
    archive = build_zip(
        {"a/run.json": VALID_RUN, "b.json": b'{"x": 1}', "c.json": VALID_RUN[:50], "d.zip": build_zip({})}
    )
    markup = upload_files(("all.zip", archive), variant="v")
    assert list_outcomes(markup) == ["imported", "skipped", "refused", "skipped"]
    assert "all.zip/c.json" in markup
    assert api.list_runs()[0]["harness"]["variant"] == "v"


def test_streamed_report_links_to_imported_run(api, sign_in):
    data = {"files": SimpleUploadedFile("run.json", VALID_RUN)}
    markup = sign_in("member").post(UPLOAD_URL, data, headers={"Everdict-Stream": "1"}).getvalue().decode()
    assert markup.lstrip().startswith('<li data-outcome="imported">')
    assert f'href="/acme/scorecards/{api.list_runs()[0]["id"]}"' in markup


def test_import_error_names_form_field_instead_of_command_option(upload_files):
    run_without_dataset = {"harness": {"id": "h"}, "traces": build_run_payload()["traces"]}
    assert "(see “Dataset” above)" in upload_files(("run.json", json.dumps(run_without_dataset).encode()))


def test_upload_imports_files_with_same_name(upload_files):
    other_run = json.dumps(build_run_payload("0")).encode()
    assert list_outcomes(upload_files(("run.json", VALID_RUN), ("run.json", other_run))) == ["imported"] * 2


@pytest.mark.parametrize("path_template", ["../../escaped.json", "..\\..\\escaped.json", "{tmp}/escaped.json"])
def test_upload_rejects_path_outside_its_directory(api, upload_files, tmp_path, path_template):
    path = path_template.format(tmp=tmp_path)
    assert "outside" in upload_files(("a.zip", build_zip({path: VALID_RUN})))
    assert "outside" in upload_files(("run.json", VALID_RUN), paths=[path])
    assert api.list_runs() == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("limit_name", ["archive_bytes", "archive_files"])
def test_archive_over_limit_imports_nothing(api, upload_files, monkeypatch, limit_name):
    monkeypatch.setattr(LIMITS, limit_name, 1)
    markup = upload_files(("a.zip", build_zip({"a.json": VALID_RUN, "b.json": VALID_RUN})))
    assert f"EVERDICT_MAX_{limit_name.upper()}" in markup
    assert api.list_runs() == []


def test_uploaded_export_is_subject_to_archive_limit(upload_files, monkeypatch):
    monkeypatch.setattr(LIMITS, "archive_bytes", 10)
    export = gzip.compress(b'{"everdictExport":2}\n{"end":0}\n')
    assert "EVERDICT_MAX_ARCHIVE_BYTES" in upload_files(("all.jsonl.gz", export))


def test_fields_fill_gaps_and_override_only_on_request(api, upload_files, tmp_path):
    job_path = write_harbor_job(tmp_path / "job", 2)
    files = [
        (
            "job.zip",
            build_zip({str(path.relative_to(tmp_path)): path.read_bytes() for path in job_path.rglob("*.json")}),
        ),
        ("log.eval", write_inspect_log(tmp_path / "log.eval", 4).read_bytes()),
    ]
    upload_files(*files)
    stored_runs = api.list_runs()
    fields = {"dataset": "mine@7", "harness": "agent@3", "model": "gpt-5"}
    table = ("results.csv", build_csv("10", dataset=None, harness=None).encode())

    markup = upload_files(*files, table, cases=SimpleUploadedFile("cases.txt", b"c0\nc1"), **fields)

    assert list_outcomes(markup) == ["unchanged", "unchanged", "imported"]
    table_run, *other_runs = api.list_runs()
    assert other_runs == stored_runs
    assert (table_run["dataset"]["version"], table_run["harness"]["id"]) == ("7", "agent")
    assert table_run["harness"]["model"] == "gpt-5"

    upload_files(*files, override="on", dataset="renamed", harness="agent")
    assert len(api.list_runs(dataset="renamed", harness="agent")) == 2


def test_kept_run_shows_reason_and_is_replaced_on_request(upload_files, tmp_path):
    upload_files(("log.eval", write_inspect_log(tmp_path / "log.eval", 4).read_bytes()))
    partial_copy = ("copy.eval", write_inspect_log(tmp_path / "copy.eval", 2, status="started").read_bytes())
    markup = upload_files(partial_copy)
    assert list_outcomes(markup) == ["kept"]
    assert "failed or is unfinished (see “Replace” above)" in markup
    assert "data-option-hint" in markup
    assert list_outcomes(upload_files(partial_copy, replace="on")) == ["replaced"]


def test_corrected_upload_needs_replace_or_keep_both(upload_files):
    def upload_table(scores, **fields):
        return upload_files(("results.csv", build_csv(scores).encode()), **fields)

    upload_table("00")
    assert "(see “Replace” and “Keep both” above)" in upload_table("10")
    assert "not both" in upload_table("10", replace="on", keep_both="on")
    assert list_outcomes(upload_table("10", replace="on")) == ["replaced"]
    assert list_outcomes(upload_table("11", keep_both="on")) == ["imported"]
