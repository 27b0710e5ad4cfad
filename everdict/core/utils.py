import hashlib
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_EPOCH = datetime.fromtimestamp(0, UTC)


def get_most_common(names: Iterable[str | None]) -> str | None:
    """Return the most frequent non-empty name. Ties are broken alphabetically, so input order has no effect."""
    counts = Counter(filter(None, names))
    return min(counts, key=lambda name: (-counts[name], name), default=None)


def split_version(name: str) -> tuple[str, str | None]:
    """Split `id[@version]`. A leading @ is part of the id, as in npm package names."""
    identifier, _, version = name.rpartition("@")
    return (identifier, version or None) if identifier else (name, None)


def compute_digest(*chunks: bytes) -> str:
    """Return the first 32 hexadecimal digits of the SHA-256 hash of the concatenated `chunks`."""
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()[:32]


def to_text(value: object) -> str:
    """Convert a case id or control value to its stored form. Booleans and whole floats use JSON's spelling."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def make_aware(timestamp: datetime) -> datetime:
    """Interpret a naive `timestamp` as UTC."""
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def to_microseconds(timestamp: datetime) -> int:
    return (timestamp - _EPOCH) // timedelta(microseconds=1)


def from_microseconds(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
