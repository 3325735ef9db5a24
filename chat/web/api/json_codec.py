"""The JSON parser and renderer. DRF imports this from `rest_framework.views`, so it must not import that module."""

from typing import IO, Any

from django.utils.translation import gettext as _
from rest_framework import exceptions, parsers, renderers

from chat.core.strict_json import DepthError, encode_json, loads

PARSED_BODY_KEY = "parsed_body"


class LosslessJSONRenderer(renderers.JSONRenderer):
    """Also encodes lone surrogates, which models sometimes produce and DRF's renderer rejects."""

    def render(self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else encode_json(data, cls=self.encoder_class)


class JSONParser(parsers.JSONParser):
    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            body = loads(stream.read())
        except DepthError:
            raise exceptions.ParseError(_("The JSON is nested too deeply.")) from None
        except ValueError as error:
            raise exceptions.ParseError(_("This is not valid JSON: %s.") % error) from None
        if parser_context is not None:
            parser_context[PARSED_BODY_KEY] = body
        return body


def release_parsed_body(parser_context: dict[str, Any]) -> None:
    """Empty the body in place, since every serializer that read it refers to it from a reference cycle."""
    if isinstance(body := parser_context.pop(PARSED_BODY_KEY, None), dict | list):
        body.clear()
