import pytest
from aiohttp import web

from chat.core import http_client
from chat.tools import pipeline
from chat.tools.definition import Status
from chat.tools.kinds.web.html_to_text import extract_text
from tests.tools.support import (
    build_object_schema,
    build_redirect,
    build_tool,
    call_tool,
    get_definition_errors,
    validate_call,
)

PAGE = """<!doctype html><title>Tram 28</title><style>p { color: red }</style><nav><a href="/">Home</a></nav>
<h1>Route</h1><p>From   Martim
Moniz &amp; <b>back</b>.<script>track("<p>")</script> See <a href="fares">fares</a>.
<ul><li>Graça<li>Estrela</ul><table><tr><td>06:00<td>23:00</table><pre>a
  b</pre>"""


def create_web_tool(*trusted_hosts):
    return build_tool("web", build_object_schema("url"), config={"trusted_hosts": list(trusted_hosts)})


@pytest.fixture
def public_loopback(monkeypatch):
    monkeypatch.setattr(http_client, "is_public", lambda address: address.is_loopback)


def test_html_is_converted_to_text():
    assert extract_text(PAGE, "https://tram.test/28/") == (
        "Tram 28\n\n# Route\n\nFrom Martim Moniz & back. See [fares](https://tram.test/28/fares).\n\n"
        "- Graça\n- Estrela\n\n| 06:00 | 23:00\n\na\n  b"
    )


def test_malformed_html_is_parsed_and_parsing_stops_at_the_size_limit():
    assert extract_text("<![oops]><a href='http://['>AT&T", "https://tram.test/") == "AT&T"
    assert 50_000 < len(extract_text("<p>word</p>" * 400_000, "https://tram.test/")) < 200_000


async def test_public_page_is_read(http_server, public_loopback):
    http_server.responses = [build_redirect("/28"), web.Response(text=PAGE, content_type="text/html")]
    assert "# Route" in (await call_tool(create_web_tool(), {"url": http_server.url})).result


async def test_cross_origin_redirect_is_reported_and_not_followed(http_server, other_server, public_loopback):
    http_server.responses = [build_redirect(other_server.url + "/new")]
    assert (
        other_server.url + "/new" in (await call_tool(create_web_tool(), {"url": http_server.url})).result
        and other_server.requests == []
    )


async def test_private_address_is_not_read_even_if_trusted(http_server):
    outcome = await call_tool(create_web_tool("127.0.0.1"), {"url": http_server.url})
    assert outcome.status == Status.FAILED and "not a public address" in outcome.result and http_server.requests == []


@pytest.mark.parametrize("url", ["file:///a", "https://me@tram.test", "https://", "a b", "https://xn--a", 5])
def test_invalid_url_is_rejected(url):
    assert validate_call(create_web_tool(), {"url": url}).status == Status.SCHEMA_MISMATCH


@pytest.mark.parametrize(
    ("url", "user_message", "expected"),
    [
        ("https://tram.test/28", "Read https://tram.test/28, please", False),
        ("https://tram.test/28", "What is on Tram.test/28#stops?", False),
        ("https://tram.test/", "(see [this](https://tram.test))", False),
        ("https://tram.test/Gra%C3%A7a_(stop)", "https://tram.test/Graça_(stop).", False),
        ("https://docs.city.test/a?b", "", False),
        ("https://tram.test/28?salary=1", "Read https://tram.test/28", True),
        ("https://tram.test/2", "Read https://tram.test/28", True),
        ("https://ram.test/28", "Read tram.test/28", True),
        ("https://tram.test/", "Write to bob@tram.test", True),
        ("https://evilcity.test/", "", True),
    ],
)
def test_approval_is_needed_unless_the_user_typed_the_address_or_its_host_is_trusted(url, user_message, expected):
    assert (
        pipeline.needs_approval(
            validate_call(create_web_tool("*.city.test"), {"url": url}), lambda: ["Hi", user_message]
        )
        is expected
    )


def test_missing_url_parameter_and_invalid_trusted_host_are_rejected():
    assert "named url" in get_definition_errors("web", config={})["config"]
    assert (
        "trusted_hosts[0]"
        in get_definition_errors("web", build_object_schema("url"), config={"trusted_hosts": ["https://a.test"]})[
            "config"
        ]
    )
