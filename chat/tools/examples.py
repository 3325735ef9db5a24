"""Tools that an admin can add with one click."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.utils.translation import gettext_lazy as _

from chat.llm.parts import Json
from chat.tools import handlers, sample_shop
from chat.tools.definition import Definition
from chat.tools.validation import build_definition


@dataclass(frozen=True, slots=True)
class Example:
    title: Any
    summary: Any
    build_definitions: Callable[[], list[Definition]]  # makes no network request


def _build_object_schema(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _build_string_schema(description: str) -> Json:
    return {"type": "string", "description": description}


def _build_degrees_schema(description: str, limit: int) -> Json:
    return {"type": "number", "description": description, "minimum": -limit, "maximum": limit}


WEATHER: Json = {
    "name": "get_weather",
    "description": "Current weather and a three-day forecast for a place. Work out the place's coordinates yourself.",
    "parameters": _build_object_schema(
        "latitude",
        "longitude",
        latitude=_build_degrees_schema("Degrees north, such as 38.72 for Lisbon.", 90),
        longitude=_build_degrees_schema("Degrees east, such as -9.14 for Lisbon.", 180),
        temperature_unit=_build_string_schema("Celsius unless given.") | {"enum": ["celsius", "fahrenheit"]},
    ),
    "kind": "http",
    "config": {
        "method": "GET",
        "url": "https://api.open-meteo.com/v1/forecast",
        "filled": [
            {"place": "query", "name": name, "value": value}
            for name, value in {
                "current": "temperature_2m,apparent_temperature,precipitation,cloud_cover,wind_speed_10m",
                "daily": "temperature_2m_min,temperature_2m_max,precipitation_probability_max",
                "forecast_days": 3,
                "timezone": "auto",
            }.items()
        ],
        "select": "{current: current, units: current_units, daily: daily}",
    },
}

BOOKS: Json = {
    "name": "search_gutenberg_books",
    "description": "Searches the free books of Project Gutenberg by title and author.",
    "parameters": _build_object_schema(
        "search_terms",
        search_terms={
            "type": "array",
            "items": {"type": "string"},
            "minItems": 1,
            "description": 'Words from the title or the author\'s name, such as ["dickens", "expectations"].',
        },
    ),
    "kind": "http",
    "config": {
        "method": "GET",
        "url": "https://gutendex.com/books/",
        "arguments": {"search_terms": {"place": "query", "name": "search", "explode": False, "delimiter": " "}},
        "select": "{count: count, books: results[:10].{id: id, title: title, authors: authors[].name}}",
    },
}

PAGE_READER: Json = {
    "name": "read_web_page",
    "description": "Reads a public web page and returns its text.",
    "parameters": _build_object_schema("url", url=_build_string_schema("The page's full address.")),
    "kind": "web",
    "config": {},
}

PRODUCT_ID_SCHEMA = _build_object_schema(
    "product_id", product_id={"type": "integer", "description": "An id from search_products."}
)
SHOP_QUERIES = [
    (
        "search_products",
        "Finds products in the shop, cheapest first. With no arguments it lists them all.",
        _build_object_schema(
            query=_build_string_schema("One English word or phrase to look for, such as headphones."),
            category=_build_string_schema("Only this category.") | {"enum": sample_shop.CATEGORIES},
            max_price={"type": "number", "minimum": 0, "description": "The highest price, in euros."},
        ),
        "SELECT id, name, category, price AS price_eur\n"
        "FROM products\n"
        "WHERE (:query IS NULL OR instr(lower(name || ' ' || description), lower(:query)))\n"
        "  AND (:category IS NULL OR category = :category)\n"
        "  AND (:max_price IS NULL OR price <= :max_price)\n"
        "ORDER BY price",
    ),
    (
        "get_product_details",
        "Gives one product's description, price and rating.",
        PRODUCT_ID_SCHEMA,
        "SELECT id, name, category, price AS price_eur, rating, description\nFROM products\nWHERE id = :product_id",
    ),
    (
        "check_inventory",
        "Tells how many of a product each warehouse has in stock.",
        PRODUCT_ID_SCHEMA,
        "SELECT warehouse, quantity\nFROM inventory\nWHERE product_id = :product_id\nORDER BY warehouse",
    ),
]


def _build_single_tool(fields: Json) -> list[Definition]:
    return [build_definition(**fields)]


def _build_handler_tool(name: str) -> list[Definition]:
    return [handlers.get_handlers()[name].build_definition()]


def _build_shop_tools() -> list[Definition]:
    database = f"sqlite:///{sample_shop.create_database()}"
    return [
        build_definition(
            name=name,
            description=description,
            parameters=schema,
            kind="sql",
            config={"database": database, "query": sql},
        )
        for name, description, schema, sql in SHOP_QUERIES
    ]


EXAMPLES = {
    "weather": Example(
        _("Weather"), _("The forecast for any place, from Open-Meteo."), partial(_build_single_tool, WEATHER)
    ),
    "books": Example(
        _("Book search"), _("Project Gutenberg's catalogue, from Gutendex."), partial(_build_single_tool, BOOKS)
    ),
    "shop": Example(_("Sample shop"), _("Three SQL tools on a small SQLite file. Works offline."), _build_shop_tools),
    "time": Example(
        _("Current time"), _("The date and time in any time zone."), partial(_build_handler_tool, "current_time")
    ),
    "calculator": Example(
        _("Calculator"), _("Arithmetic without guessing."), partial(_build_handler_tool, "calculate")
    ),
    "web": Example(_("Web page reader"), _("Reads a public page as text."), partial(_build_single_tool, PAGE_READER)),
}
