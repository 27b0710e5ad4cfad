"""Reads a page's forms, and submits them with the encoding and headers of a browser."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urldefrag, urlencode, urljoin

from django.test import Client

FORM_CONTENT_TYPE = "application/x-www-form-urlencoded"


@dataclass
class HtmlForm:
    url: str
    fields: dict[str, list[str]] = field(default_factory=dict)
    button_text: str = ""

    def encode_body(self, changes: dict[str, Any]) -> str:
        return urlencode(self.fields | changes, doseq=True)

    def submit(self, client: Client, changes: dict[str, Any] | None = None, **options: Any) -> Any:
        options.setdefault("headers", {"Origin": "http://testserver"})
        return client.post(self.url, self.encode_body(changes or {}), FORM_CONTENT_TYPE, **options)


class FormParser(HTMLParser):
    def __init__(self, page_url: str) -> None:
        super().__init__()
        self.page_url = page_url
        self.forms: list[HtmlForm] = []
        self.form = HtmlForm("")  # receives the controls outside a POST form
        self.tag = ""
        self.values: list[str] = []  # of the current control's name
        self.has_option = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self.tag = tag
        if tag == "form" and attributes.get("method") == "post":
            self.form = HtmlForm(urldefrag(urljoin(self.page_url, attributes.get("action", ""))).url)
            self.forms.append(self.form)
        elif tag in ("input", "select", "textarea", "button") and "name" in attributes:
            if attributes.get("type") != "checkbox" or "checked" in attributes:
                self.values = self.form.fields.setdefault(attributes["name"], [])
                self.values.append(attributes.get("value", ""))
                self.has_option = False
        elif tag == "option" and self.values and ("selected" in attributes or not self.has_option):
            self.values[-1], self.has_option = attributes.get("value", ""), True
            self.tag = "option" if "value" not in attributes else ""
        elif tag in ("option", "datalist"):
            self.tag = ""
        if tag == "datalist":
            self.values = []

    def handle_data(self, data: str) -> None:
        if self.tag in ("textarea", "option"):
            self.values[-1] = data.removeprefix("\n")
        elif self.tag == "button":
            self.form.button_text = data.strip()

    def handle_endtag(self, tag: str) -> None:
        self.tag = ""
        if tag == "form":
            self.form, self.values = HtmlForm(""), []


def parse_form(markup: str, page_url: str, button_text: str) -> HtmlForm:
    """Return the page's first POST form whose last button has `button_text`."""
    parser = FormParser(page_url)
    parser.feed(markup)
    forms = [form for form in parser.forms if form.button_text == button_text]
    assert forms, f"{page_url} has no form with the button {button_text!r}"
    return forms[0]


def load_form(client: Client, page_url: str, button_text: str) -> HtmlForm:
    return parse_form(client.get(page_url).text, page_url, button_text)


def create_browser_client(user: Any = None) -> Client:
    """Return a client that has the CSRF check, unlike the default one."""
    client = Client(enforce_csrf_checks=True)
    if user:
        client.force_login(user)
    return client
