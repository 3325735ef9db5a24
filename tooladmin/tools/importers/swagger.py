"""Restates a Swagger 2 operation in the terms of OpenAPI 3."""

from urllib.parse import urlsplit

from chat.llm.parts import Json
from tooladmin.tools.importers.bodies import FORM, MULTIPART
from tooladmin.tools.importers.document_parser import to_list, to_string

STYLES = {"csv": "form", "ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


def upgrade_operation(document: Json, operation: Json, source_url: str) -> Json:
    media_types = [to_string(media_type) for media_type in to_list(operation.get("consumes", document.get("consumes")))]
    parameters, fields, body = {}, {}, None
    for (location, name), parameter in operation["parameters"].items():
        if location == "body":
            content = {
                media_type: {"schema": parameter.get("schema")} for media_type in media_types or ["application/json"]
            }
            body = parameter | {"content": content}
        elif location == "formdata":
            fields[name] = parameter
        else:
            parameters[location, name] = (
                parameter | _convert_collection_format(parameter) | {"schema": parameter.get("schema", parameter)}
            )
    if fields:
        media_type = MULTIPART if MULTIPART in media_types and FORM not in media_types else FORM
        encoding = {name: _convert_collection_format(field) for name, field in fields.items()}
        content = {media_type: {"schema": {"type": "object", "properties": fields}, "encoding": encoding}}
        body = {"required": True, "content": content}
    path = "/" + to_string(document.get("basePath")).removeprefix("/")
    servers = [{"url": _get_origin(document, operation, source_url) + path}]
    return operation | {"parameters": parameters, "requestBody": body, "servers": servers, "basePath": path}


def _convert_collection_format(parameter: Json) -> Json:
    style = STYLES.get(to_string(parameter.get("collectionFormat", "csv")))
    return {"style": style, "explode": False} if style else {}


def _get_origin(document: Json, operation: Json, source_url: str) -> str:
    host = to_string(document.get("host")).rstrip("/")
    if not host or "://" in host:
        return host
    schemes = to_list(operation.get("schemes", document.get("schemes"))) or [urlsplit(source_url).scheme]
    return f"{'http' if 'http' in schemes and 'https' not in schemes else 'https'}://{host}"
