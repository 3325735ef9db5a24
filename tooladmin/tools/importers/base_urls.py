"""Resolves the server URL of an imported tool from the document and an optional base URL."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from django.utils.translation import gettext as _

from chat.llm.parts import Json
from chat.tools.http_transport import validate_url
from chat.tools.kinds.http.request import PLACEHOLDER
from tooladmin.tools.importers.document_parser import to_dict, to_list, to_string
from tooladmin.tools.importers.preview import BaseUrlError, MissingBaseUrlError


def validate_base_url(base_url: str) -> str:
    if not (base_url := base_url.strip().rstrip("/")):
        return ""
    if not base_url.lower().startswith(("http://", "https://")):
        raise BaseUrlError(_("The base URL must start with http:// or https://."))
    if error := next(validate_url((), base_url), None):
        raise BaseUrlError(error.message)
    if re.search(r"[?#{}\s]", base_url):
        raise BaseUrlError(_("The base URL cannot hold a query, a fragment, a placeholder or a space."))
    return base_url


def remove_duplicate_prefix(base_url: str, paths: Iterable[str]) -> str:
    """Remove the path of `base_url` if all `paths` start with it, so that /v1/rooms does not become /v1/v1/rooms."""
    prefix = _get_url_path(base_url)
    return base_url.removesuffix(prefix) if all(f"{path}/".startswith(f"{prefix}/") for path in paths) else base_url


@dataclass(frozen=True)
class ServerResolver:
    base_url: str
    source_url: str  # where the document came from
    paths: list[str]

    def get_server_url(self, operation: Json, notes: list[str]) -> str:
        """Return the URL that precedes the operation's path. Raise MissingBaseUrlError if there is none."""
        server_urls = [_expand_server_url(to_dict(server)) for server in to_list(operation["servers"])] or [""]
        if self.base_url:
            return self._apply_base_url(to_string(operation.get("basePath", server_urls[0])), notes)
        for url in server_urls:
            try:
                url = urljoin(self.source_url or "https:", url or "/")
                if urlsplit(url).netloc and "{" not in url:
                    return url.rstrip("/")
            except ValueError:
                continue
        raise MissingBaseUrlError

    def _apply_base_url(self, server: str, notes: list[str]) -> str:
        prefix = _get_url_path(server)
        if _get_url_path(self.base_url):
            return self.base_url if prefix else remove_duplicate_prefix(self.base_url, self.paths)
        if "//" not in server and "{" not in server:  # relative, so it needs just a host
            return self.base_url + prefix
        if prefix:
            notes.append(_("The document's server ends in %s. Add that to the base URL if yours does too.") % prefix)
        return self.base_url


def _expand_server_url(server: Json) -> str:
    defaults = {
        name: to_string(to_dict(variable).get("default")) for name, variable in to_dict(server.get("variables")).items()
    }
    return PLACEHOLDER.sub(lambda match: defaults.get(match[1], match[0]), to_string(server.get("url")))


def _get_url_path(url: str) -> str:
    """Return the path of `url`, which may lack a scheme or a host: api.example.org/v1, ./v1 or v1."""
    path = re.sub(r"^(?:[^/]*//[^/]*|[^/]*(?:\.[a-z]+|:\d+)(?=/|$)|\.+(?=/|$))", "", url).strip("/")
    return f"/{path}" if path else ""
