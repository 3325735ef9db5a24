import html
import json
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.tools.redaction import MASK, redact_secrets

SECRETS = st.text(st.sampled_from("aZ9-_/+=&%\"'<\\ я😀"), min_size=8, max_size=30).map("k{}k".format)
ENCODINGS = [
    str,
    quote,
    quote_plus,
    html.escape,
    lambda text: quote(quote(text, safe=""), safe=""),
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text, ensure_ascii=False)[1:-1])[1:-1],
]


@given(SECRETS, st.sampled_from(ENCODINGS))
def test_escaped_secret_is_redacted(secret, encode):
    assert redact_secrets(f"Key {encode(secret)} is revoked", [secret]) == f"Key {MASK} is revoked"


@given(SECRETS, st.text("user:", max_size=2), st.sampled_from([b64encode, urlsafe_b64encode]))
def test_secret_is_redacted_inside_base64(secret, prefix, encode):
    redacted = redact_secrets(encode(f"{prefix}{secret}".encode()).decode(), [secret])
    assert len(redacted.replace(MASK, "").rstrip("=")) <= 4


def test_text_without_a_secret_is_unchanged():
    assert redact_secrets("a banana", ["a", "", "apple"]) == "a banana"


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        ("admin", 'ask the administrator or an admin: {"role": "admin"}', None),
        ("1234", '{"id": 91234, "total": 1234}', None),
        ("password", "Reset your password.", None),
        ("hunter2", "xhunter2 hunter25", None),
        ("admin", 'Bearer admin, {"api_key": "admin"}, ?pw=admin', 'Bearer *, {"api_key": "*"}, ?pw=*'),
        ("admin", "The password is admin. token%3Dadmin", "The password is *. token%3D*"),
        ("abc", "Authorization: Bearer abc", "Authorization: Bearer *"),
        ("hunter2", r'{"echo": "hunter2\nhunter2%20hunter2"}', r'{"echo": "*\n*%20*"}'),
        ("sk-12345678", "prefixsk-12345678suffix", "prefix*suffix"),
    ],
)
def test_secret_is_redacted_without_corrupting_ordinary_text(secret, text, expected):
    assert redact_secrets(text, [secret], labels=["pw"]) == (expected or text).replace("*", MASK)
