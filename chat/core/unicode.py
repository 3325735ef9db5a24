"""Decodes bytes to text, and removes the characters that UTF-8 or a database rejects."""

lazy import chardet
lazy from chardet.registry import lookup_encoding

UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


def decode_text(data: bytes, declared_charset: str | None = None) -> str | None:
    """Decode `data` without its BOM, or return None if it is binary."""
    charset = detect_charset(data, declared_charset)
    return data.decode(charset, "replace").removeprefix("\ufeff") if charset else None


def detect_charset(data: bytes, declared_charset: str | None = None) -> str | None:
    """Return the name of the codec for `data`, or None if it is binary.

    `declared_charset` comes from a header, and applies unless `data` is evidently Unicode.
    Detection reads all of `data` (about 10 ms per MB), so process large inputs off the event loop.
    """
    declared = lookup_encoding(declared_charset) if declared_charset else None
    if declared and declared.startswith(("utf-16-", "utf-32-")):  # without a BOM, these resemble binary data
        return declared
    if declared in ("ascii", "iso8859-1"):  # as in browsers
        declared = "cp1252"
    return chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.ALL if declared else chardet.EncodingEra.MODERN_WEB,
        include_encodings=(declared, *UNICODE_ENCODINGS) if declared else None,
        no_match_encoding=declared or "cp1252",
        max_bytes=len(data) + 1,
        prefer_superset=True,
    )["encoding"]


def to_well_formed(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates with U+FFFD."""
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def to_storable(text: str) -> str:
    """Return `text` without lone surrogates and NUL, which PostgreSQL rejects in text columns."""
    return to_well_formed(text).replace("\0", "\ufffd")
