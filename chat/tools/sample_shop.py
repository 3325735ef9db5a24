"""The fictional shop database that the SQL examples query."""

import sqlite3
from contextlib import closing
from pathlib import Path

from django.conf import settings

SCHEMA = """
    CREATE TABLE IF NOT EXISTS products (
        id INTEGER PRIMARY KEY, name TEXT, category TEXT, price REAL, rating REAL, description TEXT
    );
    CREATE TABLE IF NOT EXISTS inventory (
        product_id INTEGER REFERENCES products, warehouse TEXT, quantity INTEGER, PRIMARY KEY (product_id, warehouse)
    );
"""
WAREHOUSES = ("Lisbon", "Warsaw")
# Name, category, price, rating, description, and the stock in each warehouse.
PRODUCTS = [
    ("Wireless headphones", "audio", 129.0, 4.6, "Over-ear, noise cancelling, 40 hours on a charge.", (14, 3)),
    ("Sport earbuds", "audio", 59.9, 4.2, "Wireless in-ear headphones that resist sweat and rain.", (0, 27)),
    ("Portable speaker", "audio", 45.0, 4.4, "Waterproof Bluetooth speaker with a carrying strap.", (31, 12)),
    ("Light laptop 13", "computers", 899.0, 4.7, "1.1 kg, 16 GB of memory, 512 GB of storage.", (5, 0)),
    ("Studio laptop 16", "computers", 1749.0, 4.8, "32 GB of memory and a colour-accurate screen.", (0, 0)),
    ("Mechanical keyboard", "computers", 89.0, 4.5, "Compact and wireless, with quiet switches.", (22, 18)),
    ("27-inch monitor", "computers", 319.0, 4.3, "4K panel that charges a laptop over USB-C.", (7, 9)),
    ("Electric kettle", "kitchen", 39.5, 4.1, "1.7 litres, with five temperature settings.", (40, 35)),
    ("Coffee grinder", "kitchen", 74.0, 4.6, "Steel burrs with 30 steps, from espresso to press.", (2, 11)),
    ("Cast-iron pan", "kitchen", 34.9, 4.9, "28 cm, seasoned, for any hob and the oven.", (16, 0)),
    ("Hiking backpack", "outdoors", 95.0, 4.5, "32 litres, with a ventilated back and a rain cover.", (9, 6)),
    ("Two-person tent", "outdoors", 210.0, 4.4, "1.9 kg, for three seasons, with two doors.", (0, 4)),
]
CATEGORIES = sorted({product[1] for product in PRODUCTS})

FILE_NAME = "sample-shop.db"


def get_path() -> Path:
    return Path(settings.DATA_DIR).resolve() / FILE_NAME


def create_database() -> Path:
    """Create the database in `DATA_DIR` and return its path. Existing rows are not changed."""
    path = get_path()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(SCHEMA)
        for product_id, (*product, stock) in enumerate(PRODUCTS, 1):
            connection.execute("INSERT OR IGNORE INTO products VALUES (?, ?, ?, ?, ?, ?)", (product_id, *product))
            rows = [(product_id, *pair) for pair in zip(WAREHOUSES, stock, strict=True)]
            connection.executemany("INSERT OR IGNORE INTO inventory VALUES (?, ?, ?)", rows)
    return path
