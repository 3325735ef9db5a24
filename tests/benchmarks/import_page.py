"""Times a large OpenAPI file through the import page, in Chromium: `pytest -s tests/benchmarks/import_page.py`."""

import time

import pytest
import yaml

from chat.models import Tool
from tests.browser.conftest import browser, open_page  # noqa: F401
from tests.tooladmin.tools.support import build_openapi_document


def build_large_document(operation_count):
    """Half of the operations read, and half take a body of twelve fields by reference."""
    fields = {f"field_{index}": {"type": "string", "description": "Some text."} for index in range(12)}
    components = {"schemas": {"Record": {"type": "object", "properties": fields}}}
    document = build_openapi_document("http://127.0.0.1:9", operation_count // 2, components=components)
    for index, path in enumerate(document["paths"].values()):
        body = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Record"}}}}
        path["put"] = path["get"] | {"operationId": f"put_{index}", "requestBody": body}
    return yaml.safe_dump(document).encode()


@pytest.mark.parametrize("operation_count", [1_000, 10_000])
def test_import_page(open_page, admin, operation_count):  # noqa: F811
    file = {"name": "api.yaml", "mimeType": "text/yaml", "buffer": build_large_document(operation_count)}
    page = open_page(admin, "/dashboard/tools/import/")
    page.set_default_timeout(300_000)
    started_at = time.perf_counter()
    page.set_input_files("#file", file)
    page.wait_for_selector("#offers:not(.htmx-added)")
    previewed_at = time.perf_counter()
    page.click("#offers .primary")
    page.wait_for_selector(".news")
    saved_at = time.perf_counter()
    assert Tool.objects.count() == operation_count
    preview_seconds, save_seconds = previewed_at - started_at, saved_at - previewed_at
    print(f"\n{operation_count} operations: preview {preview_seconds:.1f} s, save {save_seconds:.1f} s")
