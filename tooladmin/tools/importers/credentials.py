"""Finds the credentials in a curl command, so that none ends up in a tool's definition."""

import re
from base64 import b64decode
from collections.abc import Iterator

from django.utils.translation import gettext as _

from chat.core import strict_json
from chat.llm.parts import Json
from chat.tools.kinds.http.request import PLACEHOLDER
from chat.tools.redaction import SECRET_NAME, find_path_keys
from tooladmin.tools.importers.curl_options import CurlRequest
from tooladmin.tools.importers.preview import Credential

APP_ID = re.compile("app.?id")
LOW_PRIORITY_NAME = re.compile(f"cookie|[cx]srf|{APP_ID.pattern}")
MIN_KEY_LENGTH = 16
PATH_KEY_NAME = re.compile(r".*(?:api|access|bot|webhook).?(?:key|token|secret)", re.IGNORECASE)
# Non-secret values under a name that suggests a credential: a switch, key=color, key=PROJ-12 and token=ETH.
NON_SECRET_PAIR = re.compile(
    rf"[^=]*=(?:true|false)|(?i:key)=(?=.{{1,{MIN_KEY_LENGTH - 1}}}$)(?:\D+|\d+|.*[-_./: ].*)|(?i:token)=[A-Z]{{2,5}}"
)
# Formats that identify a credential under any name: a JSON Web Token, or a key with its issuer's prefix.
CREDENTIAL_VALUE = re.compile(
    r"(?:Bearer )?(?:eyJ[\w-]++\.eyJ[\w-]++\.[\w-]+"
    r"|(?:[sr]k[-_]|gh[opsu]_|github_pat_|glpat-|xox[abps]-|AIza)(?=\D*\d)[\w-]{20,})"
)
# Placeholders used in documentation: $KEY, %KEY%, <key>, {{key}}, YOUR_API_KEY, sk-..., xxxx.
PLACEHOLDER_VALUE = re.compile(
    r"\$[A-Z_]+\w*|\$[a-z_]+|\$[({].*|%\w+%|<.*>|\{.*\}|\[.*\]|(?i:your[-_ ].*|x{4,})|.*(?:\.\.\.|…|\*\*\*)"
)
PLACEHOLDER_NAME = re.compile(r"(?:[A-Z]+_)*(?:KEY|TOKEN|SECRET|PASSWORD)(?:_HERE)?")


def is_secret(name: str, value: object = "") -> bool:
    """Without a `value`, or with a placeholder for one, the name decides."""
    if isinstance(value, str) and CREDENTIAL_VALUE.fullmatch(value):
        return True
    if len(name) >= 100 or not SECRET_NAME.fullmatch(name):
        return False
    text = _strip_placeholder(value) if isinstance(value, str) else strict_json.dumps(value)
    return not NON_SECRET_PAIR.fullmatch(f"{name}={text}")


def extract_credential(
    request: CurlRequest, query: list[tuple[str, str]], fields: Json, notes: list[str]
) -> Credential | None:
    """Remove every credential from the headers and `query`. Return the most likely one: a tool has one secret.

    If that credential is in the body's `fields`, it is removed there. Other body fields remain as arguments.
    """
    candidates = sorted(
        [*_find_request_credentials(request, query), *_find_body_credentials(fields)],
        key=lambda candidate: bool(LOW_PRIORITY_NAME.search(candidate.label)),
    )
    if not candidates:
        return None
    credential, *other_credentials = candidates
    if credential.auth["type"] == "body":
        del fields[credential.auth["name"]]
        notes.append(_("The field “%s” became the tool's secret.") % credential.auth["name"])
    # Beside a key, an application id is not secret.
    app_id_labels = {candidate.label for candidate in other_credentials if APP_ID.search(candidate.label)}

    def is_retained(name: str, value: str = "") -> bool:
        return name in app_id_labels or not (name == "cookie" or is_secret(name, value))

    request.headers = {key: header for key, header in request.headers.items() if is_retained(key, header[1])}
    query[:] = [(name, value) for name, value in query if is_retained(name.lower(), value)]
    dropped_credentials = [
        candidate
        for candidate in other_credentials
        if candidate.auth["type"] != "body" and candidate.label not in app_id_labels
    ]
    if names := [candidate.auth.get("name", candidate.label) for candidate in dropped_credentials]:
        notes.append(_("A tool has one secret, so these were left out: %s.") % ", ".join(names))
    return credential


def extract_path_credential(url: str) -> tuple[str, Credential | None]:
    """Return `url` with a placeholder instead of the keys in its path, and the credential that fills it."""
    if keys := find_path_keys(url, has_other_credential=False):
        start, end = keys[0].start(), keys[-1].end()
        if not PLACEHOLDER.search(value := url[start:end]):
            credential = Credential("path_key", {"type": "path", "name": "path_key"}, _strip_placeholder(value))
            return f"{url[:start]}{{path_key}}{url[end:]}", credential
    for name in PLACEHOLDER.findall(url):
        if PATH_KEY_NAME.fullmatch(name) or f"/bot{{{name}}}" in url:
            return url, Credential("path_key", {"type": "path", "name": name})
    return url, None


def remove_path_keys(host: str, path: str) -> str:
    """Return `path` without its keys, for a tool's name and description, which models and users read."""
    for key in find_path_keys(f"https://{host}{path}", has_other_credential=False):
        path = path.replace(key[0], "")
    return re.sub("//+", "/", path)


def _find_body_credentials(fields: Json) -> Iterator[Credential]:
    for name, value in fields.items():
        is_pair_key = (
            name.lower() == "key" and 0 < len(_strip_placeholder(str(value))) < MIN_KEY_LENGTH
        )  # as in {key, value}
        if isinstance(value, str) and value and is_secret(name, value) and not is_pair_key:
            yield Credential(f"{name.lower()}_field", {"type": "body", "name": name}, _strip_placeholder(value))


def _find_request_credentials(request: CurlRequest, query: list[tuple[str, str]]) -> Iterator[Credential]:
    if request.user is not None:
        yield _parse_basic_credential(request.user)
    if "authorization" in request.headers:
        yield _parse_authorization(request.headers["authorization"][1])
    for key, (name, value) in request.headers.items():
        if key != "authorization" and (is_secret(key, value) or key == "cookie"):
            yield Credential(key, {"type": "header", "name": name}, _strip_placeholder(value))
    for name, value in query:
        if is_secret(name, value):
            yield Credential(name.lower(), {"type": "query", "name": name}, _strip_placeholder(value))


def _parse_authorization(header: str) -> Credential:
    scheme, _space, value = header.partition(" ")
    if scheme.lower() == "bearer":
        return Credential("token", {"type": "bearer"}, _strip_placeholder(value))
    if scheme.lower() == "basic":
        try:
            return _parse_basic_credential(b64decode(value, validate=True).decode())
        except ValueError:
            return Credential("password", {"type": "basic"})
    if value and scheme.replace("-", "").isalpha():
        return Credential(
            "token", {"type": "header", "name": "Authorization", "prefix": f"{scheme} "}, _strip_placeholder(value)
        )
    return Credential("token", {"type": "header", "name": "Authorization"}, _strip_placeholder(header))


def _parse_basic_credential(pair: str) -> Credential:
    """The user's name stays in the secret, since many APIs put the key there."""
    is_complete = ":" in pair and all(_strip_placeholder(part) == part for part in pair.split(":", 1))
    return Credential("password", {"type": "basic"}, pair if is_complete else "")


def _strip_placeholder(value: str) -> str:
    return "" if PLACEHOLDER_VALUE.fullmatch(value := value.strip()) or PLACEHOLDER_NAME.fullmatch(value) else value
