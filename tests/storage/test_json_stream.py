import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.storage import json_stream
from chat.storage.errors import InvalidFileError

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just("\ud800" * 50),
    lambda children: st.lists(children) | st.dictionaries(st.text(), children),
    max_leaves=8,
)


@pytest.fixture(autouse=True, scope="module")
def use_small_chunks():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(json_stream, "CHUNK_CHARACTERS", 3)
        yield


def parse_document(data, max_value_characters=10**6):
    stream = json_stream.JsonStream(io.BytesIO(data), max_value_characters)
    document = {
        key: list(stream.iterate_array()) if stream.peek_character() == "[" else stream.read_value()
        for key in stream.iterate_keys()
    }
    stream.require_end()
    return document


@settings(max_examples=25, derandomize=True)
@given(st.dictionaries(st.text(), values), st.sampled_from([None, 2]), st.sampled_from(["utf-8-sig", "utf-16"]))
def test_result_equals_json_loads(document, indent, encoding):
    assert parse_document(json.dumps(document, indent=indent).encode(encoding)) == document


@pytest.mark.parametrize("suffix", ["tru]}", "1 2]}", '{"a" 1}]}', '"open', "1]} extra", "1"])
def test_syntax_error_has_same_position_as_json_loads(suffix):
    data = ('{"a": [\n' + '"element",\r\n  ' * 50 + suffix).encode()
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(data)
    with pytest.raises(InvalidFileError) as actual:
        parse_document(data)
    assert actual.value.parameters == {"line": expected.value.lineno, "column": expected.value.colno}


def test_size_limit_applies_to_each_value():
    document = {"a": ["x" * 900] * 10}
    assert parse_document(json.dumps(document).encode(), 1000) == document
    with pytest.raises(InvalidFileError, match="value_too_large"):
        parse_document(json.dumps({"a": ["x" * 2000]}).encode(), 1000)
