import logging

from django.test import Client

from everdict.core.logging import RedactingFormatter


def test_exception_log_omits_url_secret_and_exception_message(db, monkeypatch, caplog):
    def raise_error(secret):
        raise ValueError(secret.upper())

    monkeypatch.setattr("everdict.workspaces.account_views.get_link", raise_error)
    assert Client(raise_request_exception=False).get("/join/s3cr3t").status_code == 500

    (record,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    log_text = RedactingFormatter().format(record)
    assert "ValueError" in log_text
    assert "in raise_error" in log_text
    assert "s3cr3t" not in log_text.lower()
