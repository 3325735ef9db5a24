"""Every outbound HTTP client, and the rules on where one may connect.

A `ConnectError`, `ConnectTimeout` or `ProxyError` from a write means that nothing was sent.
"""

import asyncio
import logging
import os
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from functools import cache, partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, cast
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx
lazy import aiohttp
lazy from httpx_aiohttp import AiohttpTransport

from chat.core.limits import limits

type Address = IPv4Address | IPv6Address

NOT_SENT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.UnsupportedProtocol)
DEFAULT_PORTS = {"http": 80, "https": 443, "postgresql": 5432}
NAT64 = ip_network("64:ff9b::/96")

_clients: dict[asyncio.AbstractEventLoop, dict[bool, httpx.AsyncClient]] = {}

# These log every URL, and a URL can hold an API key.
for _library in ("httpx", "httpx2"):
    logging.getLogger(_library).setLevel(logging.WARNING)


def get_client() -> httpx.AsyncClient:
    """Return the running loop's client for admin-configured hosts, which may be private but not link-local."""
    return _get_shared_client(public_only=False)


def get_public_client() -> httpx.AsyncClient:
    """Return the running loop's client for URLs from a model, which must resolve to public addresses."""
    return _get_shared_client(public_only=True)


async def close_clients() -> None:
    for client in _clients.pop(asyncio.get_running_loop(), {}).values():
        await client.aclose()


def run_blocking[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on a new event loop, for a synchronous view or command."""

    async def run_and_close() -> T:
        try:
            return await coroutine
        finally:
            await close_clients()

    return asyncio.run(run_and_close())


def get_origin(url: str | httpx.URL) -> str:
    """Return `scheme://host:port` of `url`, with an explicit port. Raise `ValueError` if it has no origin."""
    try:
        parsed_url = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ValueError(str(error)) from error
    host = parsed_url.raw_host.decode().lower()
    port = DEFAULT_PORTS.get(parsed_url.scheme) if parsed_url.port is None else parsed_url.port
    if not host or not port or not 0 < port < 2**16:
        raise ValueError("The address needs a scheme, a host and a valid port.")
    return f"{parsed_url.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def parse_ip_literal(host: str) -> Address | None:
    """Parse `host` as an IP address, and unwrap IPv4 embedded in IPv6. Return None for a hostname."""
    try:
        address = ip_address(host)
    except ValueError:
        return None
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: Address) -> bool:
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or is_site_local)


def check_address(host: str, *, public_only: bool = False) -> None:
    """Raise `PermissionError` if `host` is a forbidden IP address. For a hostname, use `resolve_host`."""
    if (address := parse_ip_literal(host)) is None:
        return
    if address.is_link_local:
        raise PermissionError("link-local addresses are refused")
    if public_only and not is_public(address):
        raise PermissionError("it is not a public address")


async def resolve_host(host: str, *, public_only: bool = False) -> list[str]:
    """Resolve `host` and check its addresses, for libraries that open their own sockets. Raise `OSError`."""
    address_infos = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = [str(address_info[4][0]) for address_info in address_infos]
    for address in addresses:
        check_address(address, public_only=public_only)
    return addresses


def get_proxy_url(url: httpx.URL, proxies: dict[str, str]) -> str | None:
    """Apply HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY to `url`. Loopback hosts are never proxied."""
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host == "localhost" or proxy_bypass_environment(url.netloc.decode(), proxies):
        return None
    if address := parse_ip_literal(url.host):
        for entry in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
            with suppress(ValueError):
                if address in ip_network(entry.strip(), strict=False):
                    return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _get_shared_client(public_only: bool) -> httpx.AsyncClient:
    clients = _clients.setdefault(asyncio.get_running_loop(), {})
    if public_only not in clients:
        clients[public_only] = httpx.AsyncClient(
            transport=_ProxyRouter(public_only),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            headers={"User-Agent": "Toolchat", "Accept-Encoding": "gzip, deflate"},
            timeout=httpx.Timeout(60, connect=10),
            trust_env=False,
        )
    return clients[public_only]


class _ProxyRouter(httpx.AsyncBaseTransport):
    """Selects the proxy for each request, which httpx does not do for a custom transport."""

    def __init__(self, public_only: bool) -> None:
        self.public_only = public_only
        self.proxies = getproxies_environment()
        self.transports: dict[str | None, httpx.AsyncBaseTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        proxy = get_proxy_url(request.url, self.proxies)
        if proxy:
            await self._check_target(request.url.raw_host.decode())
        if proxy not in self.transports:
            self.transports[proxy] = _create_transport(proxy, public_only=self.public_only and not proxy)
        return decompress_response(await self.transports[proxy].handle_async_request(request))

    async def _check_target(self, host: str) -> None:
        """Behind a proxy our socket goes to the proxy, so the target is checked beforehand."""
        try:
            check_address(host, public_only=self.public_only)
            if self.public_only:
                await resolve_host(host, public_only=True)
        except OSError as error:
            raise _build_connect_error(host, error) from error

    async def aclose(self) -> None:
        for transport in self.transports.values():
            await transport.aclose()


def _create_transport(proxy: str | None, public_only: bool) -> httpx.AsyncBaseTransport:
    ssl_context = _get_ssl_context(os.environ.get("SSL_CERT_FILE"))
    connector = aiohttp.TCPConnector(
        limit=0, ssl=ssl_context, socket_factory=partial(_create_checked_socket, public_only)
    )
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), middlewares=[_send_once])
    return AiohttpTransport(client=session, verify=ssl_context, proxy=httpx.Proxy(proxy) if proxy else None)


@cache
def _get_ssl_context(ca_file: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()


def _create_checked_socket(public_only: bool, address_info: aiohttp.AddrInfoType) -> socket.socket:
    """Check the resolved address as the socket is created, which prevents DNS rebinding."""
    family, socket_type, protocol, _, address = address_info
    check_address(str(address[0]), public_only=public_only)
    return socket.socket(family, socket_type, protocol)


async def _send_once(request: aiohttp.ClientRequest, send: Callable[..., Any]) -> aiohttp.ClientResponse:
    """On a dropped connection aiohttp resends PUT and DELETE, and the transport reports a failure to connect.

    Raising httpx's own errors from here prevents both.
    """
    try:
        return await send(request)
    except aiohttp.ClientConnectorError as error:
        raise _build_connect_error(f"{error.host}:{error.port}", error.os_error) from error
    except aiohttp.ClientHttpProxyError as error:
        raise httpx.ProxyError(f"The proxy answered {error.status} {error.message}") from error
    except aiohttp.ServerTimeoutError:
        raise
    except aiohttp.ClientResponseError as error:
        raise httpx.RemoteProtocolError("The server's answer is not valid HTTP") from error
    except (aiohttp.ClientConnectionError, OSError) as error:
        if request.method in ("GET", "HEAD") and "Idempotency-Key" not in request.headers:
            raise
        raise httpx.ReadError("The connection was lost before an answer came") from error


def _build_connect_error(target: str, error: OSError) -> httpx.ConnectError:
    return httpx.ConnectError(f"Could not connect to {target}: {_describe_connect_error(error)}")


def _describe_connect_error(error: OSError) -> str:
    """The text of an `ssl` error quotes OpenSSL's constants and a source line, and asyncio's a socket address."""
    match error:
        case ssl.SSLCertVerificationError():
            return f"Its certificate is not trusted ({error.verify_message.rstrip('.')})"
        case ssl.SSLError():
            return "The TLS handshake failed"
        case OSError(errno=int(error_number)) if error_number > 0:
            return os.strerror(error_number)
    return error.strerror or str(error)


CHUNK_BYTES = 2**16
MAX_LAYER_COUNT = 2
SUPPORTED_ENCODINGS = {"gzip", "x-gzip", "deflate"}
# Other values, such as "identity" and the mistaken "utf-8", do not denote compression.
UNSUPPORTED_ENCODINGS = {"br", "zstd", "compress"}
GZIP_FIRST_BYTE = 0x1F


def decompress_response(response: httpx.Response) -> httpx.Response:
    """Make the unread `response` yield its decompressed body, and remove the headers that describe the raw one."""
    declared_encodings = [value.lower() for value in response.headers.get_list("Content-Encoding", split_commas=True)]
    if encodings := [
        name for name in declared_encodings if name in SUPPORTED_ENCODINGS or name in UNSUPPORTED_ENCODINGS
    ]:
        del response.headers["Content-Encoding"]
        response.headers.pop("Content-Length", None)
        response.stream = _DecompressedStream(cast(httpx.AsyncByteStream, response.stream), encodings)
    return response


class _DecompressedStream(httpx.AsyncByteStream):
    def __init__(self, source: httpx.AsyncByteStream, encodings: list[str]) -> None:
        self._source = source
        self._encodings = encodings

    def __aiter__(self) -> AsyncIterator[bytes]:
        if len(self._encodings) > MAX_LAYER_COUNT or not SUPPORTED_ENCODINGS.issuperset(self._encodings):
            raise httpx.DecodingError(f"Content-Encoding {', '.join(self._encodings[:5])} is not supported")
        chunks = aiter(self._source)
        for _ in self._encodings:
            chunks = _decompress_layer(chunks)
        return chunks

    async def aclose(self) -> None:
        await self._source.aclose()


async def _decompress_layer(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    decompressor, total_bytes = None, 0
    async for data in chunks:
        has_output_pending = False
        while data or has_output_pending:
            if decompressor and decompressor.eof and data[0] != GZIP_FIRST_BYTE:
                return  # padding after the last member
            if decompressor is None or decompressor.eof:
                decompressor = zlib.decompressobj(_get_window_bits(data[0]))
            try:
                output = decompressor.decompress(data, CHUNK_BYTES)
            except zlib.error as error:
                raise httpx.DecodingError("The compressed body is corrupt") from error
            data = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
            has_output_pending = len(output) == CHUNK_BYTES and not decompressor.eof
            if (total_bytes := total_bytes + len(output)) > limits.stream_bytes:
                raise httpx.DecodingError(f"The decompressed body exceeds {limits.stream_bytes:,} bytes")
            if output:
                yield output
            await asyncio.sleep(0)  # one network chunk can take seconds to expand
    if decompressor and not decompressor.eof:
        raise httpx.ReadError("The compressed body is incomplete")


def _get_window_bits(first_byte: int) -> int:
    """Select the gzip, zlib or raw format: servers send each of the last two as "deflate"."""
    if first_byte == GZIP_FIRST_BYTE:
        return zlib.MAX_WBITS | 16
    return zlib.MAX_WBITS if first_byte & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS
