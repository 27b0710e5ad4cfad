"""Finds credentials in text, in time linear in the length of the text.

Every pattern starts with a literal, which `re` finds much faster than an alternation, and every repetition is
possessive or bounded. No pattern matches NUL, so many texts can be joined with it and scanned at once.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate

type Span = tuple[int, int]

MAX_NAME_LENGTH = 64
VALUE_SAMPLE_LENGTH = 80  # a value is classified by its start, so rejecting one takes constant time


def _compile_format(prefix: str, suffix: str) -> re.Pattern[bytes]:
    """`prefix` must start a word, or follow an escape sequence such as `\\n`, `%3D` or a terminal color."""
    boundary = rf"(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9A-F]{{2}}{prefix})|(?<=[\[;0-9][0-9]m{prefix})"
    return re.compile(f"{prefix}(?:{boundary})(?:{suffix})".encode())


_KEY_FORMATS = [
    # OpenAI, Anthropic, OpenRouter and Langfuse, then any other `sk-` key that looks random, unlike `sk-learn-demo`.
    _compile_format(
        "sk-",
        r"(?:proj|svcacct|admin|None|ant|or-v1|lf)-[\w-]{16,}+"
        r"|(?=[\w-]{0,16}[A-Za-z0-9]{20}|(?=[\w-]{0,30}[A-Z])[\w-]{0,30}\d)[\w-]{20,}+",
    ),
    _compile_format("sk_", r"(?:live|test)_[A-Za-z0-9]{16,}+"),  # Stripe
    _compile_format("gsk_", r"[A-Za-z0-9]{40,}+"),  # Groq
    _compile_format("xai-", r"[A-Za-z0-9]{40,}+"),
    _compile_format("AIza", r"[\w-]{30,}+"),  # Google API key
    _compile_format(r"AQ\.", r"Ab[\w-]{30,}+"),  # Google Gemini and Vertex AI key
    _compile_format(r"ya29\.", r"[\w.-]{20,}+"),  # Google access token
    _compile_format("GOCSPX-", r"[\w-]{20,}+"),  # Google client secret
    _compile_format("A", r"[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])|BSK[A-Za-z0-9+/=]{40,}+"),  # AWS key id, Bedrock key
    _compile_format("gh", r"[pousr]_[A-Za-z0-9]{30,}+|s_\d{1,12}_eyJ[\w.-]++"),
    _compile_format("github_pat_", r"\w{22,}+"),
    _compile_format("glpat-", r"[\w.-]{20,}+"),  # GitLab
    _compile_format("x", r"(?:ox[abcdeoprs]|app)-\d[A-Za-z0-9-]{9,}+"),  # Slack
    _compile_format(r"hooks\.slack\.com/", r"(?:services|workflows|triggers)/[\w/]{20,}+"),
    _compile_format("hf_", r"(?:oauth_)?[A-Za-z0-9]{30,}+"),  # Hugging Face
    _compile_format("npm_", r"[A-Za-z0-9]{36,}+"),
    _compile_format("pypi-", r"AgE[\w-]{40,}+"),
    _compile_format("evd_", r"[\w-]{32,}+"),
]
# The group is optional so that a long word is consumed once, and not rescanned from each `eyJ` in it.
_JWT = re.compile(rb"eyJ[\w-]{7,}+(\.[\w-]{8,}+\.[\w-]*+)?")
_PRIVATE_KEY = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?=[^\0]{0,100}?[A-Za-z0-9+/]{20})(?!\s*\[masked)((?:[^-\0]++|-(?!----))++)"
)

# These patterns are applied to lowercase text. In `_LOWERCASE_FORMATS`, group 1 is the credential.
_LOWERCASE_FORMATS = [
    re.compile(rb"://[^\s\0:/\"'\[]{0,256}+:(?![$<{]|\[masked|\d++[?#])([^\s\0/\"']{1,512})@"),
    re.compile(rb"bearer(?: {1,4}|%20)((?=[a-z_.-]{0,20}\d|[a-z]{20}|[\w.-]{32})[\w.~+/=-]{8,}+)"),
    # After an unknown scheme or none, the value must have a digit or be long, unlike `Authorization: not required`.
    re.compile(
        rb"authorization[\\\"']{0,8}\]? ?[:=] {0,4}[\\\"']{0,8}"
        rb"(?:(?:basic|bearer|token|api-?key) |(?:[a-z-]{2,19} )?(?=[a-z_.:+/-]{0,32}\d|[a-z]{20}))"
        rb"([\w.~+/=:-]{6,}+)"
    ),
    re.compile(
        rb"cookie[\\\"']{0,8} ?: {0,4}[\\\"']{0,8}"
        rb"((?=[\w.-]{1,128}+=)(?:=\\{0,7}\"[\w.+/=%:|-]++\\{0,7}\"|[^\r\n\0\"'`\\])++)"
    ),
]
_USER_OPTION = re.compile(
    rb"-u(?<![\w]-u)(?:ser[ =]| {0,4})\\{0,7}[\"']?[\w.@+-]{0,128}+:(?![$<{]|\[masked|//)([^\s\0\"'`\\]{1,512}+)"
)
_MAX_COMMAND_LENGTH = 2000  # the distance from `curl` to its `-u` option
# The operator can include the `value` field of a pair such as `"name": "API_KEY", "value": "..."`, in JSON or YAML.
_OPERATOR = (
    rb"(?P<operator>[\\\"']{0,8}+(?:,?(?:\s|\\n){0,40}+[\\\"']{0,8}+value[\\\"']{0,8}+)?"
    rb"\]?[ \t]{0,8}+[:=][ \t]{0,8})"
)
_QUOTE = rb"(?P<quote>\\{0,7}[\"'])?"
_ASSIGNMENTS = [
    re.compile(keyword + _OPERATOR + _QUOTE)
    for keyword in (b"key", b"token", b"secret", b"pass(?:word|wd|phrase)?", b"pwd")
]
# A command-line option whose value is the next argument.
_ASSIGNMENTS.append(re.compile(rb"--[a-z][a-z_-]{2,40}+(?P<operator> {1,4}+)(?![-=:])" + _QUOTE))
_REVERSED_NAME = re.compile(rb"[\w-]*+")
_VALUES_BY_QUOTE = {
    b'"': re.compile(rb'(?:[^"\\\n\0]++|\\[^"n\n\0])*+'),
    b"'": re.compile(rb"(?:[^'\\\n\0]++|\\[^'n\n\0])*+"),
    b"": re.compile(rb"(?:[^\s\0\"'`\\,;&)}]++|&(?=\w)(?![\w.%\[\]-]{1,64}+=|amp;))*+"),
}
# Punctuation ends an environment variable's value only at the end of a word, or as `&&`.
_ENVIRONMENT_VALUE = re.compile(rb"(?:[^\s\0\"'`\\,;&)}]++|(?!&&)[,;&)}]{1,8}+(?=[^\s\0\"'`\\]))*+")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"secrets?$|pass(?:words?|wd|phrase)$|^credentials?$|^authorization$|^cookie$|"
    r"(?:api|access|auth|private|secret)(?:key|token)s?$"
)
_QUALIFIERS = frozenset({
    "access", "account", "api", "auth", "bearer", "client", "encryption", "license", "master", "private", "refresh",
    "secret", "session", "signing", "subscription",
})  # fmt: skip
# With one of these words, "token" or "key" names a limit or a tokenizer setting.
_SETTING_WORDS = frozenset({
    "bos", "budget", "cost", "count", "eos", "length", "limit", "limits", "max", "maximum", "min", "minimum", "num",
    "pad", "per", "price", "stop", "unk", "usage",
})  # fmt: skip
# "key" or "token" at the end of a compound word such as `OPENAIKEY`, but not of `monkey` or `maxtoken`.
_COMPOUND_KEYWORD = re.compile(
    rf"(?!(?:{'|'.join(sorted(_SETTING_WORDS))}|mon|don|tur|hoc|joc|whis|hot|sort|cache|primary|foreign|sub|next)"
    r"(?:key|token)$).{2,}(?:key|token)"
)
# After one of these words, "pass" means password. After others it does not, as in `FAIL_TO_PASS` and `first_pass`.
_ACCOUNT_WORDS = _QUALIFIERS | {
    "admin", "app", "database", "db", "email", "ftp", "gmail", "imap", "keystore", "ldap", "login", "mail", "mongo",
    "mongodb", "mysql", "pg", "postgres", "proxy", "rabbitmq", "redis", "root", "smtp", "sql", "ssh", "user", "vpn",
}  # fmt: skip
_NON_ACCOUNT_WORDS = _SETTING_WORDS | {
    "all", "first", "is", "multi", "must", "n", "old", "one", "second", "should", "single", "test", "tests", "to",
    "total", "two",
}  # fmt: skip
LITERALS = frozenset({"", "true", "false", "none", "null", "undefined"})
_REFERENCE = re.compile(r"\$[{(A-Z_]|[<{=:]|%[(s]|\[masked|\*\*\*|\.\.\.|[A-Za-z_][\w.]*+[(\[]")
_IDENTIFIER = re.compile(r"[A-Za-z_.]++")
_RANDOM_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=-]{16,}+")


@lru_cache(maxsize=4096)
def _split_words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def _has_secret_suffix(name: str) -> bool:
    """Return whether `name` ends like `MAX_API_KEY` or `DB_PASS`, which names a credential whatever precedes it."""
    match _split_words(name):
        case [*_, qualifier, "key" | "token"]:
            return qualifier in _QUALIFIERS
        case [*_, qualifier, "pass" | "pwd"]:
            return qualifier in _ACCOUNT_WORDS or (name.isupper() and qualifier not in _NON_ACCOUNT_WORDS)
        case [*_, word] if word.endswith(("pass", "pwd")):
            return word.removesuffix("pass").removesuffix("pwd") in _ACCOUNT_WORDS
    return False


@lru_cache(maxsize=4096)
def is_secret_control(name: str) -> bool:
    """Return whether `name` says key, token, secret or password, and is not a limit such as `max_tokens`."""
    words = set(_split_words(name))
    if any(map(_SECRET_WORD.search, words)) or _has_secret_suffix(name):
        return True
    has_keyword = words & {"key", "token"} or (words & {"keys", "tokens"} and words & _QUALIFIERS)
    return bool(has_keyword or any(map(_COMPOUND_KEYWORD.fullmatch, words))) and not words & _SETTING_WORDS


@lru_cache(maxsize=4096)
def _is_secret_variable(name: str) -> bool:
    """Stricter than `is_secret_control`, because traces contain source code, which is full of `key` and `token`."""
    words = _split_words(name)
    if not words or not is_secret_control(name):
        return False
    if _has_secret_suffix(name):
        return True
    if name.isupper() and words[-1].endswith(("key", "token")):
        return words not in (("key",), ("token",))
    return bool(_SECRET_WORD.search(words[-1]))


def is_secret_field(name: str, value: str) -> bool:
    """Return whether `value` is a credential, given the name of its variable or JSON field."""
    if _is_secret_variable(name):
        return value.lower() not in LITERALS and not _REFERENCE.match(value)
    return name[-5:].lower() == "token" and is_secret_control(name) and bool(_RANDOM_VALUE.fullmatch(value))


def _is_code_or_prose(name: str, operator: bytes, value: str, next_character: bytes) -> bool:
    """Classify an unquoted `value`, as in `api_key=self.api_key`, `password: str` or `secret: not found`."""
    if name.isupper() and operator == b"=":  # an environment variable
        return False
    if not _IDENTIFIER.fullmatch(value):
        return len(value) < 4
    if "." in value or "_" in value or value.lower() in name.lower():
        return True
    return operator != b"=" and (len(value) < 8 or next_character not in (b"", b"\0", b"\n", b"\r", b"\\"))


def _find_assigned_values(data: bytes, lowercase: bytes, pattern: re.Pattern[bytes]) -> Iterator[Span]:
    position = 0
    while match := pattern.search(lowercase, position):
        position, name_end = match.end(), match.start("operator")
        reversed_name = _REVERSED_NAME.match(data[max(name_end - MAX_NAME_LENGTH, 0) : name_end][::-1])
        assert reversed_name  # the pattern matches the empty string
        name = reversed_name[0][::-1].decode()
        previous_character = data[name_end - len(name) - 1 : name_end - len(name)]
        if previous_character == b"\\":
            name = name[1:]  # the `n` of an escaped newline
        is_query_key = previous_character in (b"?", b"&", b";") and name.lower() == "key"
        if not (is_query_key or is_secret_control(name)):
            continue
        value_pattern = _VALUES_BY_QUOTE[(match["quote"] or b"")[-1:]]
        if (
            not match["quote"]
            and match["operator"] == b"="
            and name.isupper()
            and previous_character not in (b"?", b"&")
        ):
            value_pattern = _ENVIRONMENT_VALUE
        sample = value_pattern.match(data, position, position + VALUE_SAMPLE_LENGTH)
        assert sample
        value = sample[0].decode()
        if not (_RANDOM_VALUE.fullmatch(value) if is_query_key else is_secret_field(name, value)):
            continue
        if match["quote"] or not _is_code_or_prose(
            name, match["operator"], value, data[sample.end() : sample.end() + 1]
        ):
            whole_value = value_pattern.match(data, position)
            assert whole_value
            yield whole_value.span()
            position = whole_value.end()


def find_credentials(text: str) -> list[Span]:
    """Return the spans of the credentials in `text`, sorted and without overlaps."""
    data = text.encode("ascii", "replace")  # one byte per character, so the offsets apply to `text`
    lowercase = data.lower()
    spans = [match.span() for pattern in _KEY_FORMATS for match in pattern.finditer(data)]
    spans += [match.span() for match in _JWT.finditer(data) if match[1]]
    spans += [match.span(1) for match in _PRIVATE_KEY.finditer(data)]
    spans += [match.span(1) for pattern in _LOWERCASE_FORMATS for match in pattern.finditer(lowercase)]
    spans += [
        match.span(1)
        for match in _USER_OPTION.finditer(lowercase)
        if lowercase.rfind(b"curl", max(match.start() - _MAX_COMMAND_LENGTH, 0), match.start()) >= 0
    ]
    spans += [span for pattern in _ASSIGNMENTS for span in _find_assigned_values(data, lowercase, pattern)]
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


@lru_cache(maxsize=16_384)
def has_credential(name: str) -> bool:
    return bool(find_credentials(name))


@cache
def _compile_normalized_formats() -> list[re.Pattern[bytes]]:
    patterns = [pattern.pattern.replace(rb"\.", rb"[.-]") for pattern in _KEY_FORMATS]
    return [re.compile(pattern, re.IGNORECASE) for pattern in (*patterns, rb"eyJ[\w-]{24}")]


@lru_cache(maxsize=16_384)
def has_normalized_credential(name: str) -> bool:
    """Return whether `name` has a credential, even one in lowercase with hyphens for periods, as in a model key."""
    data = name.encode("ascii", "replace")
    return (
        has_credential(name)
        or has_credential(name.upper())
        or any(pattern.search(data) for pattern in _compile_normalized_formats())
    )


def find_texts_with_credentials(texts: Sequence[str]) -> set[str]:
    spans = find_credentials("\0".join(texts))
    ends = list(accumulate(len(text) + 1 for text in texts)) if spans else []
    return {texts[bisect_right(ends, start)] for start, _ in spans}
