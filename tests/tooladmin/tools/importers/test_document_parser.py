import pytest

from chat.core.limits import limits
from tooladmin.tools.importers import DocumentError, build_preview, document_parser
from tooladmin.tools.importers.document_parser import parse_document

ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(30))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['{"name": "a",\r\n"description": "Café"}', "name: a\r\ndescription: Café\r\n"])
def test_document_is_decoded_from_common_encodings(text, encoding):
    (tool,) = build_preview(text.encode(encoding), base_url="https://a.test").tools
    assert tool.definition.description == "Café"


def test_yaml_scalars_are_parsed_as_json_values():
    parsed = parse_document("200: [NO, on, 2024-01-01, 007, 1e3, -2, True, ~, '1']")
    assert parsed == {"200": ["NO", "on", "2024-01-01", "007", 1000.0, -2, True, None, "1"]}


def test_yaml_aliases_and_merge_keys_are_expanded():
    assert parse_document("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: *a") == {
        "a": {"x": 1, "y": 2},
        "b": {"x": 1, "y": 3},
        "c": {"x": 1, "y": 2},
    }


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (" \n", "empty"),
        ("Hello there", "not a curl command"),
        ('{"a": 1,\n  }', "JSON at line 1, column 8: comments and trailing commas"),
        ('{"a": 1\n  "b": 2}', "JSON at line 2, column 3"),
        ("a: 1\n b: 2", "YAML at line 2, column 3"),
        ("// mine\n{}", "line 1, column 1: comments"),
        ("a:\n\tb: 1", "line 2.*tabs"),
        ("a: &a [*a]", "alias"),
        pytest.param(ALIAS_BOMB, "aliases expand", id="alias bomb"),
        pytest.param("a: " + "[" * 100_000, "nest", id="deep YAML"),
        pytest.param("[" * 100_000, "nested", id="deep JSON"),
        ("a: 1\nb: é".encode("cp1252"), "Line 2 is not UTF-8"),
        ("a: \x01", "not text"),
        ("openapi: 4.0.0", "4.0.0"),
        ("openapi: 3.1.0", "no operations"),
    ],
)
def test_invalid_document_error_includes_cause(document, cause):
    with pytest.raises(DocumentError, match=cause):
        build_preview(document)


def test_document_over_size_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "import_bytes", 2**20)
    with pytest.raises(DocumentError, match="larger than 1 MB"):
        build_preview("я" * 600_000)


@pytest.mark.parametrize("text", ["[[], [], [], []]", "- 1\n" * 9])
def test_document_over_value_count_limit_is_rejected(text, monkeypatch):
    monkeypatch.setattr(document_parser, "MAX_COLLECTIONS", 4)
    monkeypatch.setattr(document_parser, "MAX_YAML_EVENTS", 8)
    with pytest.raises(DocumentError, match="too many values"):
        document_parser.parse_document(text)
