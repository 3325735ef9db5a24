"""The spelling of currencies."""

import re


def normalize_currency(currency: str) -> str:
    """Return the one spelling of `currency`: upper case for an ISO 4217 code, and lower case for any other unit."""
    return currency.upper() if re.fullmatch("[A-Za-z]{3}", currency) else currency.lower()
