"""Parses the options of a curl command into the request that they describe."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from django.utils.translation import gettext as _

from tooladmin.tools.importers.bodies import build_file_upload_error
from tooladmin.tools.importers.preview import UnsupportedToolError

SHORT_OPTIONS = {
    "X": "request",
    "H": "header",
    "d": "data",
    "F": "form",
    "u": "user",
    "b": "cookie",
    "A": "user-agent",
    "G": "get",
    "I": "head",
    "T": "upload-file",
    "k": "insecure",
    "g": "globoff",
    **dict.fromkeys("ocDewmxErCUyYz", "output"),
    **dict.fromkeys("sSLivfONJ#01246nq", "silent"),
}
IGNORED_VALUE_OPTIONS = """
    output cookie-jar dump-header referer write-out max-time connect-timeout proxy proxy-user noproxy cert key cacert
    capath range retry retry-delay retry-max-time max-redirs limit-rate resolve trace trace-ascii interface
"""
VALUE_OPTIONS = f"""
    request header data data-raw data-binary data-ascii data-urlencode json form form-string user cookie user-agent
    upload-file url url-query oauth2-bearer {IGNORED_VALUE_OPTIONS}
""".split()
SWITCHES = """
    get head insecure silent show-error location location-trusted include verbose fail fail-with-body globoff basic
    compressed remote-name remote-header-name no-buffer progress-bar no-progress-meter http1.0 http1.1 http2 http3
    ipv4 ipv6 tlsv1.2 tlsv1.3 path-as-is ssl-no-revoke netrc no-keepalive retry-all-errors retry-connrefused raw
    create-dirs fail-early tcp-nodelay post301 post302 post303 http2-prior-knowledge
""".split()  # noqa: SIM905


@dataclass
class CurlRequest:
    url: str = ""
    method: str = ""
    headers: dict[str, tuple[str, str]] = field(default_factory=dict)  # name and value, by the name in lower case
    query: list[str] = field(default_factory=list)  # URL-encoded pairs, in addition to the query of `url`
    data: list[str] = field(default_factory=list)
    form: list[tuple[str, str]] = field(default_factory=list)
    user: str | None = None
    reads_file: bool = False  # the body is an @file reference
    switches: set[str] = field(default_factory=set)

    def set_header(self, name: str, value: str) -> None:
        self.headers[name.strip().lower()] = name.strip(), value.strip()


def parse_arguments(words: list[str]) -> CurlRequest:
    request = CurlRequest()
    for option, value in _iterate_options(iter(words)):
        _apply_option(request, option, value)
    if not request.url:
        raise UnsupportedToolError(_("The command has no address."))
    if "globoff" not in request.switches:  # curl reads brackets and braces as ranges unless they are escaped
        request.url = re.sub(r"\\([\[\]{}])", r"\1", request.url)
    if "get" in request.switches:
        request.query, request.data = request.query + request.data, []
    default_method = "HEAD" if "head" in request.switches else "POST" if request.data or request.form else "GET"
    request.method = request.method or default_method
    return request


def _iterate_options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    for raw_word in words:
        word = _restore_hyphens(raw_word)
        if not word.startswith("-"):
            yield "url", word
        elif word.startswith("--"):
            option, separator, value = word[2:].partition("=")
            yield option, value if separator or option not in VALUE_OPTIONS else next(words, "")
        else:
            for index, letter in enumerate(word[1:], 2):
                option = SHORT_OPTIONS.get(letter, letter)
                if option in VALUE_OPTIONS:
                    yield option, word[index:] or next(words, "")
                    break
                yield option, ""


def _restore_hyphens(word: str) -> str:
    """Word processors and blogs turn the hyphens of an option into a dash."""
    if not word.startswith(("\N{EN DASH}", "\N{EM DASH}")):
        return word
    option = word[1:].lstrip("-")
    return f"--{option}" if option in VALUE_OPTIONS or option in SWITCHES else f"-{option}"


def _apply_option(request: CurlRequest, option: str, value: str) -> None:
    match option:
        case "url" if request.url:
            raise UnsupportedToolError(_("The command has more than one address. Check its quotes."))
        case "url":
            request.url = value.strip()
        case "request":
            request.method = value.upper()
        case "header":
            request.set_header(*value.partition(":")[::2])
        case "user-agent" | "cookie":
            request.set_header(option.title(), value)
        case "oauth2-bearer":
            request.set_header("Authorization", f"Bearer {value}")
        case "user":
            request.user = value
        case "data" | "data-raw" | "data-binary" | "data-ascii" | "json":
            request.data.append(value)
            request.reads_file |= value.startswith("@") and option != "data-raw"
            for name in ("Content-Type", "Accept") if option == "json" else ():
                request.headers.setdefault(name.lower(), (name, "application/json"))
        case "data-urlencode" | "url-query":
            name, separator, content = value.partition("=")
            encoded_pair = (
                name + separator + quote(content, errors="replace") if separator else name.partition("@")[0] + "="
            )
            (request.query if option == "url-query" else request.data).append(encoded_pair)
        case "form" | "form-string":
            name, _equals, content = value.partition("=")
            if option == "form" and content.startswith(("@", "<")):
                raise build_file_upload_error()
            request.form.append((name, content.partition(";type=")[0].strip('"') if option == "form" else content))
        case "upload-file":
            raise build_file_upload_error()
        case _ if option in SWITCHES or option in VALUE_OPTIONS:
            request.switches.add(option)
        case _:
            option_text = f"-{option}" if len(option) == 1 else f"--{option[:40]}"
            raise UnsupportedToolError(_("The option %s is not supported.") % option_text)
