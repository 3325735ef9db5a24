"""Builds configuration through the real services, and reads a page's forms as a browser would send them."""

from html.parser import HTMLParser

from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common import persistence
from tooladmin.providers.services import ProviderSerializer
from tooladmin.tools.services import ToolSerializer

CITY_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "A city."}},
    "required": ["city"],
}


def create_tool(author, url="http://127.0.0.1:9/{city}", **fields):
    defaults = {"name": "weather", "description": "The weather.", "parameters": CITY_SCHEMA, "kind": "http"}
    return persistence.save_instance(
        ToolSerializer, author, defaults | {"config": {"method": "GET", "url": url}} | fields
    )


def create_assistant(author, script, name="Helper", dialect=None, **fields):
    connection = {
        "protocol": "chat_completions",
        "base_url": script.base_url,
        "api_key": "key",
        "dialect": dialect or {},
    }
    provider = persistence.save_instance(ProviderSerializer, author, {"name": f"{name}'s provider", **connection})
    return persistence.save_instance(
        AssistantSerializer, author, {"name": name, "provider": provider.pk, "model": "m"} | fields
    )


def build_openapi_document(base_url, count=2, **extra):
    def build_operation(index):
        parameter = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
        return {"get": {"operationId": f"get_{index}", "summary": f"Thing {index}.", "parameters": [parameter]}}

    paths = {f"/things{index}/{{id}}": build_operation(index) for index in range(count)}
    servers = {"servers": [{"url": base_url}]} if base_url else {}
    return {"openapi": "3.0.3", "info": {"title": "Things", "version": "1"}, "paths": paths} | servers | extra


class FormValuesParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.values, self.open_element, self.in_template = {}, None, False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.in_template |= tag == "template"
        if self.in_template:
            return
        name = attrs.get("name")
        if tag in ("select", "textarea") and name:
            self.open_element = (tag, name)
            self.values[name] = None
        elif (
            tag == "option" and self.open_element and ("selected" in attrs or self.values[self.open_element[1]] is None)
        ):
            self.values[self.open_element[1]] = attrs["value"]
        elif tag == "input" and name and (attrs.get("type") != "checkbox" or "checked" in attrs):
            self.values.setdefault(name, []).append(attrs.get("value", "on" if "checked" in attrs else ""))

    def handle_data(self, data):
        if self.open_element and self.open_element[0] == "textarea":
            self.values[self.open_element[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self.in_template &= tag != "template"
        if tag in ("select", "textarea"):
            self.open_element = None


def build_form_data(response, **changes):
    """In `changes`, a double underscore stands for the hyphen in a field's name."""
    values = {name: value for name, value in FormValuesParser(response.text).values.items() if value is not None}
    return values | {name.replace("__", "-"): value for name, value in changes.items()}


def get_editor_errors(response):
    assert "editor" in response.context, response.text
    return {error.field: error for error in response.context["editor"].errors}
