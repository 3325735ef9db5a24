"""Configurable limits. The environment variable TOOLCHAT_MAX_<NAME> overrides each field."""

import os
from dataclasses import dataclass, fields

MEGABYTE = 2**20


@dataclass
class Limits:
    message_characters: int = 200_000
    attachment_bytes: int = 20 * MEGABYTE
    attachments_per_message: int = 10
    request_bytes: int = 2 * MEGABYTE  # of a body that is neither an upload nor an import
    history_attachment_bytes: int = 22 * MEGABYTE  # after base64, within Anthropic's 32 MB for a request
    history_text_bytes: int = 16 * MEGABYTE  # as stored, which is about twice what is sent
    user_storage_bytes: int = 2048 * MEGABYTE
    archive_bytes: int = 2048 * MEGABYTE
    archive_messages: int = 50_000
    archive_text_bytes: int = 64 * MEGABYTE
    import_bytes: int = 20 * MEGABYTE
    tools_per_import: int = 10_000
    schema_bytes: int = 256 * 1024
    schema_depth: int = 32
    json_depth: int = 150
    tools_per_assistant: int = 128
    calls_per_step: int = 64
    tool_seconds: float = 30
    response_bytes: int = 5 * MEGABYTE
    result_characters: int = 50_000
    provider_silence_seconds: float = 300
    reply_characters: int = 4_000_000
    stream_bytes: int = 128 * MEGABYTE  # each delta comes in a few hundred bytes of envelope
    provider_attempts: int = 4
    running_answers: int = 5
    sockets: int = 50
    run_crashes: int = 2
    approval_seconds: float = 24 * 3600

    @classmethod
    def from_environment(cls) -> Limits:
        limits = cls()
        for field in fields(cls):
            variable = f"TOOLCHAT_MAX_{field.name.upper()}"
            if text := os.environ.get(variable):
                try:
                    setattr(limits, field.name, int(text) if field.type is int else float(text))
                except ValueError:
                    raise SystemExit(f"{variable} must be a number, not {text!r}.") from None
        return limits


limits = Limits.from_environment()
