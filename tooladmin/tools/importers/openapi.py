"""OpenAPI 3 and Swagger 2: one tool for each operation."""

import re
from functools import partial

from django.utils.translation import gettext as _

from chat.llm.parts import Json
from chat.tools.authentication import RESERVED_HEADERS
from chat.tools.kinds.http.request import PLACEHOLDER
from tooladmin.tools.importers import bodies, names, security, styles, swagger
from tooladmin.tools.importers.base_urls import ServerResolver
from tooladmin.tools.importers.document_parser import to_dict, to_list, to_string
from tooladmin.tools.importers.preview import (
    DocumentError,
    Preview,
    PreviewBuilder,
    SkippedTool,
    ToolDraft,
    UnsupportedToolError,
)
from tooladmin.tools.importers.schemas import SchemaConverter, resolve_references

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
IGNORED_HEADERS = {"accept", "content-type", "authorization", *RESERVED_HEADERS}
# All operations share this budget of schema nodes, which bounds the work for any reference graph.
MAX_DOCUMENT_NODES = 100_000
SCHEMA_NODE_RANGE = (100, 1500)


def parse_operations(document: Json, base_url: str, source_url: str) -> Preview:
    version = to_string(document.get("openapi") or document.get("swagger"))
    if not re.match(r"[23](\.|$)", version):
        raise DocumentError(_("Only OpenAPI 3 and Swagger 2 can be imported, and this is version “%s”.") % version[:20])
    preview = Preview("openapi", to_string(to_dict(document.get("info")).get("title"))[:200])
    operations = []
    for path, raw_item in to_dict(document.get("paths")).items():
        try:
            path_item = {} if path.startswith("x-") else resolve_references(document, raw_item)
        except UnsupportedToolError as error:
            preview.skipped.append(SkippedTool(path, str(error)))
        else:
            operations += [(method, path, path_item) for method in path_item if method.lower() in METHODS]
            for method in to_dict(path_item.get("additionalOperations")):
                reason = _("The method %s is not supported.") % method[:40]
                preview.skipped.append(SkippedTool(names.build_tool_name(method, path)[:200], reason))
    if not operations and not preview.skipped:
        raise DocumentError(_("The document has no operations under “paths”."))
    builder = PreviewBuilder(preview, len(operations))
    min_nodes, max_nodes = SCHEMA_NODE_RANGE
    schemas = SchemaConverter(document, max(min_nodes, min(max_nodes, MAX_DOCUMENT_NODES // (len(operations) or 1))))
    servers = ServerResolver(base_url, source_url, [path for _method, path, _path_item in operations])
    converter = OperationConverter(document, version.startswith("2"), schemas, servers)
    for method, path, path_item in operations:
        name = to_string(to_dict(path_item[method]).get("operationId")) or names.build_tool_name(method, path)
        builder.add_tool(name, partial(converter.fill_draft, method, path, path_item))
    return preview


class OperationConverter:
    def __init__(self, document: Json, is_swagger: bool, schemas: SchemaConverter, servers: ServerResolver) -> None:
        self.document, self.is_swagger, self.schemas, self.servers = document, is_swagger, schemas, servers

    def fill_draft(self, method: str, path: str, path_item: Json, draft: ToolDraft) -> None:
        operation = self._normalize_operation(to_dict(path_item[method]), path_item)
        paragraphs = dict.fromkeys(to_string(operation.get(key)) for key in ("summary", "description"))
        draft.description = "\n\n".join(filter(None, paragraphs)) or f"{method.upper()} {path}"
        server_url = self.servers.get_server_url(operation, draft.notes)
        draft.config = {"method": method.upper(), "url": f"{server_url}/{path.partition('#')[0].removeprefix('/')}"}
        draft.credential = security.select_credential(self.document, operation, server_url, draft.notes)
        if operation.get("deprecated") is True:
            draft.notes.append(_("The API marks this operation as deprecated."))
        for name in dict.fromkeys(PLACEHOLDER.findall(draft.config["url"])):
            self._add_path_parameter(draft, name, operation["parameters"].get(("path", name), {}))
        for (location, name), parameter in operation["parameters"].items():
            if name and not security.is_credential_parameter(draft.credential, location, name):
                self._add_parameter(draft, location, name, parameter)
        body = resolve_references(self.document, operation.get("requestBody"))
        if to_string(self.document.get("openapi")).startswith("3.0"):
            body = body | {"content": styles.drop_multipart_styles(to_dict(body.get("content")))}
        bodies.add_body_arguments(draft, body, self.schemas)

    def _normalize_operation(self, operation: Json, path_item: Json) -> Json:
        """Return `operation` in OpenAPI 3 form, with inherited fields and parameters keyed by (location, name)."""
        raw_parameters = [*to_list(path_item.get("parameters")), *to_list(operation.get("parameters"))]
        parameters = [resolve_references(self.document, parameter) for parameter in raw_parameters]
        operation = operation | {
            "parameters": {
                (_get_location(parameter), to_string(parameter.get("name"))): parameter for parameter in parameters
            },
            "servers": operation.get("servers") or path_item.get("servers") or self.document.get("servers"),
        }
        return (
            swagger.upgrade_operation(self.document, operation, self.servers.source_url)
            if self.is_swagger
            else operation
        )

    def _add_path_parameter(self, draft: ToolDraft, name: str, parameter: Json) -> None:
        if not parameter:
            draft.notes.append(_("Added the parameter “%s”, which the path uses but does not declare.") % name)
        schema = self._convert_parameter_schema(draft, parameter)
        template, placement = styles.build_path_placement(name, parameter, schema)
        draft.config["url"] = draft.config["url"].replace(f"{{{name}}}", template)
        draft.add_argument(name, schema, placement, required=True)

    def _add_parameter(self, draft: ToolDraft, location: str, name: str, parameter: Json) -> None:
        required = parameter.get("required") is True
        if location == "query":
            schema = self._convert_parameter_schema(draft, parameter)
            placement = styles.build_form_placement({"place": "query"}, parameter, schema)
            draft.add_argument(name, schema, placement, required=required)
        elif location == "header" and name.lower() not in IGNORED_HEADERS:
            schema = self._convert_parameter_schema(draft, parameter)
            placement = styles.build_simple_placement({"place": "header"}, parameter, schema)
            draft.add_argument(name, schema, placement, required=required)
        elif location == "cookie" and required:
            raise UnsupportedToolError(_("It needs the cookie “%s”, and tools send no cookies.") % name)
        elif location == "cookie":
            draft.notes.append(_("Left out the optional cookie “%s”.") % name)
        elif location not in ("path", "header"):
            raise UnsupportedToolError(
                _("The parameter “%(name)s” has an unknown place, “%(place)s”.") % {"name": name, "place": location}
            )

    def _convert_parameter_schema(self, draft: ToolDraft, parameter: Json) -> Json:
        schema = self.schemas.convert(parameter.get("schema"), draft.notes)
        description = to_string(parameter.get("description"))
        if media_type := next(iter(to_dict(parameter.get("content"))), None):
            description = f"{description} Written as {media_type}.".strip()
        return (schema or {"type": "string"}) | ({"description": description} if description else {})


def _get_location(parameter: Json) -> str:
    return to_string(parameter.get("in")).lower()
