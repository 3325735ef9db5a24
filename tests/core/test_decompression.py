import gzip
import random
import zlib

import httpx
import pytest
from aiohttp import web

from chat.core import http_client
from chat.core.http_client import CHUNK_BYTES, decompress_response
from chat.core.limits import limits
from tests.tools.support import run_recording_server

BODY = random.Random(1).randbytes(1000) + bytes(3 * CHUNK_BYTES - 1000)


def build_response(data, encoding, chunk_size=2**14):
    async def generate_chunks():
        for start in range(0, len(data), chunk_size):
            yield data[start : start + chunk_size]

    return decompress_response(httpx.Response(200, headers={"Content-Encoding": encoding}, content=generate_chunks()))


@pytest.mark.parametrize("chunk_size", [1, 7, 2**14])
@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]) + b"\0\n"),
        ("deflate", zlib.compress),
        ("Deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("deflate, gzip", lambda data: gzip.compress(zlib.compress(data))),
    ],
)
async def test_body_is_decompressed_at_any_chunk_size(encoding, compress, chunk_size):
    assert await build_response(compress(BODY), encoding, chunk_size).aread() == BODY


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"", "gzip, gzip, gzip", "not supported"),
        (b"", "br", "br is not supported"),
        (b"\x1fnot gzip", "gzip", "corrupt"),
        (gzip.compress(b"text", mtime=0)[:-9], "gzip", "incomplete"),
    ],
)
async def test_undecodable_body_is_an_error(data, encoding, message):
    with pytest.raises(httpx.HTTPError, match=message):
        await build_response(data, encoding).aread()


async def test_shared_client_expands_a_bomb_in_bounded_chunks_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "stream_bytes", 10 * CHUNK_BYTES)
    bomb = gzip.compress(gzip.compress(bytes(10**7)))
    chunk_sizes = []
    async with run_recording_server() as server:
        server.responses = [web.Response(body=bomb, headers={"Content-Encoding": "gzip, gzip"})]
        async with http_client.get_client().stream("GET", server.url) as response:
            with pytest.raises(httpx.DecodingError, match="exceeds"):
                async for chunk in response.aiter_bytes():
                    chunk_sizes.append(len(chunk))
    assert chunk_sizes == [CHUNK_BYTES] * 10
