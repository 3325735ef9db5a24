"""A tool that sends one HTTP request."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import jmespath
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from jmespath.exceptions import JMESPathError

from chat.core import http_client, strict_json
from chat.core.exact_json import format_exact_json, parse_exact_json
from chat.core.field_errors import FieldError
from chat.core.limits import limits
from chat.llm.parts import Json
from chat.tools import authentication, http_transport, results
from chat.tools.call import Call, ToolError, ToolInterruptedError
from chat.tools.definition import Caller, Definition, ValidatedCall
from chat.tools.kinds.base import Kind
from chat.tools.kinds.http import request as http_request
from chat.tools.kinds.http.config import HttpConfig
from chat.tools.kinds.http.request import PLACEHOLDER
from chat.tools.redaction import MASK, find_fixed_credentials
from chat.tools.schema import traversal
lazy from chat.tools.kinds.http.selection import evaluate_expression

PLACEHOLDER_CALLER = Caller(cast(int, "CALLER_ID"), "CALLER_NAME", "CALLER_EMAIL")


class HttpKind(Kind):
    label = gettext_lazy("HTTP request")
    config_type = HttpConfig
    forwards_undeclared = True

    def normalize_config(self, config: Json) -> Json:
        normalizers: dict[str, Callable[[str], str]] = {"method": str.upper, "url": str.strip}
        return config | {
            key: normalize(config[key]) for key, normalize in normalizers.items() if isinstance(config.get(key), str)
        }

    def validate_config(self, config: HttpConfig) -> Iterator[FieldError]:
        yield from http_transport.validate_url(("url",), config["url"])
        if set("{}") & set(PLACEHOLDER.sub("", config["url"])):
            yield FieldError(("url",), _("A brace is not closed. Write a placeholder as {name}."))
        yield from authentication.validate_auth(config, has_body_fields=config.get("body") != "text")
        yield from authentication.validate_header(("content_type",), "Content-Type", config.get("content_type", ""))
        yield from _validate_server_values(config)
        yield from _validate_body(config)
        if config.get("select"):
            try:
                jmespath.compile(config["select"])
            except (ValueError, RecursionError) as error:
                yield FieldError(("select",), _("Not a valid JMESPath expression: %(reason)s") % {"reason": error})

    def validate_parameters(self, config: HttpConfig, declared_parameters: Json) -> Iterator[FieldError]:
        placeholders = PLACEHOLDER.findall(config["url"])
        supplied_names = {
            server_value["name"] for server_value in config.get("filled", ()) if server_value["place"] == "path"
        } | authentication.get_masked_path_key(config).keys()
        for name in config.get("arguments", {}) | declared_parameters:
            placement, path = http_request.get_placement(config, name), ("arguments", name)
            if name not in declared_parameters:
                yield FieldError(path, _("There is no such parameter."))
            elif placement["place"] == "header":
                yield from authentication.validate_header(path, placement["name"])
            elif placement["place"] == "path":
                supplied_names.add(placement["name"])
        for name in dict.fromkeys(placeholders):
            if name not in supplied_names:
                yield FieldError(
                    ("url",), _("No declared parameter fills the placeholder {%(name)s}.") % {"name": name}
                )
        for name in sorted(supplied_names.difference(placeholders)):
            yield FieldError(("url",), _("The address lacks the placeholder {%(name)s}.") % {"name": name})

    def is_read_only(self, config: HttpConfig) -> bool:
        return config["method"] in ("GET", "HEAD", "OPTIONS", "QUERY")

    def get_secret_origin(self, config: HttpConfig) -> str:
        return authentication.get_secret_origin(config)

    def drop_overridden_arguments(self, tool: Definition, arguments: Json) -> Json:
        return http_request.drop_overridden_arguments(cast(HttpConfig, tool.config), arguments)

    def validate_arguments(self, validated_call: ValidatedCall) -> None:
        self.get_destination(validated_call)

    def get_destination(self, validated_call: ValidatedCall) -> str:
        tool = validated_call.tool
        masked_auth = authentication.AuthParameters(
            path=authentication.get_masked_path_key(cast(HttpConfig, tool.config))
        )
        request = http_request.build_request(tool, validated_call.arguments, PLACEHOLDER_CALLER, masked_auth)
        return f"{request.method} {request.url}"

    async def execute_call(self, call: Call) -> str:
        config = cast(HttpConfig, call.tool.config)
        for name, value in find_fixed_credentials(call.tool.config):
            if value == MASK:
                raise ToolError(f"The value of {name!r} was left out of an export or import. An admin must enter it.")
        tool_response = await _send_request(call, await authentication.build_auth_parameters(call, config))
        if (
            tool_response.response.status_code == 401
            and not tool_response.is_redirect_target
            and authentication.uses_oauth(config)
        ):
            call.sent = False
            tool_response = await _send_request(
                call, await authentication.build_auth_parameters(call, config, force_refresh=True)
            )
        return await call.process_data(len(tool_response.text), build_result, call.tool, tool_response)


def _validate_server_values(config: HttpConfig) -> Iterator[FieldError]:
    for index, server_value in enumerate(config.get("filled", ())):
        path = ("filled", index)
        if ("value" in server_value) == ("caller" in server_value):
            yield FieldError(path, _("Give either a value or a detail of the caller."))
        if not server_value["name"]:
            yield FieldError((*path, "name"), _("This field is required."))
        elif server_value["place"] == "header":
            yield from authentication.validate_header(path, server_value["name"], str(server_value.get("value", "")))


def _validate_body(config: HttpConfig) -> Iterator[FieldError]:
    for name, placement in config.get("arguments", {}).items():
        yield from authentication.validate_header(
            ("arguments", name), "Content-Type", placement.get("content_type", "")
        )
    locations = [placement["place"] for placement in config.get("arguments", {}).values()]
    if locations.count("whole_body") > 1:
        yield FieldError(("arguments",), _("Only one argument can be the whole body."))
    has_body_fields = "body" in locations or any(
        server_value["place"] == "body" for server_value in config.get("filled", ())
    )
    if config.get("body") == "text" and (has_body_fields or "whole_body" not in locations):
        yield FieldError(("body",), _("A text body needs one argument that is the whole body, and no body fields."))


async def _send_request(call: Call, auth_parameters: authentication.AuthParameters) -> http_transport.HttpToolResponse:
    client = http_client.get_client()
    request = http_request.build_request(call.tool, call.arguments, call.context.caller, auth_parameters)
    for name in ("Accept", "Accept-Encoding", "User-Agent"):
        request.headers.setdefault(name, client.headers[name])
    if not call.tool.read_only:
        request.headers["Idempotency-Key"] = call.context.key
    return await http_transport.send_tool_request(call, client, request)


# Any other 5xx can follow the write: the API may crash after its commit, or a gateway may lose its response.
UNPROCESSED_STATUS_CODES = {501, 505, 511}
ERROR_CONTAINERS = {"error", "errors", "detail"}
ERROR_MESSAGES = {"message", "msg", "error_description", "error_code", "non_field_errors"}


def build_result(tool: Definition, tool_response: http_transport.HttpToolResponse) -> str:
    """Raise `ToolError` for an error status, and for a body to which the tool's `select` cannot be applied."""
    if not tool_response.response.is_success:
        status_code = tool_response.response.status_code
        is_rejected = status_code // 100 == 4 or status_code in UNPROCESSED_STATUS_CODES
        error_type = ToolError if is_rejected and not tool_response.is_redirect_target else ToolInterruptedError
        raise error_type(f"The API answered {tool_response.status_line}.", _get_error_details(tool, tool_response))
    summary = http_transport.summarize_response(tool_response.response)
    if tool_response.is_binary:
        note = f"The body is binary ({tool_response.media_type or 'unknown type'}). {results.BINARY_OMITTED_MESSAGE}"
        return strict_json.dumps(summary | {"note": note})
    if not tool_response.text.strip():
        return strict_json.dumps(summary)
    if expression := tool.config.get("select"):
        return _apply_select(expression, tool_response)
    return results.unescape_json(tool_response.text)


def _apply_select(expression: str, tool_response: http_transport.HttpToolResponse) -> str:
    """Never fall back to the whole body: `expression` may be there to hide fields."""
    if tool_response.is_truncated:
        reason = f"it is larger than {limits.response_bytes:,} bytes"
    else:
        try:
            return format_exact_json(evaluate_expression(expression, parse_exact_json(tool_response.text)))
        except JMESPathError, TypeError, ArithmeticError:
            reason = "the tool's JMESPath expression does not fit it"
        except ValueError:
            reason = "it is not JSON"
    raise ToolError(f"The response ({tool_response.status_line}) cannot be shown: {reason}.")


def _get_error_details(tool: Definition, tool_response: http_transport.HttpToolResponse) -> str:
    """With `select`, keep only the error's messages: the rest of the body can be the record that `select` trims."""
    if not tool.config.get("select"):
        return results.unescape_json(tool_response.text)
    try:
        body = parse_exact_json(tool_response.text)
    except ValueError:
        return ""
    messages = (
        _extract_messages(body, set(traversal.get_declared_parameters(tool.parameters)))
        if isinstance(body, dict)
        else None
    )
    return format_exact_json(messages) if messages else ""


def _extract_messages(error: Json, parameter_names: set[str], *, is_nested: bool = False) -> Json:
    """Also keep validation errors, which many APIs send as lists of strings under the parameters' names."""

    def extract_nested(value: Any) -> Any:
        if isinstance(value, list):
            return [extract_nested(item) for item in value]
        return _extract_messages(value, parameter_names, is_nested=True) if isinstance(value, dict) else value

    scalar_names = ERROR_MESSAGES | ({"code", "type", "field", "title"} if is_nested else set())
    messages = {}
    for name, value in error.items():
        is_string_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if name.lower() in ERROR_CONTAINERS:
            messages[name] = extract_nested(value)
        elif (name.lower() in scalar_names and isinstance(value, str | int)) or (
            is_string_list and name in parameter_names | ERROR_MESSAGES
        ):
            messages[name] = value
    return messages
