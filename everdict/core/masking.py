"""Replaces credentials in text with placeholders."""

import hmac
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from everdict.core.credentials import (
    LITERALS,
    MAX_NAME_LENGTH,
    VALUE_SAMPLE_LENGTH,
    find_credentials,
    find_texts_with_credentials,
    has_credential,
    has_normalized_credential,
    is_secret_control,
    is_secret_field,
)

_FINGERPRINT_LENGTH = 12
_PLACEHOLDER = re.compile(rf"\[masked:[0-9a-f]{{{_FINGERPRINT_LENGTH}}}\]")
_MAX_CACHED_LIST_LENGTH = 50  # a longer list is faster to scan as one text


def has_placeholder(*values: object) -> bool:
    """Return whether the text of any of `values`, which can be structs or lists, contains a masked credential."""
    return any(_PLACEHOLDER.search(str(value)) for value in values)


def find_placeholders(text: str) -> list[tuple[int, int]]:
    """Return the spans of the masked credentials in `text`."""
    return [match.span() for match in _PLACEHOLDER.finditer(text)]


@dataclass(frozen=True)
class Masker:
    """Replaces each credential with `[masked:FINGERPRINT]`, or with `[masked]` if there is no `get_key`.

    The fingerprint keeps different values different. It is keyed, so a reader cannot test guesses against it offline.
    No method modifies its argument, and masking a masked value changes nothing.
    """

    get_key: Callable[[], bytes] | None = None
    max_name_length: int = sys.maxsize
    is_enabled: bool = True

    def _build_placeholder(self, credential: str) -> str:
        if self.get_key is None:
            return "[masked]"
        digest = hmac.digest(self.get_key(), b"mask:" + credential.encode(errors="surrogatepass"), "sha256")
        return f"[masked:{digest.hex()[:_FINGERPRINT_LENGTH]}]"

    def mask_text(self, text: str) -> str:
        if not self.is_enabled:
            return text
        parts, position = [], 0
        for start, end in find_credentials(text):
            parts += [text[position:start], self._build_placeholder(text[start:end])]
            position = end
        return "".join([*parts, text[position:]])

    def mask_name(self, name: str) -> str:
        """Mask a case id or a control's value. The result fits `max_name_length`, so a request can contain it."""
        if not self.is_enabled or not has_credential(name):
            return name
        masked = self.mask_text(name)
        if len(masked) <= self.max_name_length:
            return masked
        placeholder = self._build_placeholder(name)
        return masked[: self.max_name_length - len(placeholder)] + placeholder

    def mask_identifier(self, identifier: str) -> str:
        """Replace all of a normalized `identifier` if it has a credential."""
        is_masked = self.is_enabled and has_normalized_credential(identifier)
        return self._build_placeholder(identifier) if is_masked else identifier

    def mask_names(self, names: Sequence[str]) -> list[str]:
        if len(names) <= _MAX_CACHED_LIST_LENGTH:
            return [self.mask_name(name) for name in names]
        affected = find_texts_with_credentials(names)
        return [self.mask_name(name) if name in affected else name for name in names]

    def unmask_names(self, names: Iterable[str], stored_names: Sequence[str]) -> list[str]:
        """Replace each of `names` that is the masked form of one of `stored_names` with that stored name."""
        names = list(names)
        if not has_placeholder(*names):
            return names
        stored_by_masked = dict(zip(replace(self, is_enabled=True).mask_names(stored_names), stored_names, strict=True))
        return [stored_by_masked.get(name, name) for name in names]

    def mask_control(self, name: str, value: str) -> str:
        if self.is_enabled and is_secret_control(name) and value.lower() not in LITERALS:
            return value if _PLACEHOLDER.fullmatch(value) else self._build_placeholder(value)
        return self.mask_name(value)

    def mask_controls[V: str | None](self, controls: Mapping[str, V]) -> dict[str, V | str]:
        return {
            name: self.mask_control(name, value) if isinstance(value, str) else value
            for name, value in controls.items()
        }

    def mask_json(self, document: Any) -> Any:
        """Mask the strings and field names in parsed JSON, and the values of fields such as `api_key`."""
        if not self.is_enabled:
            return document
        texts, secret_fields = _collect_strings(document)
        replacements = {text: self.mask_text(text) for text in find_texts_with_credentials(list(texts))}
        if not replacements and not secret_fields:
            return document

        def mask_value(value: Any, name: str = "") -> Any:
            if isinstance(value, str):
                return (
                    self._build_placeholder(value) if (name, value) in secret_fields else replacements.get(value, value)
                )
            if isinstance(value, dict):
                return {replacements.get(key, key): mask_value(item, key) for key, item in value.items()}
            return [mask_value(item) for item in value] if isinstance(value, list) else value

        return mask_value(document)


def _collect_strings(document: Any) -> tuple[set[str], set[tuple[str, str]]]:
    """Return the distinct strings of `document`, and the (name, value) pairs of its secret fields."""
    texts: set[str] = set()
    values_by_name: dict[str, list[str]] = {}
    pairs: set[tuple[str, str, str]] = set()  # the variable's name, the value's field and the value
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            for name, item in value.items():
                values = values_by_name.setdefault(name, [])
                (values if isinstance(item, str) else pending).append(item)
                if name in ("value", "Value") and isinstance(item, str):
                    variable = value.get("name") or value.get("Name") or value.get("key") or value.get("Key")
                    if isinstance(variable, str):
                        pairs.add((variable[-MAX_NAME_LENGTH:], name, item))
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str):
            texts.add(value)
    names = [name for name in values_by_name if isinstance(name, str)]
    texts.update(names, *values_by_name.values())
    secret_fields = {
        (name, value)
        for name in names
        if is_secret_control(name[-MAX_NAME_LENGTH:])
        for value in values_by_name[name]
        if is_secret_field(name[-MAX_NAME_LENGTH:], value[:VALUE_SAMPLE_LENGTH])
    }
    secret_fields.update(
        (name, value) for variable, name, value in pairs if is_secret_field(variable, value[:VALUE_SAMPLE_LENGTH])
    )
    return texts, secret_fields
