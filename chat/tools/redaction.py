"""Redacts secrets in text, also where a server echoes them encoded."""

import html
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote_plus

lazy import regex

from chat.llm.parts import Json

MASK = "[secret]"
MIN_LENGTH = 4
MAX_WORD_LENGTH = 8
MIN_UNIQUE_LENGTH = 16
MIN_BASE64_LENGTH = 8
CREDENTIAL_LABEL = "key|token|secret|pass(?:w(?:or)?d)?|pwd|auth(?:orization)?|bearer|credentials?"
LABEL_SEPARATOR = r"(?: is)?(?:%\w\w|&\w{2,4};|\W){1,16}"
# A word also starts after an escape such as %20, \n or \u0020.
WORD_START = r"(?:\A|[\W_]|%(?:25)?[0-9a-f]{2}|\\[nrt]|\\u[0-9a-f]{4})"
WORD_END = r"(?![^\W_])"


def redact_secrets(text: str, secrets: Iterable[str], labels: Iterable[str] = ()) -> str:
    """Replace `secrets` in `text`. `labels` are the names under which they are sent, such as a header's.

    A secret that can occur by chance is replaced only as a whole word. One that can be an ordinary word or number,
    such as "admin", is replaced only after a label: elsewhere the mask would corrupt the text and reveal the secret.
    """
    label_pattern = "|".join([CREDENTIAL_LABEL, *(re.escape(label) for label in labels if label)])
    for secret in sorted(filter(None, set(secrets)), key=len, reverse=True):
        pattern = "".join(map(_build_character_pattern, secret))
        is_word = secret.isalpha() or secret.isdecimal()
        if len(secret) < (MIN_UNIQUE_LENGTH if is_word else MAX_WORD_LENGTH):
            needs_label = len(secret) < MIN_LENGTH or (is_word and len(secret) <= MAX_WORD_LENGTH)
            prefix = f"(?:{label_pattern}){LABEL_SEPARATOR}" if needs_label else WORD_START
            pattern = f"{pattern}{WORD_END}(?<=(?i:{prefix}){pattern})"
        text = regex.sub(pattern, MASK, text, concurrent=True)  # releases the GIL
        for encoded in _get_base64_forms(secret):
            text = text.replace(encoded, MASK)
    return text


def _get_base64_forms(secret: str) -> Iterator[str]:
    """Yield the characters that `secret` alone determines, at each of the three offsets it can have in longer data."""
    secret_bytes = secret.encode()
    for offset, skipped_length in enumerate((0, 2, 3)):
        encoded = b64encode(bytes(offset) + secret_bytes).decode()[
            skipped_length : (offset + len(secret_bytes)) * 4 // 3
        ]
        if len(encoded) >= MIN_BASE64_LENGTH:
            yield encoded
            yield encoded.replace("+", "-").replace("/", "_")


def _build_character_pattern(character: str) -> str:
    """Match `character` as itself, or as a URL, JSON or HTML escapes it."""
    if character.isascii() and character.isalnum():
        return character
    code_units = character.encode("utf-16-be").hex(" ", 2).split()
    alternatives = [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode()),
        "".join(rf"\\{{1,4}}u{unit}" for unit in code_units),
        f"&#0*{ord(character)};|&#x0*{ord(character):x};",
        re.escape(html.escape(character)),
        r"\+" if character == " " else r"\\{0,3}" + re.escape(character),
    ]
    return f"(?i:{'|'.join(alternatives)})"


NOT_A_CREDENTIAL = r"(?!.*(?:page|next|sync|cursor|continuation|idempotency|sort|partition))"
SECRET_NAME = re.compile(
    NOT_A_CREDENTIAL
    + r"(?:.*(?:token|secret|passw(?:or)?d|signature|credentials?|authorization|authentication|jwt|session.?id)"
    r"|.*(?:api|app|access|auth|client|consumer|private|subscription|license|user|secret).?key"
    r"|(?:.*[-_])?(?:auth|pass|pwd|sig)|x-.*-key|key|app.?id)",
    re.IGNORECASE,
)
SECRET_HEADER_NAME = re.compile(NOT_A_CREDENTIAL + r"(?:cookie|.*[-_]key)", re.IGNORECASE)
# These name ordinary values too, as in ?key=color.
AMBIGUOUS_NAME = re.compile("key|app.?id", re.IGNORECASE)
AUTH_SCHEME = re.compile(r"(?:bearer|basic|token) +(?=\S+\Z)", re.IGNORECASE)
QUERY_PAIR = re.compile(r"(?<=[?&])(?P<name>[^=&#]+)=(?P<value>[^&#{}]+)(?=[&#]|\Z)")
URL_PATH = re.compile(r"\w+://[^/?#]*([^?#]*)")
PATH_SEGMENT = re.compile(rf"(?<=/bot)\d+:[\w-]{{20,}}|(?<=/)(?!bot\d+:)[\w.~=:-]{{16,}}(?![^/])|{re.escape(MASK)}")
# A UUID, or a run of characters that is neither a word nor a number.
RANDOM_TEXT = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}|(?=[^\W_]*\d)(?=[^\W_]*[a-zA-Z])[^\W_]{14}|(?:[A-Z][a-z0-9_-]{0,3}){8}"
)
# The text before a key: a bot's, a webhook's or an MCP server's URL, Bitrix24's user id, or a label.
KEY_PREFIX = re.compile(r"/bot\Z|hook|\bmcp\b|/rest/\d+/\Z|(?:key|token|secret)/\Z", re.IGNORECASE)
VERSION_PREFIX = re.compile(r"/v\d+/\Z")
MIN_UNLABELED_KEY_LENGTH = 20


def find_path_keys(url: str, *, has_other_credential: bool) -> list[re.Match[str]]:
    """Return the credentials in the path of `url`. If `has_other_credential`, only a bot token counts as one."""

    def is_key(segment: re.Match[str]) -> bool:
        prefix = url[: segment.start()]
        if segment[0] == MASK or prefix.endswith("/bot"):
            return True
        follows_version = VERSION_PREFIX.search(prefix) and len(segment[0]) >= MIN_UNLABELED_KEY_LENGTH
        has_key_position = not has_other_credential and (KEY_PREFIX.search(prefix) or follows_version)
        return bool(has_key_position and RANDOM_TEXT.search(segment[0][:200]))

    path = URL_PATH.match(url)
    return list(filter(is_key, PATH_SEGMENT.finditer(url, *path.span(1)))) if path else []


def _find_config_path_keys(config: Json) -> list[re.Match[str]]:
    has_other_credential = bool(config.get("secret")) and (config.get("auth") or {}).get("type") != "path"
    return find_path_keys(config.get("url", ""), has_other_credential=has_other_credential)


def find_fixed_credentials(config: Json) -> list[tuple[str, str]]:
    """Return the name and value of each credential in a tool's `config`. A value has no "Bearer " prefix."""
    fixed_credentials = [
        (server_value["name"], server_value["value"])
        for server_value in config.get("filled", ())
        if _is_fixed_credential(server_value)
    ]
    pairs = filter(_is_query_credential, QUERY_PAIR.finditer(config.get("url", "")))
    url_credentials = [(pair["name"], unquote_plus(pair["value"])) for pair in pairs]
    url_credentials += [("key", key[0]) for key in _find_config_path_keys(config)]
    return [(name, AUTH_SCHEME.sub("", value.strip())) for name, value in fixed_credentials + url_credentials]


def redact_credentials(text: str, config: Json, secrets: Iterable[str] = ()) -> str:
    """Redact the credentials in `config`, and `secrets`, in `text`."""
    fixed_credentials, auth = find_fixed_credentials(config), config.get("auth") or {}
    labels = [
        *(name for name, _ in fixed_credentials),
        *(auth.get(key, "").strip() for key in ("name", "prefix", "username")),
    ]
    return redact_secrets(text, [*secrets, *(value for _, value in fixed_credentials)], labels)


def redact_version(content: Json) -> Json:
    """Return the `content` of a tool's or an assistant's version with `MASK` in place of each credential."""
    redactors: dict[str, Callable[[Any], Any]] = {"config": _redact_config, "extra_body": _redact_members}
    return content | {field: redact(content[field]) for field, redact in redactors.items() if field in content}


def _redact_members(value: Any, name: str = "") -> Any:
    """Short strings are kept: a model's settings have names such as "stop_token"."""
    if isinstance(value, dict):
        return {key: _redact_members(member, key) for key, member in value.items()}
    if isinstance(value, list):
        return [_redact_members(item, name) for item in value]
    return MASK if isinstance(value, str) and len(value) >= MIN_UNIQUE_LENGTH and _is_credential(name, value) else value


def _redact_config(config: Json) -> Json:
    redacted = dict(config)
    if "filled" in config:
        redacted["filled"] = [
            server_value | {"value": MASK} if _is_fixed_credential(server_value) else server_value
            for server_value in config["filled"]
        ]
    if url := config.get("url"):
        for key in _find_config_path_keys(config):
            url = url.replace(key[0], MASK)
        redacted["url"] = QUERY_PAIR.sub(
            lambda pair: f"{pair['name']}={MASK}" if _is_query_credential(pair) else pair[0], url
        )
    return redacted


def _is_fixed_credential(server_value: Json) -> bool:
    if not isinstance(value := server_value.get("value"), str) or not value:
        return False
    is_auth_header = server_value["place"] == "header" and (
        SECRET_HEADER_NAME.fullmatch(server_value["name"]) or AUTH_SCHEME.match(value)
    )
    return bool(is_auth_header) or _is_credential(server_value["name"], value)


def _is_query_credential(pair: re.Match[str]) -> bool:
    return _is_credential(pair["name"], pair["value"])


def _is_credential(name: str, value: str) -> bool:
    if AMBIGUOUS_NAME.fullmatch(name):
        return value == MASK or len(value) >= MIN_UNIQUE_LENGTH
    return bool(SECRET_NAME.fullmatch(name[-100:])) and value not in ("true", "false")
