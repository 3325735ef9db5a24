"""Orders the tests and deselects those that do not apply, so that a skip always indicates a missing dependency."""

import os

from django.db import connection


def pytest_collection_modifyitems(config, items):
    # Installing takes minutes and a package index.
    is_enabled_by_marker = {
        "install": os.environ.get("CI") or "install" in config.option.markexpr,
        "sqlite": connection.vendor == "sqlite",
    }
    deselected_items = {
        item for item in items if not all(is_enabled_by_marker.get(mark.name, True) for mark in item.iter_markers())
    }
    config.hook.pytest_deselected(items=list(deselected_items))
    items[:] = [item for item in items if item not in deselected_items]
    # Slow files run first, so that the workers finish together.
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/browser/all_pages", "tests/project", "tests/runs")))
