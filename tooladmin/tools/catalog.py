"""Tools that are ready to add: the examples, and the handlers that the deployment has registered."""

from collections.abc import Sequence
from functools import partial

from django.contrib.auth.models import User
from django.db import transaction

from chat.models import Assistant, Tool
from chat.tools import handlers
from chat.tools.definition import Definition
from chat.tools.examples import EXAMPLES, Example
from tooladmin.tools import assignments, bulk_import
from tooladmin.tools.importers import ImportedTool


def get_custom_handlers() -> dict[str, Example]:
    """Return the registered handlers except the built-in ones, which are listed as examples."""
    return {
        f"handler:{name}": Example(name, definition.description, partial(list, [definition]))
        for name, handler in handlers.get_handlers().items()
        if handler.function.__module__ != "chat.tools.builtin"
        for definition in [handler.build_definition()]
    }


def add_example(author: User | None, key: str, assistants: Sequence[Assistant] = ()) -> list[Tool]:
    """Add the tools of example `key`, reusing any that exist. Raises KeyError."""
    example = EXAMPLES.get(key) or get_custom_handlers()[key]
    candidates = bulk_import.build_candidates(
        [ImportedTool(definition, None, []) for definition in example.build_definitions()]
    )
    with transaction.atomic():
        tools = [
            _find_existing_tool(candidate.definition) or bulk_import.save_imported_tools(author, [candidate], {}, [])[0]
            for candidate in candidates
        ]
        for assistant in assistants:
            assignments.assign_tools(author, tools, assistant)
    return tools


def _find_existing_tool(definition: Definition) -> Tool | None:
    return Tool.objects.filter(
        retired_at=None, published__config=definition.config, name__startswith=definition.name
    ).first()
