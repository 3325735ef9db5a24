"""Saves a batch of definitions from an import or an MCP server, with their secrets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from rest_framework.exceptions import ValidationError

from chat.core.limits import limits
from chat.llm.parts import Json
from chat.models import Assistant, Secret, Tool
from chat.tools.authentication import AuthParameters, get_masked_path_key
from chat.tools.config import EndpointConfig
from chat.tools.definition import Definition
from chat.tools.validation import get_secret_origin, validate_tool_description, validate_tool_name
from tooladmin.common import persistence, versions
from tooladmin.common.errors import format_errors
from tooladmin.common.names import generate_unique_name
from tooladmin.secrets.services import SecretSerializer
from tooladmin.tools import assignments
from tooladmin.tools.importers import ImportedTool, RequiredSecret
from tooladmin.tools.secret_changes import find_secret, get_free_secret_name
from tooladmin.tools.services import ToolSerializer, publish_new_tools, to_serializer_data

# A re-import does not change these fields.
ADMIN_CONTROLLED_FIELDS = ("read_only", "needs_approval", "timeout_seconds")


@dataclass
class ImportCandidate:
    """An importable tool, with the admin's choices for it."""

    definition: Definition
    secret: RequiredSecret | None
    notes: Sequence[str]
    name: str
    same_name_tool: Tool | None  # the active tool named `definition.name`
    replaces: bool = False  # save as a new version of `same_name_tool`
    existing_tool: Tool | None = None  # the tool from an earlier import of this definition
    changed: bool = False  # whether the definition differs from that of `existing_tool`

    @property
    def replaced_tool(self) -> Tool | None:
        return self.same_name_tool if self.replaces else None

    @property
    def is_secret_missing(self) -> bool:
        """Whether an earlier import saved this tool without its required secret."""
        return bool(
            self.secret
            and self.existing_tool
            and self.existing_tool == self.same_name_tool
            and not versions.get_latest_version(self.existing_tool).config.get("secret")
        )

    @property
    def requested_definition(self) -> Definition:
        return replace(self.definition, name=self.replaced_tool.name if self.replaced_tool else self.name)


def build_candidates(imported_tools: Sequence[ImportedTool]) -> list[ImportCandidate]:
    """Return a candidate with an unused name for each of `imported_tools`."""
    active_tools = {tool.name: tool for tool in Tool.objects.filter(retired_at=None)}
    used_names = {*active_tools, *(imported.definition.name for imported in imported_tools)}
    same_name_ids = [
        active_tools[imported.definition.name].pk
        for imported in imported_tools
        if imported.definition.name in active_tools
    ]
    tools_by_id = versions.get_active_objects(Tool).in_bulk(same_name_ids)
    candidates = []
    for imported in imported_tools:
        candidate = ImportCandidate(
            imported.definition, imported.secret, imported.notes, imported.definition.name, None
        )
        if candidate.name in active_tools:
            candidate.same_name_tool = tools_by_id.get(active_tools[candidate.name].pk)
            candidate.existing_tool = (
                candidate.same_name_tool if _is_equivalent(imported, candidate.same_name_tool) else None
            )
            candidate.name = generate_unique_name(candidate.name, used_names)
            used_names.add(candidate.name)
        candidates.append(candidate)
    return candidates


def _is_equivalent(imported: ImportedTool, tool: Tool | None) -> bool:
    """Return whether `tool` came from an import of the same definition and credentials."""
    if not tool or versions.get_latest_version(tool) != tool.published:
        return False
    stored_definition, new_definition = versions.get_latest_version(tool).definition, imported.definition
    if (stored_definition.description, stored_definition.parameters) != (
        new_definition.description,
        new_definition.parameters,
    ):
        return False
    if imported.secret and imported.secret.value:
        stored_values = [credential.value for credential in Secret.load_for_tool(stored_definition).values()]
        return (
            stored_values == [imported.secret.value]
            and stored_definition.config | {"secret": imported.secret.name} == new_definition.config
        )
    return stored_definition.config in (new_definition.config, _remove_credentials(new_definition.config))


def get_required_secrets(candidates: Iterable[ImportCandidate]) -> list[RequiredSecret]:
    return list({candidate.secret.name: candidate.secret for candidate in candidates if candidate.secret}.values())


def is_secret_stored(required_secret: RequiredSecret) -> bool:
    return Secret.objects.filter(name=required_secret.name, origin=required_secret.origin).exists()


def save_imported_tools(
    author: User | None,
    candidates: Sequence[ImportCandidate],
    entered_secrets: Mapping[str, str],
    assistants: Sequence[Assistant],
) -> list[Tool]:
    """Validate `candidates`, then save them in short transactions. A secret without a value is omitted."""
    _check_tool_limit(candidates, assistants)
    _check_names(candidates)
    candidates = [
        _preserve_admin_config(candidate, entered_secrets) if candidate.replaced_tool else candidate
        for candidate in candidates
    ]
    with persistence.open_write_transaction():
        secret_names = {
            secret.name: _save_secret(author, secret, entered_secrets.get(secret.name, ""))
            for secret in get_required_secrets(candidates)
        }
    created_tools = iter(
        publish_new_tools(
            author, [_attach_secret(candidate, secret_names) for candidate in candidates if not candidate.replaced_tool]
        )
    )
    replacements = persistence.throttle_writes(
        (candidate, candidate.replaced_tool) for candidate in candidates if candidate.replaced_tool
    )
    replaced_tools = iter(
        [
            _replace_tool(author, tool, _attach_secret(candidate, secret_names), publish=candidate.is_secret_missing)
            for candidate, tool in replacements
        ]
    )
    tools = [next(replaced_tools if candidate.replaced_tool else created_tools) for candidate in candidates]
    for assistant in assistants:
        assignments.assign_tools(author, tools, assistant)
    return tools


def _check_tool_limit(candidates: Sequence[ImportCandidate], assistants: Sequence[Assistant]) -> None:
    for assistant in assistants:
        tool_ids = set(assistant.versions.latest("number").tools)
        added_count = sum(
            not candidate.replaced_tool or candidate.replaced_tool.pk not in tool_ids for candidate in candidates
        )
        if len(tool_ids) + added_count > limits.tools_per_assistant:
            message = _("An assistant can have at most %d tools.") % limits.tools_per_assistant
            raise ValidationError({"assistants": [f"{assistant}: {message}"]})


def _check_names(candidates: Sequence[ImportCandidate]) -> None:
    """Validate the names and descriptions, which the admin can edit. The importer validated the rest."""
    used_names = set(Tool.objects.filter(retired_at=None).values_list("name", flat=True))
    for candidate in candidates:
        definition = candidate.requested_definition
        errors = {
            "name": [error.message for error in validate_tool_name(definition.name)],
            "description": [error.message for error in validate_tool_description(definition.description)],
        }
        if definition.name in used_names and not candidate.replaced_tool:
            errors["name"].append(_("This name is already in use."))
        if any(errors.values()):
            raise _build_validation_error(definition, errors)
        used_names.add(definition.name)


def _save_secret(author: User | None, required_secret: RequiredSecret, entered_value: str) -> str | None:
    """Return the secret's name, or None if it has no value. An equal secret is reused; none is overwritten."""
    if not (value := entered_value.strip() or required_secret.value):
        return required_secret.name if is_secret_stored(required_secret) else None
    if secret := find_secret(required_secret.origin, value):
        return secret.name
    name = get_free_secret_name(required_secret.name)
    persistence.save_instance(
        SecretSerializer, author, {"name": name, "origin": required_secret.origin, "value": value}
    )
    return name


def _attach_secret(candidate: ImportCandidate, secret_names: Mapping[str, str | None]) -> Definition:
    if not candidate.secret:
        return candidate.requested_definition
    config, name = candidate.definition.config, secret_names[candidate.secret.name]
    return replace(
        candidate.requested_definition, config=config | {"secret": name} if name else _remove_credentials(config)
    )


def _remove_credentials(config: Json) -> Json:
    url = AuthParameters(path=get_masked_path_key(cast(EndpointConfig, config))).fill_url(config.get("url", ""))
    remaining_config = {key: value for key, value in config.items() if key not in ("auth", "secret")}
    return remaining_config | ({"url": url} if url else {})


def _preserve_admin_config(candidate: ImportCandidate, entered_secrets: Mapping[str, str]) -> ImportCandidate:
    """Return `candidate` with the config that the admin added to the tool that it replaces."""
    assert candidate.replaced_tool
    stored, config = versions.get_latest_version(candidate.replaced_tool).definition, dict(candidate.definition.config)
    if stored.kind != candidate.definition.kind:
        return candidate
    if "select" in stored.config:
        config["select"] = stored.config["select"]
    if filled := stored.config.get("filled"):
        targets = {(entry["place"], entry["name"].lower()) for entry in filled}
        config["filled"] = filled + [
            entry for entry in config.get("filled", ()) if (entry["place"], entry["name"].lower()) not in targets
        ]
    # A key in the document may be older than the stored key, so only an entered key replaces it.
    credentials = {key: stored.config[key] for key in ("auth", "secret") if key in stored.config}
    base_config = config if get_masked_path_key(cast(EndpointConfig, credentials)) else _remove_credentials(config)
    with_credentials = replace(candidate.definition, config=base_config | credentials)
    is_entered = candidate.secret and entered_secrets.get(candidate.secret.name, "").strip()
    if "secret" in credentials and not is_entered and get_secret_origin(with_credentials) == get_secret_origin(stored):
        return replace(candidate, definition=with_credentials, secret=None)
    return replace(candidate, definition=replace(candidate.definition, config=config))


def _replace_tool(author: User | None, tool: Tool, definition: Definition, *, publish: bool) -> Tool:
    data = {key: value for key, value in to_serializer_data(definition).items() if key not in ADMIN_CONTROLLED_FIELDS}
    if data.items() <= versions.get_version_content(versions.get_latest_version(tool)).items():
        return tool
    try:
        return persistence.save_instance(ToolSerializer, author, data | {"publish": publish}, tool)
    except ValidationError as error:
        raise _build_validation_error(definition, error) from error


def _build_validation_error(definition: Definition, errors: Any) -> ValidationError:
    return ValidationError({"tools": [f"{definition.name}: {message}" for message in format_errors(errors)]})
