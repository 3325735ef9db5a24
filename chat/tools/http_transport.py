"""Sends a tool's HTTP request, follows same-origin redirects, limits the response size and records both sides."""

import re
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass

import httpx
from django.utils.translation import gettext as _

from chat.core import http_client
from chat.core.field_errors import FieldError, FieldPath
from chat.core.limits import limits
from chat.core.unicode import decode_text
from chat.llm.parts import Json
from chat.tools import capacity
from chat.tools.call import Call, ToolError, ToolInterruptedError

MAX_REDIRECTS = 5
MAX_CONNECT_SECONDS = 10
HOST_PATTERN = re.compile(r"[\w.:-]+")
UNRECORDED_HEADERS = {"set-cookie", "connection", "accept-encoding"}


@dataclass(frozen=True, slots=True)
class HttpToolResponse:
    response: httpx.Response
    text: str  # empty if the body is binary
    is_binary: bool
    is_truncated: bool
    is_redirect_target: bool  # the request's own response was a redirect that may have followed its processing

    @property
    def status_line(self) -> str:
        return _format_status(self.response)

    @property
    def media_type(self) -> str:
        return self.response.headers.get("Content-Type", "").partition(";")[0].strip().lower()


def validate_url(path: FieldPath, url: str) -> Iterator[FieldError]:
    """Yield the errors in an HTTP URL that an admin entered."""
    if not url.lower().startswith(("http://", "https://")):
        yield FieldError(path, _("The address must start with http:// or https://."))
    elif re.match(r"\w+://[^/?#]*[{}]", url):
        yield FieldError(path, _("A placeholder cannot stand in the host or the port."))
    elif message := get_host_error(url):
        yield FieldError(path, message)
    elif httpx.URL(url).userinfo:
        yield FieldError(path, _("Keep the user name and password out of the address. Use a secret."))


def get_host_error(url: str) -> str | None:
    try:
        http_client.get_origin(url)
        host = httpx.URL(url).host
        http_client.check_address(host)
    except ValueError:
        host = ""
    except PermissionError:
        return _("Link-local addresses are refused.")
    return None if HOST_PATTERN.fullmatch(host) else _("This is not a valid address. Check the host and the port.")


async def send_tool_request(call: Call, client: httpx.AsyncClient, request: httpx.Request) -> HttpToolResponse:
    """Send the tool's own `request`, and record it and its response on `call`."""
    body = (await request.aread()).decode(errors="replace")
    call.request = _format_record(f"{request.method} {request.url}", request.headers, body)
    call.sent = True
    tool_response = await fetch_response(client, request, call.timeout_seconds, call=call)
    call.response = _format_record(
        f"HTTP {tool_response.status_line}", tool_response.response.headers, tool_response.text
    )
    return tool_response


async def fetch_response(
    client: httpx.AsyncClient,
    request: httpx.Request,
    timeout_seconds: float,
    max_bytes: int = 0,
    call: Call | None = None,
) -> HttpToolResponse:
    """Send `request` and follow its redirects. `call` is the tool call whose own request it is, if any."""
    request.extensions["timeout"] = get_timeouts(timeout_seconds)
    origin = http_client.get_origin(request.url)
    response, is_redirect_target = None, False
    for _redirect_count in range(MAX_REDIRECTS + 1):
        try:
            await request.aread()
            async with aclosing(await client.send(request, stream=True)) as response:
                if call and not is_redirect_target and (response.is_success or response.status_code == 303):
                    call.confirmation = summarize_response(response)
                    call.response = _format_record(f"HTTP {_format_status(response)}", response.headers, "")
                if response.next_request is None:
                    return await _read_response(response, max_bytes or limits.response_bytes, is_redirect_target, call)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            is_unsent = response is None and isinstance(error, http_client.NOT_SENT_ERRORS)
            raise (ToolError if is_unsent else ToolInterruptedError)(describe_error(error)) from error
        method, request = request.method, response.next_request
        if not _has_origin(request.url, origin):
            raise ToolInterruptedError(f"The server redirected to another origin, which is not followed: {request.url}")
        if response.status_code == 301 and request.method != method:
            # Following it would turn the request into a GET, whose success would pass for the request's own.
            raise ToolInterruptedError(f"The address has moved to {request.url}. An admin must update the tool.")
        is_redirect_target |= response.status_code in (302, 303)
    raise ToolInterruptedError(f"The server redirected more than {MAX_REDIRECTS} times.")


def get_timeouts(timeout_seconds: float) -> dict[str, float]:
    """Connecting times out before the call does, so that an unsent request can be told from an unanswered one."""
    return {"connect": min(MAX_CONNECT_SECONDS, timeout_seconds / 2)}


def describe_error(error: Exception) -> str:
    """Return a message for users. Only the errors that `http_client` raises itself have readable text."""
    match error:
        case httpx.ConnectTimeout():
            return "Could not connect to the server in time."
        case httpx.ConnectError() | httpx.ProxyError() | httpx.DecodingError():
            return f"{error}."
        case httpx.InvalidURL() | httpx.UnsupportedProtocol():
            return "The address is not valid."
        case httpx.RemoteProtocolError():
            return "The server's response is not valid HTTP."
    return "The connection was lost before the response was complete."


def summarize_response(response: httpx.Response) -> Json:
    """Return what a model needs of a response whose body it does not get."""
    location = response.headers.get("Location") or response.headers.get("Operation-Location")
    return {"status": _format_status(response)} | ({"location": location} if location else {})


def _format_status(response: httpx.Response) -> str:
    return f"{response.status_code} {response.reason_phrase}".strip()


def _has_origin(url: httpx.URL, origin: str) -> bool:
    try:
        return http_client.get_origin(url) == origin
    except ValueError:
        return False


async def _read_response(
    response: httpx.Response, max_bytes: int, is_redirect_target: bool, call: Call | None
) -> HttpToolResponse:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > max_bytes:
            break
        if call:
            await call.reserve_memory(len(body))
    is_truncated = len(body) > max_bytes
    del body[max_bytes:]
    user_id = call.context.caller.id if call else 0
    text = await capacity.process_data(user_id, len(body), decode_text, bytes(body), response.charset_encoding)
    return HttpToolResponse(response, text or "", text is None, is_truncated, is_redirect_target)


def _format_record(first_line: str, headers: httpx.Headers, body: str) -> str:
    lines = [
        f"{name.decode(errors='replace')}: {value.decode(errors='replace')}"
        for name, value in headers.raw
        if name.decode(errors="replace").lower() not in UNRECORDED_HEADERS
    ]
    return "\n".join([first_line, *lines, "", body]).rstrip("\n")
