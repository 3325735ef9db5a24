import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooladmin.tools.importers import DocumentError, build_preview, shell

FROM_CHROME = r"""curl 'https://a.test/api/notes?draft=true' \
  -H 'accept: application/json, text/plain, */*' \
  -H 'authorization: Bearer s3cret' \
  -H 'content-type: application/json' \
  -b 'sid=c00kie' \
  -H 'sec-ch-ua: "Chromium";v="140"' \
  -H 'user-agent: Mozilla/5.0' \
  -H 'x-version: 2' \
  --data-raw $'{"text":"it\'s \u00e9 \\"50%\\"","size":1.5}' \
  --compressed"""
FROM_CHROME_FOR_CMD = r"""curl ^"https://a.test/api/notes?draft=true^" ^
  -H ^"authorization: Bearer s3cret^" ^
  -H ^"content-type: application/json^" ^
  -H ^"x-version: 2^" ^
  --data-raw ^"^{^\^"text^\^":^\^"it's é ^\^\^\^"50^%^\^\^\^"^\^",^\^"size^\^":1.5^}^"
"""
FROM_DOCS = """```bash
# Create a note
$ curl -sSXPOST "https://a.test/api/notes?draft=true" \\\x20
    --oauth2-bearer s3cret --header "x-version: 2" \\
    -d '{
      "text": "it'\\''s é \\"50%\\"",
      "size": 1.5
    }' | jq .
```"""


def import_tool(command, **options):
    preview = build_preview(command, **options)
    assert preview.skipped == []
    (tool,) = preview.tools
    return tool


@pytest.mark.parametrize("command", [FROM_CHROME, FROM_CHROME_FOR_CMD, FROM_DOCS])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_shell_syntax_produces_same_tool(command, newline):
    tool = import_tool(command.replace("\n", newline))
    assert (tool.definition.name, tool.secret.value) == ("post_notes", "s3cret")
    assert tool.definition.parameters["properties"] == {
        "draft": {"type": "boolean", "description": "For example: true"},
        "text": {"type": "string", "description": 'For example: "it\'s é \\"50%\\""'},
        "size": {"type": "number", "description": "For example: 1.5"},
    }
    assert tool.definition.config["filled"] == [{"place": "header", "name": "x-version", "value": "2"}]


async def test_tool_sends_same_request_as_command(server, send_call):
    request = await send_call(import_tool(FROM_CHROME, base_url=server.url), {"draft": False, "text": "Hi", "size": 2})
    assert (request.method, request.target) == ("POST", "/api/notes?draft=false")
    assert json.loads(request.body) == {"text": "Hi", "size": 2}
    assert (request.headers["Authorization"], request.headers["X-Version"]) == ("Bearer s3cret", "2")


@pytest.mark.parametrize(
    ("options", "target", "header"),
    [
        ("URL -u me:s3cret", "/", ("Authorization", "Basic bWU6czNjcmV0")),
        ("URL -u s3cret:", "/", ("Authorization", "Basic czNjcmV0Og==")),
        ("URL -H 'Authorization: Basic bWU6czNjcmV0'", "/", ("Authorization", "Basic bWU6czNjcmV0")),
        ("http://me:s3cret@a.test/", "/", ("Authorization", "Basic bWU6czNjcmV0")),
        ("URL -H 'Authorization: Token s3cret'", "/", ("Authorization", "Token s3cret")),
        ("URL -H 'X-RapidAPI-Key: s3cret' -b sid=s3cret", "/", ("X-RapidAPI-Key", "s3cret")),
        ("URL?appid=s3cret", "/?appid=s3cret", ("Authorization", None)),
        ("-G URL -d api_key=s3cret", "/?api_key=s3cret", ("Authorization", None)),
    ],
)
async def test_credentials_become_a_secret(server, send_call, options, target, header):
    tool = import_tool("curl " + options.replace("URL", "http://a.test/"), base_url=server.url)
    assert "s3cret" not in repr(tool)
    request = await send_call(tool)
    assert (request.target, request.headers.get(header[0])) == (target, header[1])


@pytest.mark.parametrize("value", ["$API_KEY", "${KEY}", "<token>", "YOUR_API_KEY", "{{key}}", "sk-...", "%KEY%"])
def test_credential_placeholder_is_not_stored_as_secret(value):
    assert import_tool(f'curl https://a.test -H "Authorization: Bearer {value}"').secret.value == ""


@pytest.mark.parametrize(
    ("options", "expected_body"),
    [
        ("""--json '{"api_key": "s3cret", "q": "a"}'""", b'{"q": "b", "api_key": "s3cret"}'),
        ("-d token=123456 -d q=a", b"q=b&token=123456"),
        ("-F token=s3cret -F q=a", b'name="token"\r\n\r\ns3cret'),
    ],
)
async def test_credential_in_the_body_becomes_the_secret(server, send_call, options, expected_body):
    tool = import_tool(f"curl {server.url} {options}")
    assert list(tool.definition.parameters["properties"]) == ["q"] and tool.secret.value not in repr(tool)
    assert expected_body in (await send_call(tool, {"q": "b"})).body


def test_key_field_of_key_value_pair_remains_argument():
    assert import_tool("curl a.test -d key=colour -d value=red").secret is None


async def test_application_id_beside_a_key_is_sent_too(server, send_call):
    assert (
        await send_call(import_tool(f"curl '{server.url}/?app_id=12&app_key=s3cret'"))
    ).target == "/?app_id=12&app_key=s3cret"


@pytest.mark.parametrize(
    "pasted_text",
    [
        "me@box:~/src$ COMMAND",
        "(venv) me@box ~ % sudo COMMAND",
        "PS C:\\Users\\me> COMMAND",
        "# COMMAND",
        "# curl example\nKEY=1 COMMAND",
        "`COMMAND`",
        "Here's how:\n```sh title=x\nCOMMAND\n```\nThat's all.",
        "~~~\nCOMMAND\n~~~",
        "$ curl http://a.test/a \\\n> -d q=1",
        "curl http://a.test/a \N{EN DASH}d q=1",
        "curl http://a.test/a \N{EM DASH}data q=1",
        "curl -d @- http://a.test/a <<'EOF'\nq=1\nEOF",
    ],
)
def test_text_around_pasted_command_is_ignored(pasted_text):
    command = "curl http://a.test/a -d q=1"
    assert import_tool(pasted_text.replace("COMMAND", command)) == import_tool(command)


def test_document_that_quotes_curl_is_still_a_document():
    document = "info:\n  description: |\n    curl http://a.test/\nopenapi: 3.1.0\npaths: {/a: {get: {}}}"
    assert build_preview(document, base_url="http://a.test").format == "openapi"


def test_base_url_path_is_not_duplicated():
    assert (
        import_tool("curl a.test/v1/a", base_url="http://b.test/v1/").definition.config["url"] == "http://b.test/v1/a"
    )


def test_other_body_credentials_are_not_stored():
    tool = import_tool("""curl https://a.test -d '{"password": "s3cret", "auth": {"id": "s3cret"}, "max_tokens": 5}'""")
    assert "s3cret" not in repr(tool) and "password" in tool.notes[0]
    assert "5" in tool.definition.parameters["properties"]["max_tokens"]["description"]


@pytest.mark.parametrize("placeholder", ["{id}", "{{id}}", ":id", "<id>", "${id}", "%7Bid%7D"])
async def test_path_placeholder_becomes_argument(server, send_call, placeholder):
    tool = import_tool(f"curl '{server.url}/rooms/{placeholder}?q={{q}}'")
    assert tool.definition.name == "get_rooms_id"
    assert (await send_call(tool, {"id": "a/b", "q": "c"})).target == "/rooms/a%2Fb?q=c"


def test_types_are_inferred_from_query_values():
    tool = import_tool("curl https://a.test?lat=52.5&n=3&zip=01234&tag=a&tag=b&page_token=")
    types = {name: field["type"] for name, field in tool.definition.parameters["properties"].items()}
    numeric_text_types = ["string", "number"]
    assert types == {
        "lat": numeric_text_types,
        "n": numeric_text_types,
        "zip": numeric_text_types,
        "tag": "array",
        "page_token": "string",
    }
    assert tool.definition.parameters["required"] == ["lat", "n", "zip", "tag"]


@pytest.mark.parametrize(
    ("options", "arguments", "expected_body"),
    [
        ("-d a=1 --data-urlencode 'b=x&y'", {"a": 2, "b": "p&q"}, b"a=2&b=p%26q"),
        ("--json '[1]'", {"body": [2]}, b"[2]"),
        ("--json @thing.json", {"body": {"a": 1}}, b'{"a": 1}'),
        ("-H 'Content-Type: text/plain' -d hello", {"body": "bye"}, b"bye"),
        ("-F a=x", {"a": "y"}, b'name="a"\r\n\r\ny\r\n'),
    ],
)
async def test_body_is_sent_in_format_of_command(server, send_call, options, arguments, expected_body):
    assert expected_body in (await send_call(import_tool(f"curl {server.url} {options}"), arguments)).body


def test_each_command_is_imported_or_skipped():
    preview = build_preview("curl 'https://a.test/a' ;\ncurl https://a.test/b &&\ncurl https://a.test/c -F f=@a.png")
    assert [tool.definition.name for tool in preview.tools] == ["get_a", "get_b"]
    assert "uploads a file" in preview.skipped[0].reason


def test_variable_host_requires_base_url():
    assert build_preview("curl $BASE_URL/rooms").needs_base_url
    assert (
        import_tool("curl {{host}}/rooms", base_url="https://a.test").definition.config["url"] == "https://a.test/rooms"
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-s", "no address"),
        ("a.test --aws-sigv4 x", "--aws-sigv4"),
        ("a.test -d '{a}'", "column 2"),
        ("ftp://a", "http"),
    ],
)
def test_invalid_command_is_skipped_with_reason(options, reason):
    assert reason in build_preview(f"curl {options}").skipped[0].reason


def test_unclosed_quote_error_includes_line_and_column():
    with pytest.raises(DocumentError, match="line 2, column 6"):
        build_preview("curl a.test \\\n  -d '{")


@given(st.lists(st.text(" \n'\"\\$`;&|#a-é", min_size=1), max_size=5))
def test_quoted_arguments_round_trip(words):
    assert shell.split_curl_commands(shlex.join(["curl", *words])) == [words]


@given(
    st.lists(st.sampled_from(["-d", "-H", "-F", "-u", "-G", "a.test", "a=1", "{", "[", "@", ":", "/", "?", "\ud800"]))
)
def test_any_command_gives_a_tool_or_a_reason(words):
    preview = build_preview("curl " + " ".join(words))
    assert len(preview.tools) + len(preview.skipped) == 1


async def test_escaped_brackets_in_the_url_are_unescaped(server, send_call):
    tool = import_tool(rf"curl '{server.url}/issues?filter\[status\]=open'")
    assert (await send_call(tool, {"filter_status": "new"})).target == "/issues?filter%5Bstatus%5D=new"


async def test_example_does_not_narrow_or_alter_a_value(server, send_call):
    tool = import_tool(f"""curl '{server.url}/?zip=10001&v=1.10&limit=5' --json '{{"price": 10}}'""")
    assert "1.10" in tool.definition.parameters["properties"]["v"]["description"]
    request = await send_call(tool, {"zip": "02134", "v": "1.10", "limit": 7, "price": 9.99})
    assert (request.target, request.body) == ("/?zip=02134&v=1.10&limit=7", b'{"price": 9.99}')


@pytest.mark.parametrize("pair", ["key=color", "key=PROJ-12", "token=ETH", "auth=true"])
def test_non_secret_value_with_credential_name_is_argument(pair):
    tool = import_tool(f"curl 'https://api.test/?{pair}'")
    assert tool.secret is None and list(tool.definition.parameters["properties"]) == [pair.partition("=")[0]]


@pytest.mark.parametrize(
    ("header", "variables"), [("query Room($id: ID!)", {"variables": {"id": "7"}}), ("query Room", {}), ("", {})]
)
async def test_graphql_operation_is_kept_whole(server, send_call, header, variables):
    example = {"query": header + " {\n  room { " + "name floor " * 200 + "} }"} | variables
    tool = import_tool(f"curl {server.url}/graphql --json '{json.dumps(example)}'")
    assert json.loads((await send_call(tool, variables)).body) == example


@pytest.mark.parametrize("option", ["-H 'X-Shop: %s'", "-G -d k=%s", "-d account=%s"])
@pytest.mark.parametrize("value", ["eyJhbGc.eyJzdWI.c2ln", "sk-" + "a1" * 12])
def test_credential_is_recognized_by_its_format(option, value):
    tool = import_tool(f"curl https://api.test/ {option % value}")
    assert tool.secret.value == value and value not in repr(tool.definition)


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://a.test/bot{}/sendMessage", "110201543:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw"),
        ("https://hooks.a.test/services/T024BE7LD/B01ABCD2EFG/{}", "hQzRtLwXbNcVmKpJsDfGyUaE"),
        ("https://a.test/api/webhooks/123456789012345678/{}", "3d89bb7572e0fb30d8128367b3b1b44f-ecd_1726de"),
        ("https://a.test/rest/1/{}/crm.lead.add", "k3j4h5g6f7d8s9a0"),
        ("https://a.test/v6/{}/latest/USD", "9f8e7d6c5b4a39281706f5e4"),
    ],
)
def test_key_in_path_becomes_the_secret(url, key):
    tool = import_tool(f"curl {url.format(key)}")
    assert (tool.definition.config["url"], tool.secret.value) == (url.format("{path_key}"), key)
    assert key[-12:].lower() not in repr(tool.definition).lower()


@pytest.mark.parametrize("path", ["/bot<token>/getMe", "/v6/$API_KEY/latest"])
def test_key_placeholder_in_path_is_a_secret_and_not_an_argument(path):
    tool = import_tool(f"curl 'https://a.test{path}'")
    assert tool.secret.value == "" and tool.definition.parameters["properties"] == {}


@pytest.mark.parametrize(
    "path", ["/commits/9f8e7d6c5b4a39281706f5e4", "/v1/getAllOpenCustomerOrders", "/webhooks/order-created-2024-v2"]
)
def test_identifier_in_path_is_not_a_secret(path):
    assert import_tool(f"curl https://a.test{path}").secret is None
