import json
import time

import pytest

from everdict.core.errors import FieldError
from everdict.core.formatting import sanitize_json, sanitize_line
from everdict.core.masking import Masker

MASKER = Masker(lambda: b"key", 255)
RANDOM = "Zq7Xw2Lm9Pt4" * 8
KEYS = [
    "sk-" + RANDOM[:48],
    "sk-" + "proj-" + RANDOM + "_-" + RANDOM,
    "sk-" + "ant-api03-" + RANDOM,
    "sk-" + "or-v1-" + "0a1b" * 16,
    "AI" + "za" + RANDOM[:35],
    "AQ." + "Ab" + RANDOM[:48],
    "ya29" + "." + RANDOM,
    "AK" + "IA" + RANDOM[:16].upper(),
    "AB" + "SK" + RANDOM,
    "gh" + "p_" + RANDOM[:36],
    "github" + "_pat_" + RANDOM[:22] + "_" + RANDOM[:59],
    "xo" + "xb-1234567890-1234567890-" + RANDOM[:24],
    "hf" + "_" + RANDOM[:34],
    "evd" + "_" + RANDOM[:43],
    "ey" + "J" + RANDOM[:20] + ".eyJ" + RANDOM[:30] + "." + RANDOM[:43],
]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
@pytest.mark.parametrize("template", ["{}", "é «{}» é", "case-{} x", "line\\n{}", "?q%3D{}&a", "\x1b[31m{}\x1b[0m"])
def test_key_format_is_masked(key, template):
    assert Masker().mask_text(template.format(key)) == template.format("[masked]")


@pytest.mark.parametrize(
    ("template", "credential"),
    [
        ("export ACME_API_KEY={}\nls", "abc"),
        ("A=1\\nDB_PASSWORD={}\\nB=2", "swordfish"),
        ("AWS_SECRET_ACCESS_KEY={}", RANDOM[:20] + "/+" + RANDOM[:18]),
        ("aws_secret_access_key = {}", RANDOM[:40]),
        ("HF_TOKEN='{}'", "two words"),
        ('os.environ["ACME_KEY"] = "{}"', "abc"),
        ('{{"apiKey": "{}", "a": 1}}', "abc"),
        ('{{\\"client_secret\\": \\"{}\\"}}', "abc"),
        ("password: {}\n", "correcthorse"),
        ("mysql --password={} db", "hunter2"),
        ("https://example.com/?key=a&api_key={}&b=1", "abc123"),
        ("token={}", RANDOM[:20]),
        ("x-api-key: {}", RANDOM[:20]),
        ("curl -H 'Authorization: Bearer {}'", "abcdefgh"),
        ("Authorization: Basic {}", "dXNlcjpwYXNz"),
        ("bearer {} x", RANDOM[:12]),
        ("postgres://app:{}@db:5432/app", "p@ss:word"),
        ("Authorization: Api-Key {}", RANDOM[:20]),
        ("Authorization: SSWS {}", RANDOM[:20]),
        ("Authorization: {} x", RANDOM[:20]),
        ("export DB_PASSWORD={} && ls", "a1&tail,b;c)d"),
        ("db_password={}", "a1&tail"),
        ("/?API_KEY={}&b=1", "abc123"),
        ("MAX_API_KEY={}", "abc123"),
        ("DB_PASS={}", "abc123"),
        ("MYSQL_PWD={}", "abc123"),
        ("OPENAIKEY={}", "abc123"),
        ('{{"name":"OPENAI_API_KEY","value":"{}"}}', "abc123"),
        ("- name: DB_PASSWORD\n  value: {}\n", "abc123"),
        ("curl -u bob:{} https://example.com", "abc123"),
        ("curl -s --user 'bob:{}'", "abc123"),
        ("https://example.com/?key={}&b=1", RANDOM[:24]),
        ("Cookie: {}\nHost: a", 'theme=dark; sid="abc123"'),
        ("run --api-key {} --verbose", RANDOM[:24]),
        ("run --password '{}'", "two words"),
        ("redis://:{}@cache", "pw"),
        ("-----BEGIN RSA PRIVATE" + " KEY-----{}-----END RSA PRIVATE KEY-----", f"\n{RANDOM}\n{RANDOM}\n"),
        ("-----BEGIN OPENSSH PRIVATE" + " KEY-----{}", f"\n{RANDOM}"),
    ],
)
def test_credential_in_context_is_masked_once(template, credential):
    assert Masker().mask_text(template.format(credential)) == template.format("[masked]")
    masked = MASKER.mask_text(template.format(credential))
    assert MASKER.mask_text(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "task-proj-build-the-landing-page-0001",
        "task-" + RANDOM,
        "sk-learn",
        "docker run -u 1000:1000 app",
        "FAIL_TO_PASS=test_a first_pass=abc123 PWD=/home/a",
        "Authorization: not required; --api-key is required; --api-key API_KEY --max-tokens 4096",
        "sk-learn-pipeline-regression-0001",
        "scikit-learn__scikit-learn-10297",
        "hf_hub_download(repo)",
        "evd_12345678",
        "MAX_TOKENS=4096 MAX_TOKEN=5 eos_token='</s>'",
        "sorted(rows, key=lambda row: row.id)",
        "token = next_token()",
        "Client(api_key=api_key, password=self.password, secret=None)",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "OPENAI_API_KEY=$OPENAI_API_KEY API_KEY=<your key> API_KEY=",
        "def login(password: str): if password == other: pass",
        '{"key": "django__django-12345"}',
        "controls.api_key: expected a string",
        "send an API key as `Authorization: Bearer KEY`; bearer authentication",
        "http://localhost:8000/a@b http://host:80?email=a@b",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert MASKER.mask_text(text) == text


@pytest.mark.parametrize(
    "name",
    [
        "api_key",
        "apiKey",
        "OPENAI_APIKEY",
        "key",
        "hf.token",
        "Secret",
        "db-password",
        "OPENAIKEY",
        "hftoken",
        "MAX_API_KEY",
        "db_pass",
    ],
)
def test_secret_control_is_masked_and_stays_distinct(name):
    first, second = MASKER.mask_control(name, "12345"), MASKER.mask_control(name, "12346")
    assert first.startswith("[masked:")
    assert first != second
    assert MASKER.mask_control(name, first) == first


@pytest.mark.parametrize(
    "name",
    [
        "max_tokens",
        "maxOutputTokens",
        "token_limit",
        "thinking_tokens",
        "max_token",
        "tokenizer",
        "monkey",
        "maxtoken",
        "api_token_limit",
    ],
)
def test_limit_control_is_unchanged(name):
    assert MASKER.mask_control(name, "4096") == "4096"


def test_fingerprint_depends_on_key():
    assert MASKER.mask_text(KEYS[0]) != Masker(lambda: b"other").mask_text(KEYS[0])


@pytest.mark.parametrize("other_count", [0, 100])
def test_masked_names_fit_limit_and_can_be_unmasked(other_count):
    names = ["x" * 240 + f" DB_PASSWORD={digit}" for digit in "12"] + [f"c{index}" for index in range(other_count)]
    masked = MASKER.mask_names(names)
    assert [len(name) for name in masked[:2]] == [255, 255]
    assert MASKER.unmask_names(masked, names) == names


def test_json_strings_names_and_secret_fields_are_masked():
    document = [{"args": {"password": "pw", "key": "Enter", KEYS[0]: [KEYS[1], 1, None, "\ud800"]}}]
    assert Masker().mask_json(document) == [
        {"args": {"password": "[masked]", "key": "Enter", "[masked]": ["[masked]", 1, None, "\ud800"]}}
    ]
    assert document[0]["args"]["password"] == "pw"


@pytest.mark.parametrize(
    "unit",
    [
        "curl -u a:",
        "-u:",
        "--api-key ",
        "cookie:a",
        "authorization:",
        "A_KEY=$&",
        "sk-",
        "eyJ-",
        "a",
        "key=",
        "password=",
        "password=$",
        "://a:",
        "bearer ",
        "PRIVATE KEY-----",
        'token="\\',
    ],
)
def test_repetitive_text_takes_linear_time(unit):
    started_at = time.process_time()
    MASKER.mask_text(unit * (300_000 // len(unit)))
    assert time.process_time() - started_at < 3  # quadratic time would be minutes


def test_error_message_and_data_are_masked():
    error = FieldError("caseId", f"{KEYS[0]!r} is unknown", caseId=KEYS[0])
    assert error.to_dict()["data"]["caseId"] == "[masked]"
    assert (error.message, error.reason) == ("caseId: '[masked]' is unknown", "'[masked]' is unknown")


def test_terminal_output_has_no_bidirectional_or_c1_controls():
    text = "a\u202eb\u2066c\x9bd é"
    assert sanitize_line(text) == "abc d é"
    escaped = sanitize_json(json.dumps(text, ensure_ascii=False))
    assert escaped == '"a\\u202eb\\u2066c\\u009bd é"'
    assert json.loads(escaped) == text


def test_json_name_value_pair_and_cookie_are_masked():
    document = [{"name": "OPENAI_API_KEY", "value": "abc"}, {"name": "HOME", "value": "/a"}, {"Cookie": "a=b"}]
    expected = [{"name": "OPENAI_API_KEY", "value": "[masked]"}, document[1], {"Cookie": "[masked]"}]
    assert Masker().mask_json(document) == expected
