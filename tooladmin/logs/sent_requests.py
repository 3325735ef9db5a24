"""Rebuilds a past request to a provider, and a curl command that repeats it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from django.http import Http404, StreamingHttpResponse
from django.utils.http import content_disposition_header

from chat.core.limits import MEGABYTE
from chat.core.strict_json import load_trusted, to_json
from chat.llm import encoding
from chat.llm.parts import File, Part, load_parts
from chat.llm.request_body import RequestBody, encode_content
from chat.models import ModelCall
from chat.runs.request_replay import replay_request
from chat.tools.redaction import MASK, redact_secrets

# Linux limits one command-line argument to 128 KiB.
MAX_INLINE_BODY_BYTES = 100_000
MAX_LOADED_FILE_BYTES = 16 * MEGABYTE
MAX_SHOWN_FILE_BYTES = 1500
SHOWN_BASE64_CHARACTERS = 60
KEY_VARIABLE = "API_KEY"
SECRET_FIELD = re.compile("token|secret|password|authorization|api.?key", re.I)
SECRET_PARAMETER = re.compile(r"([?&][^=&]*(?:key|token|secret|sig|code|pass|auth)[^=&]*=)[^&]*", re.I)


@dataclass(frozen=True, slots=True)
class SentRequest:
    url: str
    headers: dict[str, str]  # with a mask in place of the key
    body: RequestBody
    size: int  # before masking
    exact: bool
    is_masked: bool  # whether the body held a secret
    file_name: str

    @property
    def text(self) -> str | None:
        """The whole body, or None if its files are too large to load."""
        file_bytes = sum(segment.size for segment in self.body.segments if isinstance(segment, File))
        return bytes(self.body).decode() if file_bytes <= MAX_LOADED_FILE_BYTES else None

    @property
    def text_without_files(self) -> str:
        return "".join(map(_abbreviate_segment, self.body.segments))

    @property
    def needs_file(self) -> bool:
        return self.size > MAX_INLINE_BODY_BYTES

    @property
    def curl(self) -> str:
        body = ("--data-binary", f"@{self.file_name}") if self.needs_file else ("--data-raw", self.text or "")
        headers = (f"--header {_quote_header(name, value)}" for name, value in self.headers.items())
        command = shlex.join(("curl", "--no-buffer", "--globoff", "--url", self.url))
        return " \\\n  ".join((command, *headers, shlex.join(body)))


def rebuild_request(attempt: ModelCall) -> SentRequest | None:
    """None if its conversation was erased, or an attached file is missing from storage."""
    try:
        replayed = replay_request(attempt)
    except FileNotFoundError:
        return None
    if replayed is None or attempt.provider is None:
        return None
    # The real key is never read. Retiring a provider erases it, so a retired provider is assumed to have had one.
    has_key = attempt.provider.sealed_api_key or attempt.provider.retired_at
    model = replace(replayed.model, api_key=MASK if has_key else "")
    url = SECRET_PARAMETER.sub(rf"\1{MASK}", encoding.build_url(model))
    secrets = list(_find_secrets([model.extra_body, replayed.request.extra_body]))
    body = RequestBody(
        tuple(
            segment if isinstance(segment, File) else redact_secrets(segment.decode(), secrets).encode()
            for segment in replayed.body.segments
        )
    )
    name = f"request-{attempt.pk}.json"
    return SentRequest(
        url, encoding.build_headers(model), body, replayed.size, replayed.exact, body != replayed.body, name
    )


def download_body(attempt: ModelCall) -> StreamingHttpResponse:
    if not (request := rebuild_request(attempt)):
        raise Http404
    headers = {"Content-Disposition": content_disposition_header(True, request.file_name)}
    return StreamingHttpResponse(request.body.read_chunks(), "application/json", headers=headers)


def _abbreviate_segment(segment: bytes | File) -> str:
    if isinstance(segment, bytes):
        return segment.decode()
    first_chunk = next(encode_content(segment), b"").decode()
    if segment.size <= MAX_SHOWN_FILE_BYTES:
        return first_chunk
    # Cutting escaped text could split an escape, so it is cut after decoding.
    text = load_trusted(f'"{first_chunk}"')[: MAX_SHOWN_FILE_BYTES if segment.is_text else SHOWN_BASE64_CHARACTERS]
    return f"{to_json(text)[1:-1]}…"


def load_output_parts(attempt: ModelCall) -> tuple[Part, ...]:
    """Return the parts of the attempt's reply, or of its partial draft if it has no reply."""
    return load_parts(attempt.reply.parts if hasattr(attempt, "reply") else attempt.draft)


def _find_secrets(value: Any, name: str = "") -> Iterator[str]:
    """Yield the credentials in extra request fields, such as an MCP token, which reviewers must not see."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _find_secrets(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _find_secrets(member, name)
    elif isinstance(value, str) and SECRET_FIELD.search(name):
        yield value


def _quote_header(name: str, value: str) -> str:
    """The shell expands the key's variable and nothing else."""
    start, masked, _ = value.partition(MASK)
    return shlex.quote(f"{name}: {start}") + (f'"${KEY_VARIABLE}"' if masked else "")
