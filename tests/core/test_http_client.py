import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from chat.core import http_client
from tests.support.subprocesses import find_free_port
from tests.tools.support import abort_connection, run_recording_server


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://API.Example.org/v1?a=1", "https://api.example.org:443"),
        ("HTTP://example.org:80", "http://example.org:80"),
        ("http://user:pass@[::1]:8000/x", "http://[::1]:8000"),
        ("https://пример.рф/", "https://xn--e1afmkfd.xn--p1ai:443"),
        ("postgresql://reader@db/shop", "postgresql://db:5432"),
    ],
)
def test_origin_is_normalized(url, expected):
    assert http_client.get_origin(url) == http_client.get_origin(expected) == expected


@pytest.mark.parametrize("url", ["", "example.org", "http://", "http://a:x", "http://a:0", "http://a:70000", "ftp://a"])
def test_url_without_valid_origin_raises(url):
    with pytest.raises(ValueError):
        http_client.get_origin(url)


@pytest.mark.parametrize("host", ["169.254.1.1", "fe80::1%eth0", "::ffff:169.254.1.1", "64:ff9b::a9fe:101"])
def test_link_local_address_is_rejected_in_any_notation(host):
    with pytest.raises(PermissionError, match="link-local"):
        http_client.check_address(host)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "10.1.2.3", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fd00::1", "::ffff:10.0.0.1"]
)
def test_private_address_is_rejected_only_with_public_only(host):
    http_client.check_address(host)
    with pytest.raises(PermissionError, match="not a public"):
        http_client.check_address(host, public_only=True)


def test_global_addresses_are_public():
    assert http_client.is_public(ip_address("93.184.215.14")) and http_client.is_public(ip_address("2606:2800::1"))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_the_public_client_checks_the_address_that_it_connects_to(host):
    async with run_recording_server() as server:
        url = server.url.replace("127.0.0.1", host)
        with pytest.raises(httpx.ConnectError, match="not a public address"):
            await http_client.get_public_client().get(url)
        assert server.requests == []
        assert (await http_client.get_client().get(url)).is_success


async def test_cookies_are_not_stored():
    async with run_recording_server() as server:
        server.responses = [web.Response(headers={"Set-Cookie": "session=alice"})]
        await http_client.get_client().get(server.url)
        await http_client.get_client().get(server.url)
        assert "Cookie" not in server.last_request.headers


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
async def test_write_on_dropped_connection_is_not_retried_and_raises_read_error(method):
    async with run_recording_server() as server:
        await http_client.get_client().get(server.url)
        server.responses = [abort_connection]
        with pytest.raises(httpx.ReadError):
            await http_client.get_client().request(method, server.url)
        assert [request.method for request in server.requests] == ["GET", method]


async def test_read_on_stale_connection_is_retried():
    async with run_recording_server() as server:
        await http_client.get_client().get(server.url)
        server.responses = [abort_connection]
        assert (await http_client.get_client().get(server.url)).is_success


async def test_connections_are_not_capped():
    async with run_recording_server() as server:
        barrier = asyncio.Barrier(150)

        async def wait_at_barrier(request):
            await barrier.wait()
            return web.Response()

        server.responses = [wait_at_barrier] * 150
        await asyncio.wait_for(asyncio.gather(*(http_client.get_client().get(server.url) for _ in range(150))), 30)
        assert len(server.requests) == 150


def test_run_blocking_closes_its_clients():
    async def send_request():
        with pytest.raises(httpx.ConnectError, match=r"Could not connect to 127.0.0.1:\d+: Connection refused"):
            await http_client.get_client().get(f"http://127.0.0.1:{find_free_port()}")
        return http_client.get_client()

    assert http_client.run_blocking(send_request()).is_closed


@pytest.mark.parametrize(
    ("url", "is_proxied"),
    [
        ("https://api.example.org", True),
        ("http://api.example.org", False),
        ("https://wiki.corp.test", False),
        ("https://notcorp.test", True),
        ("https://10.2.3.4:8443", False),
        ("https://localhost", False),
        ("https://127.0.0.1", False),
    ],
)
def test_proxy_selection_follows_scheme_and_no_proxy(url, is_proxied):
    proxies = {"https": "proxy.test:3128", "no": ".corp.test, 10.0.0.0/8"}
    assert http_client.get_proxy_url(httpx.URL(url), proxies) == ("http://proxy.test:3128" if is_proxied else None)


async def test_requests_go_through_the_proxy(monkeypatch):
    async with run_recording_server() as proxy:
        for scheme in ("http", "https"):
            monkeypatch.setenv(f"{scheme}_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        await http_client.get_client().get("http://api.test/weather")
        assert proxy.last_request.headers["Host"] == "api.test"
        proxy.responses = [web.Response(status=407)]
        with pytest.raises(httpx.ProxyError, match="407"):
            await http_client.get_client().get("https://api.test/")
        assert (proxy.last_request.method, proxy.last_request.target) == ("CONNECT", "api.test:443")
        with pytest.raises(httpx.ConnectError, match="not a public address"):
            await http_client.get_public_client().get("http://192.0.2.1/")
        assert len(proxy.requests) == 2


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=Test")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private_key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private_key_pem)


async def test_private_ca_is_trusted_only_with_ssl_cert_file(tmp_path, monkeypatch):
    write_certificate(certificate := tmp_path / "own.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    async with run_recording_server(tls) as server:
        with pytest.raises(httpx.ConnectError, match="certificate"):
            await http_client.get_client().get(server.url)
        await http_client.close_clients()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await http_client.get_client().get(server.url)).is_success
