"""Turns a document's schemas into self-contained JSON Schema: references inlined, allOf merged, size bounded."""

from typing import Any

from django.utils.translation import gettext as _

from chat.llm.parts import Json
from chat.tools.schema import traversal
from tooladmin.tools.importers import keywords
from tooladmin.tools.importers.discriminators import Discriminators
from tooladmin.tools.importers.document_parser import to_dict, to_list, to_string
from tooladmin.tools.importers.preview import UnsupportedToolError

DEPTHS = (10, 4, 2)  # object depths, tried in order until the schema fits its node budget
MAX_NODES = 10_000  # the node budget of the last pass, which expands one level
MAX_REFERENCE_CHAIN = 50
EXTRA_LEVELS = 2  # arrays and `anyOf` expand this many levels below the last expanded object
# Keywords that are left out, although they may declare further properties.
EXTRA_PROPERTY_KEYWORDS = {"patternProperties", "then", "else", "dependentSchemas", "dependencies"}


class NodeBudgetError(Exception):
    pass


def resolve_references(document: Json, node: Any) -> Json:
    """Return the target of a `$ref` chain. Keys beside a `$ref` override those of its target."""
    node = to_dict(node)
    for _index in range(MAX_REFERENCE_CHAIN):
        if not isinstance(reference := node.get("$ref"), str):
            return node
        target = (
            traversal.resolve_reference(reference, document) if reference == "#" or reference.startswith("#/") else None
        )
        if target is None:
            message = _("It refers to %(reference)s, which is not in this document.")
            raise UnsupportedToolError(message % {"reference": reference[:200]})
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        if siblings.keys() & {"properties", "required", "allOf"} and "in" not in to_dict(target):
            return siblings | {"allOf": [target, *to_list(siblings.get("allOf"))]}
        node = to_dict(target) | siblings if siblings else to_dict(target)
    raise UnsupportedToolError(_("Its references lead in a circle."))


class SchemaConverter:
    """The results may be shared between tools, and must not be changed."""

    def __init__(self, document: Json, node_budget: int) -> None:
        self._document, self._node_budget = document, node_budget
        self._discriminators = Discriminators(document)
        self._by_reference: dict[str, tuple[Json, list[str]]] = {}

    def convert(self, node: Any, notes: list[str]) -> Json:
        reference = to_string(node.get("$ref")) if isinstance(node, dict) and len(node) == 1 else ""
        schema, schema_notes = self._by_reference.get(reference) or self._convert_within_budget(node)
        if reference:
            self._by_reference[reference] = schema, schema_notes
        notes += schema_notes
        return schema

    def _convert_within_budget(self, node: Any) -> tuple[Json, list[str]]:
        for depth, node_budget in [*((depth, self._node_budget) for depth in DEPTHS), (1, MAX_NODES)]:
            conversion = ConversionPass(self._document, self._discriminators, node_budget)
            try:
                return conversion.convert(node, depth, frozenset()), conversion.notes
            except NodeBudgetError:
                continue
        raise UnsupportedToolError(_("Its schema is too large."))


class ConversionPass:
    def __init__(self, document: Json, discriminators: Discriminators, node_budget: int) -> None:
        self.notes: list[str] = []
        self._document, self._discriminators, self._node_budget = document, discriminators, node_budget

    def convert(self, source: Any, depth: int, ancestor_ids: frozenset[int], *, is_branch: bool = False) -> Json:
        """`ancestor_ids` are the ids of the schemas that enclose `source`. A repeated id ends the recursion."""
        if id(source) in ancestor_ids:
            depth = min(depth, 0)
        ancestor_ids |= {id(source)}
        node = self._merge_all_of(source)
        schema = keywords.normalize_keywords(node, self.notes)
        self._consume_budget(len(schema.get("enum", ())) // 10 + len(schema.get("description", "")) // 200)
        types = schema.get("type", ())
        if "array" in types:
            schema |= self._convert_items(node, depth, ancestor_ids)
        if depth > 0 and ("object" in types or not types):
            schema |= self._convert_members(node, depth, ancestor_ids)
        elif node.get("properties"):
            self.notes.append(_("Recursive or very deep objects accept any fields below a certain level."))
            schema |= self._convert_required_members(node, depth, ancestor_ids)
        # Branches often overlap, and a value that fits two of them would break a oneOf.
        declared_branches = to_list(node.get("oneOf") or node.get("anyOf"))
        branches = declared_branches or ([] if is_branch else self._discriminators.find_subtypes(source))
        is_subtype = "discriminator" not in resolve_references(self._document, source) and "$ref" in to_dict(source)
        if "discriminator" in node and is_subtype and (not branches or source in branches):
            return schema if is_branch else self._discriminators.constrain_subtype(node, source, schema)
        if not branches or (declared_branches and id(declared_branches) in ancestor_ids):
            return schema
        if depth <= -EXTRA_LEVELS:
            return schema | {"additionalProperties": True} if "properties" in schema else schema
        child_depth, ancestor_ids = (
            _get_child_depth(depth, ancestor_ids),
            ancestor_ids | {id(declared_branches)} if declared_branches else ancestor_ids,
        )
        schema["anyOf"] = [
            self._discriminators.constrain_subtype(
                node, branch, self.convert(branch, child_depth, ancestor_ids, is_branch=True)
            )
            for branch in branches
        ]
        schema["anyOf"] += [{"type": "null"}] * (node.get("nullable") is True)
        return schema

    def _convert_required_members(self, node: Json, depth: int, ancestor_ids: frozenset[int]) -> Json:
        """Convert only the required properties of a truncated object, or only their names if `depth` is negative."""
        names = [to_string(name) for name in to_list(node.get("required"))]
        declared_properties = to_dict(node["properties"])
        required = {name: declared_properties.get(name, {}) for name in names}
        if depth < 0:
            names = [
                name for name in required if not resolve_references(self._document, required[name]).get("readOnly")
            ]
            return {"required": names} if names else {}
        members = self._convert_members({"properties": required, "required": names}, depth, ancestor_ids)
        return members | {"additionalProperties": True} if members else {}

    def _consume_budget(self, node_count: int) -> None:
        self._node_budget -= node_count
        if self._node_budget < 0:
            raise NodeBudgetError

    def _merge_all_of(self, source: Any) -> Json:
        """Merge `source` with all members of its `allOf`. The outermost value of a keyword takes precedence."""
        self._consume_budget(1)
        node = resolve_references(self._document, source)
        if "allOf" not in node:
            return node
        members, visited_ids = [node], {id(node)}
        for member in members:
            for raw_member in to_list(member.get("allOf")):
                self._consume_budget(1)
                if id(resolved_member := resolve_references(self._document, raw_member)) not in visited_ids:
                    visited_ids.add(id(resolved_member))
                    members.append(resolved_member)
        merged = {key: value for member in reversed(members) for key, value in member.items()}
        variants: dict[str, list[Any]] = {}
        for member in members:
            for name, schema in to_dict(member.get("properties")).items():
                variants.setdefault(name, []).append(schema)
        if variants:
            merged["properties"] = {
                name: property_schemas[0] if len(property_schemas) == 1 else {"allOf": property_schemas}
                for name, property_schemas in variants.items()
            }
            if merged.get("additionalProperties") is False:  # it would reject the other members' fields
                del merged["additionalProperties"]
        if sum(bool(member.keys() & {"oneOf", "anyOf"}) for member in members) > 1:  # only one choice is kept
            merged["additionalProperties"] = True
        merged["required"] = [name for member in members for name in to_list(member.get("required"))]
        return merged

    def _convert_items(self, node: Json, depth: int, ancestor_ids: frozenset[int]) -> Json:
        if depth <= -EXTRA_LEVELS:
            return {"items": {}}
        child_depth = _get_child_depth(depth, ancestor_ids)
        if prefix_items := to_list(node.get("prefixItems") or node.get("items")):
            return {
                "prefixItems": [self.convert(item_schema, child_depth, ancestor_ids) for item_schema in prefix_items],
                "items": {},
            }
        return {"items": self.convert(node.get("items"), child_depth, ancestor_ids)}

    def _convert_members(self, node: Json, depth: int, ancestor_ids: frozenset[int]) -> Json:
        properties, required = {}, [to_string(name) for name in to_list(node.get("required"))]
        for name, source in to_dict(node.get("properties")).items():
            resolved_property = resolve_references(self._document, source)
            if (
                source is False or resolved_property.get("readOnly") is True
            ):  # the API sets it, and may refuse to be sent it
                required = [required_name for required_name in required if required_name != name]
                continue
            properties[name] = self.convert(source, depth - 1, ancestor_ids)
            required += [name] * (resolved_property.get("required") is True)
        if properties and (undeclared := [name for name in required if name not in properties]):
            self.notes.append(_("Added required fields that were not declared: %s.") % ", ".join(undeclared)[:200])
            properties |= {name: {} for name in undeclared}
        members: Json = {"properties": properties, "required": list(dict.fromkeys(required))}
        members = {keyword: value for keyword, value in members.items() if value}
        additional_properties = node.get("additionalProperties", node.get("unevaluatedProperties") or None)
        additional_properties = True if node.keys() & EXTRA_PROPERTY_KEYWORDS else additional_properties
        if isinstance(additional_properties, bool):
            members["additionalProperties"] = additional_properties
        elif isinstance(additional_properties, dict):
            members["additionalProperties"] = self.convert(additional_properties, depth - 1, ancestor_ids) or True
        return members


def _get_child_depth(depth: int, ancestor_ids: frozenset[int]) -> int:
    """Arrays and `anyOf` do not reduce `depth`, unless they are nested very deeply themselves."""
    return depth if depth > 0 and len(ancestor_ids) < 2 * DEPTHS[0] else min(depth, 0) - 1
