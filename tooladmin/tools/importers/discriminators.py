"""Restates OpenAPI's `discriminator` as alternatives that each fix the value of the discriminating property."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from chat.llm.parts import Json
from chat.tools.schema import traversal
from tooladmin.tools.importers.document_parser import to_dict, to_list, to_string
from tooladmin.tools.importers.keywords import coerce_value


class Discriminators:
    def __init__(self, document: Json) -> None:
        self._document = document
        self._prefix = "#/definitions/" if "swagger" in document else "#/components/schemas/"

    def find_subtypes(self, source: Any) -> list[Json]:
        """Return references to the schemas that extend `source`, if it refers to a schema with a discriminator."""
        source = to_dict(source)
        if len(all_of_members := to_list(source.get("allOf"))) == 1 and "properties" not in source:
            source = to_dict(all_of_members[0])
        reference = to_string(source.get("$ref"))
        parent = to_dict(traversal.resolve_reference(reference, self._document)) if reference.startswith("#/") else {}
        if "discriminator" not in parent:
            return []
        references = list(dict.fromkeys(target for _, target in self._iterate_mapping(parent)))
        descendants = list(self._children.get(reference, ()))
        for descendant in descendants:
            descendants += [child for child in self._children.get(descendant, ()) if child not in descendants]
        return [{"$ref": target} for target in dict.fromkeys(references + descendants)]

    def constrain_subtype(self, owner: Json, subtype: Any, subtype_schema: Json) -> Json:
        """Return `subtype_schema` with the value that selects `subtype` in `owner`'s discriminator."""
        discriminator = owner.get("discriminator")
        name = to_string(discriminator) or to_string(to_dict(discriminator).get("propertyName"))
        reference = to_string(to_dict(subtype).get("$ref"))
        if not name or not reference or "properties" not in subtype_schema:
            return subtype_schema
        schema = subtype_schema["properties"].get(name, {"type": "string"})
        values = [value for value, target in self._iterate_mapping(owner) if target == reference]
        values = values or schema.get("enum") or [reference.rpartition("/")[2]]
        schema = schema | {"enum": [coerce_value(value, [schema.get("type", "")]) for value in values]}
        return subtype_schema | {
            "properties": subtype_schema["properties"] | {name: schema},
            "required": list(dict.fromkeys([*subtype_schema.get("required", ()), name])),
        }

    def _iterate_mapping(self, owner: Json) -> Iterator[tuple[str, str]]:
        for value, target in to_dict(to_dict(owner.get("discriminator")).get("mapping")).items():
            reference = to_string(target) if to_string(target).startswith("#/") else self._prefix + to_string(target)
            if traversal.resolve_reference(reference, self._document) is not None:
                yield value, reference

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for name, schema in to_dict(traversal.resolve_reference(self._prefix.rstrip("/"), self._document)).items():
            for member in to_list(to_dict(schema).get("allOf")):
                children[to_string(to_dict(member).get("$ref"))].append(self._prefix + name)
        return children
