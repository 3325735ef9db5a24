import copy
import json

import pytest

from chat.llm.dialect import Dialect
from chat.llm.schemas import list_schema_changes, simplify_schema
from tests.llm.helpers import CHAT, MESSAGES

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def simplify_with_changes(schema, rules="usual", protocol=CHAT):
    """Return the simplified schema, and its changes as {path: action}."""
    original, dialect = copy.deepcopy(schema), Dialect(schema_rules=rules)
    result, changes = simplify_schema(schema, protocol, dialect), list_schema_changes(schema, protocol, dialect)
    assert schema == original
    return result, {
        "".join(f"/{segment}" for segment in (*change.path, change.keyword)): change.action for change in changes
    }


def build_object(**properties):
    return {"type": "object", "properties": properties}


def test_portable_schema_is_unchanged(protocol):
    schema = build_object(a={"$ref": "#/$defs/a"}, nullable={"enum": [{"type": "array"}]}, c=True)
    schema |= {"$defs": {"a": {"type": ["string", "null"], "pattern": r"\S"}}, "additionalProperties": False}
    result, changes = simplify_with_changes(schema, protocol=protocol)
    assert json.dumps(result) == json.dumps(schema) and changes == {}


def test_root_is_always_an_object_with_properties():
    assert simplify_with_changes({}) == (build_object(), {})


def test_all_of_at_the_root_is_merged():
    schema = {"allOf": [{"$ref": "#/$defs/a"}, build_object(b=INTEGER) | {"required": ["b"]}]}
    result, changes = simplify_with_changes(schema | {"$defs": {"a": build_object(a=STRING) | {"required": ["a"]}}})
    assert (result["properties"], result["required"]) == ({"a": STRING, "b": INTEGER}, ["a", "b"])
    assert changes == {"/allOf": "rewritten"} and "allOf" not in result


def test_root_one_of_is_merged_and_described():
    card = build_object(kind={"const": "card"}, number=STRING) | {"required": ["kind", "number"]}
    cash = build_object(kind={"const": "cash"}) | {"required": ["kind"]}
    result, changes = simplify_with_changes({"oneOf": [card, cash], "not": {"required": ["x"]}})
    assert result["properties"] == {"kind": {"anyOf": [{"const": "card"}, {"const": "cash"}]}, "number": STRING}
    assert result["required"] == ["kind"] and '["kind", "number"]' in result["description"]
    assert changes == {"/oneOf": "rewritten", "/not": "removed"}


def test_arrays_get_items_and_nullable_becomes_a_type():
    result, changes = simplify_with_changes(build_object(tags={"type": "array", "nullable": True}))
    assert result == build_object(tags={"type": ["array", "null"], "items": {}})
    assert changes == {"/properties/tags/items": "added", "/properties/tags/nullable": "rewritten"}


def test_keywords_of_older_drafts_are_upgraded():
    result, _ = simplify_with_changes(
        build_object(pair={"type": "array", "items": [STRING]}, n={"minimum": 0, "exclusiveMinimum": True})
    )
    assert result["properties"] == {
        "pair": {"type": "array", "items": {}, "prefixItems": [STRING]},
        "n": {"minimum": 0, "description": "(exclusiveMinimum: true)"},
    }


def test_property_name_that_messages_rejects_is_declared_under_an_alias():
    schema = build_object(**{"город/ы": STRING, "ok": STRING}) | {"required": ["город/ы"]}
    assert simplify_with_changes(schema) == (schema, {})
    result, changes = simplify_with_changes(schema, protocol=MESSAGES)
    [alias] = result["required"]
    assert list(result["properties"]) == [alias, "ok"] and "город/ы" in result["properties"][alias]["description"]
    assert changes == {"/properties/город/ы": "rewritten"}


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        ({"type": ["array", "null"]}, {"type": "array", "nullable": True, "items": STRING}),
        ({"const": "a"}, STRING | {"enum": ["a"]}),
        ({"enum": [1, 2]}, INTEGER | {"description": "(enum: [1, 2])"}),
        (INTEGER | {"multipleOf": 5, "description": "Size"}, INTEGER | {"description": "Size (multipleOf: 5)"}),
        ({"oneOf": [STRING, INTEGER]}, {"anyOf": [STRING, INTEGER]}),
        (
            build_object(a=True) | {"additionalProperties": False, "required": ["a", "b"]},
            build_object(a=STRING) | {"required": ["a"]},
        ),
    ],
)
def test_basic_rules_rewrite_unsupported_keywords(original, expected):
    result, changes = simplify_with_changes(build_object(x=original), "basic")
    assert result == build_object(x=expected) and changes


def test_basic_rules_inline_references_until_they_recur():
    user, directory = {"$ref": "#/$defs/user"}, {"$ref": "#/$defs/directory"}
    definitions = {
        "user": build_object(name=STRING),
        "directory": build_object(children={"type": "array", "items": directory}, owner=user, editor=user),
    }
    result, _ = simplify_with_changes(build_object(directory=directory) | {"$defs": definitions}, "basic")
    children = {"type": "array", "items": {"type": "object"}}
    assert result == build_object(
        directory=build_object(children=children, owner=definitions["user"], editor=definitions["user"])
    )


def test_reference_expansion_is_bounded():
    levels = {
        str(level): build_object(**{name: {"$ref": f"#/$defs/{level + 1}"} for name in "ab"}) for level in range(2000)
    }
    result, _ = simplify_with_changes({"$ref": "#/$defs/0", "$defs": levels}, "basic")
    assert len(json.dumps(result)) < 50_000


def test_grammar_rules_remove_unsupported_constraints():
    patterns = {"loose": "[a-z]+", "class": r"^\S+$", "fine": "^[a-z]+$"}
    schema = build_object(
        **{name: STRING | {"pattern": pattern} for name, pattern in patterns.items()}, long={"maxLength": 2000}
    )
    result, changes = simplify_with_changes(schema, "grammar")
    assert list(changes) == ["/properties/loose/pattern", "/properties/class/pattern", "/properties/long/maxLength"]
    assert result["properties"]["loose"] == STRING | {"description": '(pattern: "[a-z]+")'}
