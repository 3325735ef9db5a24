"""Authenticates a tool's requests to an HTTP or MCP server."""

import re
import time
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from urllib.parse import quote

from django.utils.translation import gettext as _

from chat.core import http_client, strict_json
from chat.core.field_errors import FieldError, FieldPath
from chat.tools import http_transport
from chat.tools.call import Call, ToolError
from chat.tools.config import Auth, EndpointConfig
from chat.tools.redaction import MASK

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These headers control a request's routing and framing.
RESERVED_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "expect"}
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
REQUIRED_FIELDS = {
    "header": ("name",),
    "query": ("name",),
    "path": ("name",),
    "body": ("name",),
    "oauth": ("token_url",),
}
DEFAULT_TOKEN_SECONDS = 300

_token_cache: dict[bytes, tuple[str, float]] = {}


@dataclass(frozen=True, slots=True)
class AuthParameters:
    """The credentials to add to a request, by location."""

    headers: dict[str, str] = field(default_factory=dict, repr=False)
    query: dict[str, str] = field(default_factory=dict, repr=False)
    body: dict[str, str] = field(default_factory=dict, repr=False)
    path: dict[str, str] = field(default_factory=dict, repr=False)

    def fill_url(self, template: str) -> str:
        """Replace the placeholders named in `path`. A key keeps its slashes and colons, as a webhook's has them."""
        for name, key in self.path.items():
            template = template.replace(f"{{{name}}}", quote(key, safe="/:@=[]"))
        return template


def validate_auth(config: EndpointConfig, *, has_body_fields: bool) -> Iterator[FieldError]:
    if not (auth := config.get("auth")):
        return
    if not config.get("secret"):
        yield FieldError(("secret",), _("Authentication needs a secret."))
    for name in REQUIRED_FIELDS.get(auth["type"], ()):
        if not auth.get(name):
            yield FieldError(("auth", name), _("This field is required."))
    if auth["type"] == "header" and auth.get("name"):
        yield from validate_header(("auth", "name"), auth["name"], auth.get("prefix", ""))
    if auth["type"] == "body" and not has_body_fields:
        yield FieldError(("auth", "type"), _("Only a JSON or form body of an HTTP tool can carry a key."))
    if auth["type"] == "path" and auth.get("name") and f"{{{auth['name']}}}" not in config["url"]:
        yield FieldError(("url",), _("The address lacks the placeholder {%(name)s}.") % {"name": auth["name"]})
    if auth["type"] == "oauth" and auth.get("token_url"):
        yield from http_transport.validate_url(("auth", "token_url"), auth["token_url"])


def validate_header(path: FieldPath, name: str, value: str = "") -> Iterator[FieldError]:
    if not HEADER_NAME.fullmatch(name) or name.lower() in RESERVED_HEADERS:
        yield FieldError(path, _("A tool cannot set a header named “%(name)s”.") % {"name": name})
    if CONTROL_CHARACTER.search(value):
        yield FieldError(path, _("A header cannot hold a line break."))


def get_secret_origin(config: EndpointConfig) -> str:
    """An OAuth secret is exchanged for tokens that are sent to the API, so it is bound to both origins."""
    auth = _get_auth(config)
    urls = [auth["token_url"], config["url"]] if auth["type"] == "oauth" else [config["url"]]
    return " ".join(dict.fromkeys(map(http_client.get_origin, urls)))


def uses_oauth(config: EndpointConfig) -> bool:
    return _get_auth(config)["type"] == "oauth"


def get_masked_path_key(config: EndpointConfig) -> dict[str, str]:
    """Return `MASK` by the name of the URL placeholder that the secret fills, if there is one."""
    auth = _get_auth(config)
    return {auth["name"]: MASK} if auth["type"] == "path" else {}


async def build_auth_parameters(call: Call, config: EndpointConfig, *, force_refresh: bool = False) -> AuthParameters:
    """`force_refresh` discards a cached OAuth token."""
    if (secret := call.get_secret(get_secret_origin(config))) is None:
        return AuthParameters()
    auth, secret = _get_auth(config), secret.strip()
    if CONTROL_CHARACTER.search(secret):
        raise ToolError("The tool's secret holds a line break. An admin must enter it again.")
    match auth["type"]:
        case "query":
            return AuthParameters(query={auth["name"]: secret})
        case "path":
            return AuthParameters(path={auth["name"]: secret})
        case "body":
            return AuthParameters(body={auth["name"]: secret})
        case "header":
            return AuthParameters({auth["name"]: auth.get("prefix", "") + secret})
        case "basic":
            return AuthParameters(
                _build_basic_header(call, f"{auth['username']}:{secret}" if auth.get("username") else secret)
            )
        case "oauth":
            secret = await _get_access_token(call, auth, secret, force_refresh)
            call.derived_secrets.append(secret)
    return AuthParameters({"Authorization": f"Bearer {secret}"})


def _get_auth(config: EndpointConfig) -> Auth:
    return config.get("auth") or {"type": "bearer"}


def _build_basic_header(call: Call, credentials: str) -> dict[str, str]:
    user, _colon, password = credentials.partition(":")
    encoded = b64encode(f"{user}:{password}".encode()).decode()
    call.derived_secrets += [encoded, password or user]
    return {"Authorization": f"Basic {encoded}"}


async def _get_access_token(call: Call, auth: Auth, secret: str, force_refresh: bool) -> str:
    if not auth.get("client_id"):
        client_id, colon, secret = secret.partition(":")
        if not colon:
            raise ToolError("The tool has no client ID, so an admin must enter its secret as client_id:client_secret.")
        auth = {**auth, "client_id": client_id}
        call.derived_secrets.append(secret)
    cache_key = sha256(strict_json.dumps([auth, secret]).encode()).digest()
    token, expiry_time = _token_cache.get(cache_key, ("", 0))
    if force_refresh or expiry_time <= time.monotonic():
        token, lifetime_seconds = _parse_token_response(await _request_token(call, auth, secret))
        _token_cache[cache_key] = token, time.monotonic() + 0.9 * lifetime_seconds
    return token


async def _request_token(call: Call, auth: Auth, secret: str) -> http_transport.HttpToolResponse:
    """Try the client credentials in a Basic header, then in the form: few token servers say which they accept."""
    form = {"grant_type": "client_credentials"} | ({"scope": auth["scope"]} if auth.get("scope") else {})
    header_credentials = _build_basic_header(call, f"{quote(auth['client_id'], safe='')}:{quote(secret, safe='')}")
    form_credentials = {"client_id": auth["client_id"], "client_secret": secret}
    for headers, data in ((header_credentials, form), ({}, form | form_credentials)):
        headers |= {"Accept": "application/json"}
        request = http_client.get_client().build_request("POST", auth["token_url"], headers=headers, data=data)
        token_response = await http_transport.fetch_response(http_client.get_client(), request, call.timeout_seconds)
        if token_response.response.status_code not in (400, 401):
            break
    return token_response


def _parse_token_response(token_response: http_transport.HttpToolResponse) -> tuple[str, float]:
    if not token_response.response.is_success:
        raise ToolError(f"The OAuth token server answered {token_response.status_line}.", token_response.text)
    try:
        payload = strict_json.loads(token_response.text)
        return str(payload["access_token"]), float(payload.get("expires_in") or DEFAULT_TOKEN_SECONDS)
    except ValueError, TypeError, KeyError:
        raise ToolError("The OAuth token server's answer holds no access token.") from None
