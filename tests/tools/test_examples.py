import json
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from chat.tools.examples import EXAMPLES
from chat.tools.validation import get_definition_warnings
from tests.tools.support import call_tool


@pytest.fixture(autouse=True)
def data_directory(settings, tmp_path):
    settings.DATA_DIR = tmp_path


def build_local_example(http_server, key):
    [tool] = EXAMPLES[key].build_definitions()
    return replace(tool, config=tool.config | {"url": http_server.url + urlsplit(tool.config["url"]).path})


@pytest.mark.parametrize("key", EXAMPLES)
def test_example_is_read_only_and_has_no_warnings(key):
    tools = EXAMPLES[key].build_definitions()
    assert tools and all(tool.read_only and not get_definition_warnings(tool) for tool in tools)


async def test_shop_example_works_offline_and_is_idempotent():
    EXAMPLES["shop"].build_definitions()
    search, details, inventory = EXAMPLES["shop"].build_definitions()
    [product_row] = json.loads((await call_tool(search, {"query": "Headphones", "max_price": 100})).result)["rows"]
    assert "Sport earbuds" in (await call_tool(details, {"product_id": product_row[0]})).result
    assert json.loads((await call_tool(inventory, {"product_id": product_row[0]})).result)["rows"] == [
        ["Lisbon", 0],
        ["Warsaw", 27],
    ]


async def test_weather_example_sends_coordinates_and_selects_fields(http_server):
    http_server.responses = [web.json_response({"current": {"temperature_2m": 17}, "elevation": 45})]
    outcome = await call_tool(build_local_example(http_server, "weather"), {"latitude": 38.72, "longitude": -9.14})
    assert http_server.last_request.target.startswith(
        "/v1/forecast?latitude=38.72&longitude=-9.14&current=temperature_2m"
    )
    assert json.loads(outcome.result)["current"] == {"temperature_2m": 17} and "elevation" not in outcome.result


async def test_books_example_joins_search_terms_and_selects_fields(http_server):
    book = {"id": 1400, "title": "Great Expectations", "authors": [{"name": "Dickens, Charles"}], "formats": {}}
    http_server.responses = [web.json_response({"count": 1, "results": [book]})]
    outcome = await call_tool(build_local_example(http_server, "books"), {"search_terms": ["dickens", "great"]})
    assert http_server.last_request.target == "/books/?search=dickens%20great"
    assert json.loads(outcome.result)["books"] == [
        {"id": 1400, "title": book["title"], "authors": ["Dickens, Charles"]}
    ]
