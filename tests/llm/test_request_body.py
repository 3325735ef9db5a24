import base64
import hashlib
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.core.strict_json import to_bytes
from chat.llm import request_body
from chat.llm.encoding import encode_request
from chat.llm.parts import UserTurn
from chat.llm.request import Request
from tests.llm.helpers import build_model
from tests.support.files import build_file


@settings(derandomize=True)
@given(st.binary() | st.text().map(lambda text: text.encode("utf-8-sig")))
def test_chunked_content_equals_content_encoded_at_once(data):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(request_body, "CHUNK_BYTES", 3)
        text = b"".join(request_body.encode_content(build_file("a", "text/plain", data)))
        image = b"".join(request_body.encode_content(build_file("a", "image/png", data)))
    assert b'"%s"' % text == to_bytes(data.decode("utf-8-sig", "replace"))
    assert image == base64.b64encode(data)


async def test_summary_describes_streamed_bytes(protocol):
    files = (build_file("a.pdf", "application/pdf", b"%PDF"), build_file("b.txt", "text/plain", b"\xc4\xe0", "cp1251"))
    body = encode_request(build_model(protocol), Request([UserTurn("Look", files)]))
    data = b"".join([chunk async for chunk in body])
    assert json.loads(data) and "Да".encode() in data
    assert await body.compute_summary() == (len(data), hashlib.sha256(data).hexdigest())


async def test_memory_does_not_grow_with_files(protocol):
    data = b"x" * 2**22
    files = tuple(build_file("a", media_type, data) for media_type in ["application/pdf", "text/plain"] * 3)
    tracemalloc.start()
    try:
        summary = await encode_request(build_model(protocol), Request([UserTurn("Look", files)])).compute_summary()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert summary.size > 6 * len(data) and peak_bytes < len(data)
