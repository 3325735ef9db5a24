"""Import of a Toolchat export, and its read-only preview."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from django.contrib.auth.models import Group, User
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.core.unicode import to_storable
from chat.llm.parts import Json
from chat.models import Provider, Secret, Tool
from chat.tools.definition import DefinitionError
from chat.tools.redaction import redact_version
from chat.tools.schema.defaults import mark_imported_defaults
from chat.tools.validation import build_definition, get_secret_origin
from chat.web.api.base import validate_data
from tooladmin.assistants.services import AssistantSerializer, FallbackSerializer, ProviderIdField
from tooladmin.common import persistence, versions
from tooladmin.common.errors import SERVICE_ERRORS, format_errors
from tooladmin.common.serializer_fields import MAX_INTEGER, JsonObjectField
from tooladmin.configuration import exporter
from tooladmin.configuration.exporter import FORMAT_VERSION
from tooladmin.configuration.profile_entries import compare_profile
from tooladmin.configuration.sample_database import make_config_local
from tooladmin.providers import profiles
from tooladmin.tools.importers import document_parser
from tooladmin.tools.services import DEFINITION_FIELDS, ToolSerializer

type EntryHandler = Callable[[Any, Json, list[str], Any], Any]  # called for each valid entry


class ExportSerializer(serializers.Serializer):
    toolchat = serializers.IntegerField(min_value=1, max_value=FORMAT_VERSION, help_text="The version of this format.")
    tools = serializers.ListField(child=JsonObjectField(), default=list)
    assistants = serializers.ListField(child=JsonObjectField(), default=list)
    profiles = serializers.ListField(child=JsonObjectField(), default=list)


class _NamedFallback(FallbackSerializer):
    provider = serializers.CharField()  # type: ignore[assignment]


class _ToolNames(serializers.Serializer):
    """The names in an entry that must be looked up before its own serializer can check the rest."""

    name = serializers.CharField()
    groups = serializers.ListField(child=serializers.CharField(max_length=150), default=list)


class _AssistantNames(_ToolNames):
    provider = serializers.CharField()
    fallbacks = serializers.ListField(child=_NamedFallback(), default=list)
    tools = serializers.ListField(child=serializers.CharField(), default=list)


class _ProfileNames(serializers.Serializer):
    name = serializers.CharField()
    provider = serializers.CharField()


@dataclass(frozen=True)
class ImportResult:
    kind: str  # "tool", "assistant" or "profile"
    name: str
    status: str  # "created", "drafted", "unchanged", "differs" or "skipped"
    reason: str = ""
    instance: Any = None


class ConfigurationImporter:
    """Imports an export. An entry whose name exists becomes a draft, so nothing published is replaced."""

    def __init__(self, value: Any) -> None:
        document = ExportSerializer(data=value)
        if not document.is_valid():
            raise serializers.ValidationError({"document": list(format_errors(document.errors))})
        self.tools, self.assistants = document.validated_data["tools"], document.validated_data["assistants"]
        if document.validated_data["toolchat"] == 1:
            self.tools = [_upgrade_tool_entry(entry) for entry in self.tools]
        self.tools = [
            entry | {"config": make_config_local(entry["config"])} if "config" in entry else entry
            for entry in self.tools
        ]
        self.profiles = document.validated_data["profiles"]
        self.pending_tools: dict[int, str] = {}
        self.providers = dict(Provider.objects.filter(retired_at=None).values_list("name", "pk"))

    def get_missing_secrets(self) -> dict[str, str]:
        """Return the origin of each secret that the export names and this site lacks, by name."""
        existing_names = {"", *Secret.objects.values_list("name", flat=True)}
        origins_by_name: dict[str, str] = {}
        for entry in self.tools:
            if (name := _get_secret_name(entry)) not in existing_names and name not in origins_by_name:
                with suppress(DefinitionError):  # an invalid entry is reported as skipped later
                    definition_fields = {field: entry.get(field) for field in DEFINITION_FIELDS}
                    origins_by_name[name] = get_secret_origin(build_definition(**definition_fields)) or ""
        return origins_by_name

    def get_missing_providers(self) -> list[str]:
        valid_entries = [
            names.validated_data for entry in self.assistants if (names := _AssistantNames(data=entry)).is_valid()
        ]
        provider_names = {
            model_choice["provider"] for names in valid_entries for model_choice in (names, *names["fallbacks"])
        }
        return sorted(provider_names - {*self.providers})

    def preview_import(self, author: User, providers: Mapping[str, int]) -> list[ImportResult]:
        """Return the results of `run_import` with all missing secrets provided. Takes no write lock."""
        return self._process_entries(
            lambda *entry: None, author, dict.fromkeys(self.get_missing_secrets(), "placeholder"), providers
        ) + self._import_profiles(is_preview=True)

    def run_import(self, author: User, secrets: Mapping[str, str], providers: Mapping[str, int]) -> list[ImportResult]:
        """`secrets` maps missing secret names to values, and `providers` missing provider names to ids."""
        new_secrets = {name: secrets[name] for name in self.get_missing_secrets() if name in secrets}
        return self._process_entries(self._save_entry, author, new_secrets, providers) + self._import_profiles(
            is_preview=False
        )

    def _process_entries(
        self, handle_entry: EntryHandler, author: User, secrets: dict[str, str], providers: Mapping[str, int]
    ) -> list[ImportResult]:
        self.author, self.secrets = author, secrets
        self.providers |= providers
        results = [self._process_entry(handle_entry, ToolSerializer, entry, self._resolve_tool) for entry in self.tools]
        unsaved_names = (result.name for result in results if result.status == "created" and not result.instance)
        self.pending_tools = dict(
            zip(count(MAX_INTEGER, -1), unsaved_names, strict=False)
        )  # placeholder ids that no tool has
        self.tool_ids = {name: pk for pk, name in self.pending_tools.items()}
        self.tool_ids.update(Tool.objects.filter(retired_at=None).values_list("name", "pk"))
        return results + [
            self._process_entry(handle_entry, AssistantSerializer, entry, self._resolve_assistant)
            for entry in self.assistants
        ]

    def _process_entry(
        self, handle_entry: EntryHandler, serializer_class: Any, entry: Json, resolve_names: Callable[[Json], Json]
    ) -> ImportResult:
        kind, name = serializer_class.object_model.kind_name, to_storable(str(entry.get("name", "")))[:100]
        try:
            data = entry | resolve_names(entry)
            groups = data.pop("groups")
            data.pop("assistants", None)  # ids have no meaning in an export
            existing = serializer_class.object_model.objects.filter(name=data["name"], retired_at=None).first()
            if existing:  # a field that differs only by its redacted credentials keeps this site's value
                content = versions.get_version_content(existing.published or versions.get_latest_version(existing))
                data |= {
                    field: content[field]
                    for field, redacted in redact_version(content).items()
                    if redacted != content[field] and redacted == data.get(field)
                }
            if (
                existing
                and existing.published
                and versions.get_version_content(existing.published).items() <= data.items()
            ):
                return _note_group_difference(
                    ImportResult(kind, name, "unchanged", instance=existing), existing, groups
                )
            data |= {"publish": False} if existing else {}
            validated_serializer = persistence.validate_changes(
                serializer_class, self.author, data, existing, pending_tools=self.pending_tools
            )
            if not validated_serializer.has_content_changes:
                return _note_group_difference(
                    ImportResult(kind, name, "unchanged", instance=existing), existing, groups
                )
            instance = handle_entry(serializer_class, data, groups, existing)
            result = ImportResult(kind, name, "drafted" if existing else "created", instance=instance)
            return _note_group_difference(result, existing, groups) if existing else result
        except SERVICE_ERRORS as error:
            return ImportResult(kind, name, "skipped", to_storable(" ".join(format_errors(error))))

    def _import_profiles(self, *, is_preview: bool) -> list[ImportResult]:
        return [self._import_profile(entry, is_preview) for entry in self.profiles]

    def _import_profile(self, entry: Json, is_preview: bool) -> ImportResult:
        name = to_storable(str(entry.get("name", "")))[:200]
        try:
            names = validate_data(_ProfileNames, entry)
            provider = _find_provider(
                _resolve_id(names["provider"], self.providers, _("There is no provider named “%s”."))
            )
            additions, has_differences = compare_profile(entry | names, provider)
            if additions and not is_preview:
                profiles.fill_empty_fields(provider, names["name"], additions, self.author)
        except SERVICE_ERRORS as error:
            return ImportResult("profile", name, "skipped", to_storable(" ".join(format_errors(error))))
        reason = (
            _("Values that this site has set, and prices in another currency, are not imported.")
            if has_differences
            else ""
        )
        return ImportResult(
            "profile", name, "created" if additions else "differs" if has_differences else "unchanged", reason
        )

    def _save_entry(self, serializer_class: Any, data: Json, groups: list[str], existing: Any) -> Any:
        with persistence.open_write_transaction():
            access = {} if existing else {"groups": list(map(self._get_or_create_group, groups))}
            return persistence.save_instance(serializer_class, self.author, data | access, existing)

    def _resolve_tool(self, entry: Json) -> Json:
        return validate_data(_ToolNames, entry) | {"secret_value": self.secrets.get(_get_secret_name(entry), "")}

    def _resolve_assistant(self, entry: Json) -> Json:
        names = validate_data(_AssistantNames, entry)
        for model_choice in (names, *names["fallbacks"]):
            model_choice["provider"] = _resolve_id(
                model_choice["provider"], self.providers, _("There is no provider named “%s”.")
            )
        names["tools"] = [
            _resolve_id(name, self.tool_ids, _("There is no tool named “%s”.")) for name in names["tools"]
        ]
        return names

    def _get_or_create_group(self, name: str) -> int:
        """Create a missing group without members, since omitting it would open the entry to everyone."""
        group, created = Group.objects.get_or_create(name=name)
        if created:
            persistence.record_audit_entry(self.author, group, "created")
        return group.pk


def import_configuration(value: Any, author: User, secrets: Json | None = None, providers: Json | None = None) -> Json:
    """Import an export and return the API's response body."""
    results = ConfigurationImporter(value).run_import(author, secrets or {}, providers or {})
    report: Json = {
        "skipped": [{"name": result.name, "reason": result.reason} for result in results if result.status == "skipped"]
    }
    report["notes"] = {
        result.name: [result.reason] for result in results if result.reason and result.status != "skipped"
    }
    for kind, serializer_class in (("tool", ToolSerializer), ("assistant", AssistantSerializer)):
        ids = [result.instance.pk for result in results if result.instance and result.kind == kind]
        model: Any = serializer_class.object_model
        report[f"{kind}s"] = serializer_class(versions.get_active_objects(model).filter(pk__in=ids), many=True).data
    return report


def _upgrade_tool_entry(entry: Json) -> Json:
    """Format 1 does not say which defaults the tool's server applies."""
    if "parameters" not in entry:
        return entry
    parameters = mark_imported_defaults(entry.get("name"), entry.get("kind"), entry.get("config"), entry["parameters"])
    return entry | {"parameters": parameters}


def _get_secret_name(entry: Json) -> str:
    match entry:
        case {"config": {"secret": str(name)}}:
            return to_storable(name)
    return ""


def _resolve_id(name: str, ids: Mapping[str, int], error_template: str) -> int:
    if name not in ids:
        raise serializers.ValidationError(error_template % name)
    return ids[name]


def parse_export(text: str) -> Json | None:
    """Return the export in `text`, or None. The substring test avoids parsing other documents twice."""
    if '"toolchat"' not in text or not text.lstrip().startswith("{"):
        return None
    return value if exporter.is_export(value := document_parser.parse_document(text)) else None


def _find_provider(provider_id: Any) -> Provider:
    return Provider.objects.get(pk=ProviderIdField().run_validation(provider_id))


def _note_group_difference(
    result: ImportResult, existing: versions.VersionedObject, imported_names: list[str]
) -> ImportResult:
    """An import never changes who has access, so it reports the groups that it leaves unapplied."""
    stored_names = set(existing.groups.values_list("name", flat=True))
    if stored_names == set(imported_names):
        return result
    stored, imported = (", ".join(sorted(names)) or _("Everyone") for names in (stored_names, imported_names))
    reason = _(
        "Groups here: %(stored)s. In the file: %(imported)s. An import keeps the groups, so change them on its page."
    )
    status = "differs" if result.status == "unchanged" else result.status
    return replace(result, status=status, reason=reason % {"stored": stored, "imported": imported})
