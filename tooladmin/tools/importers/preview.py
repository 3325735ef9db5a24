"""The result of parsing a document, and the builder that all importers use to produce it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from django.utils.translation import gettext as _

from chat.core.field_errors import group_by_field
from chat.core.limits import limits
from chat.core.unicode import to_storable
from chat.llm.parts import Json
from chat.tools.config import Auth
from chat.tools.definition import Definition, DefinitionError
from chat.tools.kinds.http.config import Placement
from chat.tools.validation import build_definition, get_secret_origin
from tooladmin.tools.importers.names import NameAllocator, spell_operators

MAX_CPU_SECONDS = 30
MAX_DESCRIPTION_LENGTH = 1024  # the most that every provider accepts


class DocumentError(ValueError):
    """Nothing can be imported. The message is shown to the admin."""


class BaseUrlError(DocumentError):
    pass


class UnsupportedToolError(Exception):
    """One tool cannot be imported. The message is shown to the admin."""


class MissingBaseUrlError(UnsupportedToolError):
    def __init__(self) -> None:
        super().__init__(_("The document does not say where to send it. Give a base URL."))


@dataclass(frozen=True, slots=True)
class RequiredSecret:
    name: str
    origin: str
    value: str = field(default="", repr=False)  # empty unless a curl command carried one


@dataclass(frozen=True, slots=True)
class ImportedTool:
    definition: Definition
    secret: RequiredSecret | None
    notes: list[str]  # what was repaired or left out


@dataclass(frozen=True, slots=True)
class SkippedTool:
    name: str
    reason: str


@dataclass
class Preview:
    format: Literal["curl", "openapi", "tools"]
    title: str = ""
    tools: list[ImportedTool] = field(default_factory=list)
    skipped: list[SkippedTool] = field(default_factory=list)
    needs_base_url: bool = False


@dataclass(frozen=True, slots=True)
class Credential:
    label: str  # the suffix of the secret's name
    auth: Auth
    value: str = field(default="", repr=False)


@dataclass
class ToolDraft:
    """The mutable state of an HTTP tool during import."""

    name: str
    description: str = ""
    parameters: Json = field(default_factory=lambda: {"type": "object", "properties": {}})
    config: Json = field(default_factory=dict)
    credential: Credential | None = None
    notes: list[str] = field(default_factory=list)
    argument_names: NameAllocator = field(default_factory=NameAllocator)

    def add_argument(self, name: str, schema: Json, placement: Placement, *, required: bool) -> str:
        """Add an argument that is sent as `name`. Return its name for the model, which is unique and valid."""
        is_taken = name in self.parameters["properties"]
        argument_name = self.argument_names.allocate_name(
            spell_operators(f"{placement['place']}_{name}" if is_taken else name), "field"
        )
        if argument_name != name and placement["place"] != "whole_body":
            placement = {**placement, "name": name}
            description = f"{schema.get('description', '')} (Sent as “{name}” in the {placement['place']}.)"
            schema = schema | {"description": description.lstrip()}
        self.parameters["properties"][argument_name] = schema
        self.config.setdefault("arguments", {})[argument_name] = placement
        if required:
            self.parameters.setdefault("required", []).append(argument_name)
        return argument_name


class PreviewBuilder:
    def __init__(self, preview: Preview, tool_count: int) -> None:
        if tool_count > limits.tools_per_import:
            raise DocumentError(_("At most %d tools can be added at once.") % limits.tools_per_import)
        self.preview = preview
        self._tool_names, self._secret_names = NameAllocator(), NameAllocator()
        self._secrets: dict[tuple[str, str, str], RequiredSecret] = {}
        self._deadline = time.thread_time() + MAX_CPU_SECONDS

    def add_tool(self, name: str, fill_draft: Callable[[ToolDraft], None]) -> None:
        """Add the draft that `fill_draft` completes to `preview.tools`, or to `preview.skipped` if it is invalid."""
        if time.thread_time() > self._deadline:
            raise DocumentError(_("The document takes too long to read. Import it in parts."))
        draft = ToolDraft(name)
        try:
            fill_draft(draft)
            self.preview.tools.append(self._build_tool(draft))
        except UnsupportedToolError as error:
            self.preview.needs_base_url |= isinstance(error, MissingBaseUrlError)
            self.preview.skipped.append(SkippedTool(to_storable(draft.name[:200]), to_storable(str(error))))

    def _build_tool(self, draft: ToolDraft) -> ImportedTool:
        name = self._tool_names.allocate_name(draft.name, "tool")
        if name != draft.name:
            draft.notes.append(_("Renamed from “%(name)s”.") % {"name": draft.name[:200]})
        if len(draft.description) > MAX_DESCRIPTION_LENGTH:
            draft.description = draft.description[: MAX_DESCRIPTION_LENGTH - 1] + "…"
            draft.notes.append(_("The description was shortened."))
        credential = {"auth": draft.credential.auth, "secret": draft.credential.label} if draft.credential else {}
        try:
            definition = build_definition(
                name=name,
                description=to_storable(draft.description),
                parameters=draft.parameters,
                kind="http",
                config=draft.config | credential,
            )
        except DefinitionError as error:
            raise UnsupportedToolError(
                " ".join(messages[0] for messages in group_by_field(error.errors).values())
            ) from error
        secret = self._get_required_secret(definition, draft.credential) if draft.credential else None
        if secret:
            definition = replace(definition, config=definition.config | {"secret": secret.name})
        return ImportedTool(definition, secret, [to_storable(note) for note in dict.fromkeys(draft.notes)])

    def _get_required_secret(self, definition: Definition, credential: Credential) -> RequiredSecret:
        origin = str(get_secret_origin(definition))
        key = (origin, credential.label, credential.value)
        if key not in self._secrets:
            name = self._secret_names.allocate_name(
                f"{urlsplit(origin.split()[-1]).hostname}_{credential.label}", "secret"
            )
            self._secrets[key] = RequiredSecret(name, origin, credential.value)
        return self._secrets[key]
