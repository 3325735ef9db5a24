from dataclasses import asdict
from typing import Any

from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from chat.llm.parts import Json
from chat.models import Tool
from chat.web.api.base import IsAdmin, get_user, validate_data
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common import versions
from tooladmin.common.serializer_fields import PositiveIntegerField
from tooladmin.configuration import exporter, importer
from tooladmin.tools import bulk_import, importers, sources
from tooladmin.tools.importers import document_parser
from tooladmin.tools.serializers import ToolImportResultSerializer, ToolImportSerializer
from tooladmin.tools.services import ToolSerializer


class RestoreSerializer(serializers.Serializer):
    document = importer.ExportSerializer()
    secrets = serializers.DictField(
        child=serializers.CharField(), default=dict, help_text="Values of new secrets, by name."
    )
    providers = serializers.DictField(
        child=PositiveIntegerField(), default=dict, help_text="Ids to use for the export's provider names."
    )


class NotRestoredSerializer(serializers.Serializer):
    name = serializers.CharField()
    reason = serializers.CharField()


class RestoredSerializer(serializers.Serializer):
    tools = ToolSerializer(many=True)
    assistants = AssistantSerializer(many=True)
    skipped = NotRestoredSerializer(many=True)
    notes = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        help_text="What differs from the file and was kept, by name.",
    )


class ExportView(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(parameters=[exporter.SelectionSerializer], responses=importer.ExportSerializer)
    def get(self, request: Any) -> Response:
        """The chosen tools and assistants, or all of them, without secrets."""
        return Response(
            exporter.export_configuration(
                request.user, **validate_data(exporter.SelectionSerializer, request.query_params)
            )
        )


class ImportView(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(request=RestoreSerializer, responses=RestoredSerializer)
    def post(self, request: Any) -> Response:
        """Imports an export. Where a name is in use, the imported version becomes a draft."""
        body = validate_data(RestoreSerializer, request.data)
        return Response(
            importer.import_configuration(body["document"], request.user, body["secrets"], body["providers"])
        )


class ToolImportView(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(request=ToolImportSerializer, responses={201: ToolImportResultSerializer})
    def post(self, request: Request) -> Response:
        """Creates tools from OpenAPI, tool JSON, a curl command or a Toolchat export."""
        validated_data = validate_data(ToolImportSerializer, request.data)
        try:
            text = document_parser.decode_document(
                sources.download_document(validated_data["url"])
                if validated_data["url"]
                else validated_data["document"]
            )
            if export := importer.parse_export(text):
                return Response(
                    importer.import_configuration(export, get_user(request), validated_data["secrets"]), status=201
                )
            preview = importers.build_preview(
                text, base_url=validated_data["base_url"] or "", source_url=validated_data["url"]
            )
        except importers.BaseUrlError as error:
            raise ValidationError({"base_url": [str(error)]}) from error
        except importers.DocumentError as error:
            raise ValidationError({"url" if validated_data["url"] else "document": [str(error)]}) from error
        if preview.needs_base_url and not preview.tools:
            raise ValidationError({"base_url": [_("The document names no server. Give the API's address.")]})
        return Response(_import_previewed_tools(get_user(request), preview, validated_data), status=201)


def _import_previewed_tools(author: User, preview: importers.Preview, validated_data: Json) -> Json:
    candidates, skipped = [], list(map(asdict, preview.skipped))
    for candidate in bulk_import.build_candidates(preview.tools):
        candidate.replaces = validated_data["on_clash"] == "replace" or bool(candidate.existing_tool)
        if candidate.same_name_tool and validated_data["on_clash"] == "skip":
            skipped.append({"name": candidate.definition.name, "reason": _("This name is already in use.")})
        else:
            candidates.append(candidate)
    missing_secrets = [
        {"name": secret.name, "origin": secret.origin}
        for secret in bulk_import.get_required_secrets(candidates)
        if not (secret.value or validated_data["secrets"].get(secret.name) or bulk_import.is_secret_stored(secret))
    ]
    tool_ids = [
        tool.pk
        for tool in bulk_import.save_imported_tools(
            author, candidates, validated_data["secrets"], validated_data["assistants"]
        )
    ]
    tools_by_id = versions.get_active_objects(Tool).in_bulk(tool_ids)
    return {
        "tools": ToolSerializer([tools_by_id[pk] for pk in tool_ids], many=True).data,
        "skipped": skipped,
        "missing_secrets": missing_secrets,
        "notes": {candidate.requested_definition.name: candidate.notes for candidate in candidates if candidate.notes},
    }
