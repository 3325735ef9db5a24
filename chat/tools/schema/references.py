"""Rewrites references that depend on `$id` as JSON pointers, the only form that every provider resolves."""

from typing import Any
from urllib.parse import quote, urldefrag, urljoin

from jsonschema import Draft4Validator, Draft6Validator, Draft7Validator

from chat.core import strict_json
from chat.llm.parts import Json
from chat.tools.schema import traversal

DEFAULT_BASE_URI = "https://schema.invalid/"
ANCHOR_KEYWORDS = ("$anchor", "$dynamicAnchor", "$recursiveAnchor")


def localize_references(schema: Json) -> Json:
    """Return `schema`, or an equivalent copy without identifiers if a reference depends on one.

    A reference that cannot be resolved is left unchanged, for validation to report.
    """
    id_keyword = "id" if traversal.get_validator_class(schema) is Draft4Validator else "$id"
    nodes = [node for _, _, node in traversal.iter_subschemas(schema)]
    references = [
        node[keyword]
        for node in nodes
        for keyword in traversal.REFERENCE_KEYWORDS
        if isinstance(node.get(keyword), str)
    ]
    has_nested_id = any(id_keyword in node for node in nodes[1:])
    if not references or (not has_nested_id and all(reference.startswith("#") for reference in references)):
        return schema
    localized = strict_json.load_trusted(strict_json.dumps(schema))
    try:
        _ResourceIndex(localized, id_keyword).rewrite_references()
    except ValueError:  # a malformed URI, or a dynamic reference with several possible targets
        return schema
    return localized


class _ResourceIndex:
    """The schemas of one document by absolute URI."""

    def __init__(self, root: Json, id_keyword: str) -> None:
        self._root, self._id_keyword = root, id_keyword
        self._ignores_reference_siblings = traversal.get_validator_class(root) in (
            Draft4Validator,
            Draft6Validator,
            Draft7Validator,
        )
        self._targets: dict[tuple[str, str], tuple[str, Json]] = {}  # pointer and schema, by base URI and anchor
        self._base_uris: list[tuple[Json, str]] = []
        self._dynamic_scopes: dict[str, list[str]] = {}  # the base URIs that declare each dynamic anchor
        self._add_node(root, "#", DEFAULT_BASE_URI)

    def rewrite_references(self) -> None:
        for node, base_uri in self._base_uris:
            for keyword in traversal.REFERENCE_KEYWORDS:
                if not isinstance(node.get(keyword), str):
                    continue
                if pointer := self._resolve_reference(node[keyword], base_uri, is_dynamic=keyword != "$ref"):
                    if keyword != "$ref":
                        del node[keyword]
                    if keyword == "$ref" or "$ref" not in node:
                        node["$ref"] = pointer
                    elif isinstance(node.setdefault("allOf", []), list):
                        node["allOf"].append({"$ref": pointer})
            for keyword in (self._id_keyword, *ANCHOR_KEYWORDS):
                node.pop(keyword, None)

    def _add_node(self, node: Json, pointer: str, base_uri: str) -> None:
        identifier = node.get(self._id_keyword)
        anchors: list[Any] = ["", node.get("$anchor"), node.get("$dynamicAnchor")]
        if isinstance(identifier, str) and not (self._ignores_reference_siblings and "$ref" in node):
            base_uri, fragment = _join_uri(base_uri, identifier)
            anchors.append(fragment)
        for anchor in anchors:
            if isinstance(anchor, str):
                self._targets.setdefault((base_uri, anchor), (pointer, node))
        dynamic_anchor = "" if node.get("$recursiveAnchor") is True else node.get("$dynamicAnchor")
        if isinstance(dynamic_anchor, str):
            self._dynamic_scopes.setdefault(dynamic_anchor, []).append(base_uri)
        self._base_uris.append((node, base_uri))
        for steps, child in traversal.iter_children(node):
            tokens = (quote(str(step).replace("~", "~0").replace("/", "~1"), safe="$") for step in steps)
            self._add_node(child, "/".join([pointer, *tokens]), base_uri)

    def _resolve_reference(self, reference: str, base_uri: str, *, is_dynamic: bool) -> str | None:
        uri, fragment = _join_uri(base_uri, reference)
        scopes = self._dynamic_scopes.get(fragment, [])
        if is_dynamic and uri in scopes and len(scopes) > 1:
            # The outermost scope wins. Unless that is the root, it depends on the evaluation path.
            uri = self._base_uris[0][1]
            if uri not in scopes:
                raise ValueError(reference)
        is_pointer = fragment.startswith("/")
        if target := self._targets.get((uri, "" if is_pointer else fragment)):
            pointer = target[0] + fragment if is_pointer else target[0]
            return pointer if traversal.resolve_reference(pointer, self._root) is not None else None
        return None


def _join_uri(base_uri: str, reference: str) -> tuple[str, str]:
    """Return the absolute URI and the fragment. `urljoin` alone loses a base such as `urn:example`."""
    uri, fragment = urldefrag(reference)
    return urljoin(base_uri, uri) if uri else base_uri, fragment
