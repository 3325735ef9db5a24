"""Mark the defaults of imported tools as applied by the tool's server, so that they are declared but not sent."""

from django.db import migrations

SCHEMA_MAP_KEYWORDS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
SCHEMA_KEYWORDS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *SCHEMA_MAP_KEYWORDS,
}


def iterate_subschemas(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword in SCHEMA_KEYWORDS & schema.keys():
        value = schema[keyword]
        if keyword in SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            value = list(value.values())
        for child in value if isinstance(value, list) else [value]:
            yield from iterate_subschemas(child)


def may_be_imported(version):
    """The OpenAPI importer sets `arguments`, and the tool JSON importer ends the URL with the tool's name."""
    config = version.config
    return version.kind == "mcp" or config.get("arguments") or str(config.get("url")).endswith(f"/{version.name}")


def mark_defaults(apps, schema_editor):
    versions = apps.get_model("chat", "ToolVersion").objects.using(schema_editor.connection.alias)
    for version in filter(may_be_imported, versions.filter(kind__in=["http", "mcp"]).iterator()):
        schemas = [schema for schema in iterate_subschemas(version.parameters) if schema.get("default") is not None]
        for schema in schemas:
            schema["x-server-default"] = True
        if schemas:
            versions.filter(pk=version.pk).update(parameters=version.parameters)


class Migration(migrations.Migration):
    dependencies = [("chat", "0004_idempotency_keys")]

    operations = [migrations.RunPython(mark_defaults, migrations.RunPython.noop)]
