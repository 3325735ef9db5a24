"""A tool that reads a public web page at an address that the model chooses."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypedDict

import httpx
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chat.core import http_client
from chat.core.field_errors import FieldError
from chat.llm.parts import Json
from chat.tools import http_transport, results
from chat.tools.call import Call, ToolError
from chat.tools.definition import ValidatedCall
from chat.tools.kinds.base import Kind
from chat.tools.kinds.web.html_to_text import extract_text

HOST_PATTERN = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*")
WORD = re.compile(r"[^\s<>\"`«»“”]+")
ACCEPT = "text/html, text/plain;q=0.9, */*;q=0.5"


class WebConfig(TypedDict, total=False):
    trusted_hosts: list[str]  # read without approval; "*.example.org" covers subdomains


class WebKind(Kind):
    label = gettext_lazy("Web page reader")
    config_type = WebConfig

    def validate_config(self, config: WebConfig) -> Iterator[FieldError]:
        for index, host in enumerate(config.get("trusted_hosts", ())):
            if not HOST_PATTERN.fullmatch(host):
                yield FieldError(("trusted_hosts", index), _("Write a host such as example.org or *.example.org."))

    def validate_parameters(self, config: WebConfig, declared_parameters: Json) -> Iterator[FieldError]:
        if "url" not in declared_parameters:
            yield FieldError((), _("The web page reader needs a parameter named url."))

    def is_read_only(self, config: WebConfig) -> bool:
        return True

    def validate_arguments(self, validated_call: ValidatedCall) -> None:
        _parse_url(validated_call.arguments.get("url"))

    def needs_approval(self, validated_call: ValidatedCall, get_user_messages: Callable[[], Iterable[str]]) -> bool:
        """A URL can leak data, so it needs approval unless its host is trusted or the user typed it."""
        url = _parse_url(validated_call.arguments["url"])
        if any(_matches_host(host.lower(), url.host) for host in validated_call.tool.config.get("trusted_hosts", ())):
            return False
        return not any(_contains_url(url, message) for message in get_user_messages())

    def get_destination(self, validated_call: ValidatedCall) -> str:
        return f"GET {_parse_url(validated_call.arguments['url'])}"

    async def execute_call(self, call: Call) -> str:
        client = http_client.get_public_client()
        request = client.build_request("GET", _parse_url(call.arguments["url"]), headers={"Accept": ACCEPT})
        tool_response = await http_transport.send_tool_request(call, client, request)
        if not tool_response.response.is_success:
            raise ToolError(f"The site answered {tool_response.status_line}.")
        if tool_response.is_binary:
            raise ToolError(f"The address holds {tool_response.media_type or 'binary data'}, not a page of text.")
        if "html" in tool_response.media_type and not results.is_json(tool_response.text):
            text = await call.process_data(
                len(tool_response.text), extract_text, tool_response.text, str(tool_response.response.url)
            )
        else:
            text = await call.process_data(len(tool_response.text), results.unescape_json, tool_response.text)
        if not text.strip():
            raise ToolError("The page has no text. It may need JavaScript.")
        return f"{text}\n[Cut: the rest of the page exceeds the size limit.]" if tool_response.is_truncated else text


def _parse_url(text: object) -> httpx.URL:
    """Return the URL to request: without its fragment, and with https as the default scheme."""
    try:
        if isinstance(text, str):
            url = httpx.URL(text.strip() if "://" in text else f"https://{text.strip()}")
            http_client.get_origin(url)
            if url.scheme in ("http", "https") and not url.userinfo and http_transport.HOST_PATTERN.fullmatch(url.host):
                return url.copy_with(fragment=None, raw_path=url.raw_path)
    except httpx.InvalidURL, ValueError:
        pass
    raise ToolError("url: give an http or https address, without a user name or password.")


def _matches_host(pattern: str, host: str) -> bool:
    return host.endswith(pattern[1:]) if pattern.startswith("*.") else host == pattern


def _contains_url(url: httpx.URL, message: str) -> bool:
    """Only the complete URL matches: a longer one could leak data, and a shorter one may be another site."""
    hosts = (url.host, url.raw_host.decode())
    words = (word for word in WORD.findall(message) if any(host in word.lower() for host in hosts))
    for word in words:
        word = word.rpartition("](")[2].lstrip("(['*")
        unpunctuated = word.rstrip(".,;:!?'*")
        for candidate in (word, unpunctuated, unpunctuated.removesuffix(")"), unpunctuated.rstrip(")]")):
            try:
                if _parse_url(candidate if "://" in candidate else f"{url.scheme}://{candidate}") == url:
                    return True
            except ToolError:
                continue
    return False
