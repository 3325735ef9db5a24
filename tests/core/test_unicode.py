import gzip

import pytest

from chat.core.unicode import decode_text

RUSSIAN_CSV = "город;остаток\r\nОмск;7\r\nНижний Новгород;3\r\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[(RUSSIAN_CSV, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1251", "koi8-r")],
        ("name;city;price\nFrançois;Besançon;5 €\nMuñoz;São Paulo;7 €\n", "cp1252"),
        ('<?xml version="1.0" encoding="windows-1251"?><a>Да</a>', "cp1251"),
        pytest.param("x" * 300_000 + "é", "utf-8", id="late-non-ascii"),
        ("", "utf-8"),
    ],
)
def test_text_is_decoded_in_its_detected_charset(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "data", [b"%PDF-1.4 text", b"\x89PNG\r\n\x1a\n\0\0", gzip.compress(b"text"), bytes(range(256))]
)
def test_binary_data_is_not_decoded(data):
    assert decode_text(data) is None


@pytest.mark.parametrize(
    ("data", "charset", "expected"),
    [
        ("Да".encode("cp866"), "IBM866", "Да"),
        ("£5".encode("cp1252"), "windows-1252", "£5"),
        ("“é”".encode("cp1252"), "ISO-8859-1", "“é”"),
        ("снег".encode("utf-16-le"), "UTF-16LE", "снег"),
        ("снег".encode("utf-16"), "utf-8", "снег"),
        ("снег".encode(), "ISO-8859-1", "снег"),
        ("снег".encode() + b"\xff!", "utf-8", "снег\ufffd!"),
        ("снег".encode(), "utf8mb4", "снег"),
        (b"text", "zlib", "text"),
        (b"%PDF-1.4 text", "ISO-8859-1", None),
    ],
)
def test_declared_charset_applies_unless_the_data_contradicts_it(data, charset, expected):
    assert decode_text(data, charset) == expected
