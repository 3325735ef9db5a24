"""What the database engines share: a query's parameters and validation, and recognizing our own database."""

import re
from collections.abc import Collection, Iterator

import httpx
from django.conf import settings
from django.utils.translation import gettext as _

TOKEN = re.compile(
    r"""
      (?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) )
    | [eE]'(?:[^'\\]|\\.|'')*+'? | '(?:[^']|'')*+'? | "[^"]*"? | `[^`]*`?
    | (?P<dollars>\$\w*\$) .*? (?:(?P=dollars)|\Z)
    | :: | (?<![\w\]]) :(?P<parameter>[^\W\d]\w*) | \w+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)
STRING_LITERAL = re.compile(r"[eE]?(?P<quote>['\"])(?P<content>.*)(?P=quote)", re.DOTALL)
QUOTED_PLACEHOLDER = re.compile(r"(?<!:):(?P<name>[^\W\d]\w*)|\$?\{\{?(?P<braced_name>\w+)\}\}?")
LITERAL_TYPE = re.compile(r"\b(interval|date|timestamp|timestamptz)\s*\Z", re.IGNORECASE)
# A database that has these tables is ours, under whatever name it is reached, or a replica or backup of it.
OWN_TABLES = ("chat_toolcall", "chat_modelcall")
OWN_DATABASE_MESSAGE = "This is Toolchat's own database, which tools may not query."


def get_parameter_names(query: str) -> list[str]:
    return list(dict.fromkeys(token["parameter"] for token in TOKEN.finditer(query) if token["parameter"]))


def validate_string_literals(query: str, names: Collection[str]) -> Iterator[str]:
    """Yield an error for each string literal that contains a placeholder, which the database would read as text.

    `names` are the declared parameters. An undeclared one is recognized only beside a LIKE wildcard.
    """
    unused_names = set(names).difference(get_parameter_names(query))
    for token in TOKEN.finditer(query):
        if not (literal := STRING_LITERAL.fullmatch(token[0])):
            continue
        operands, end = [], 0
        content = literal["content"]
        for match in QUOTED_PLACEHOLDER.finditer(content):
            name = match["name"] or match["braced_name"]
            previous_character, next_character = content[: match.start()][-1:], content[match.end() :][:1]
            # 'HH24:MI' and the JSON path '{name}' are ordinary text, unless nothing else uses that parameter.
            is_unambiguous = match["name"] and not previous_character.isalnum()
            if name in unused_names or (
                is_unambiguous and (name in names or "%" in (previous_character, next_character))
            ):
                operands += [f"'{content[end : match.start()]}'", f":{name}"]
                end = match.end()
        if operands:
            correction = " || ".join(operand for operand in (*operands, f"'{content[end:]}'") if operand != "''")
            start = token.start()
            if keyword := LITERAL_TYPE.search(query, max(0, start - 20), start):
                start, correction = keyword.start(), f"CAST({correction} AS {keyword[1]})"
            yield _("A parameter inside quotes is not filled in. Replace %(literal)s with %(correction)s.") % {
                "literal": query[start : token.end()],
                "correction": correction,
            }


def get_query_error(query: str) -> str | None:
    """Return an error message for the admin, or None. The database, not this function, enforces read-only access."""
    tokens = [token[0].upper() for token in TOKEN.finditer(query) if not token["comment"]]
    if not tokens or tokens[0] not in ("SELECT", "WITH", "VALUES", "TABLE", "("):
        return _("Write a query that reads, starting with SELECT or WITH.")
    if ";" in tokens[:-1]:
        return _("Write a single statement.")
    return None


def is_own_server(url: httpx.URL) -> bool:
    """Detect an exact match when a tool is saved. An alias is detected through `OWN_TABLES` after connecting."""
    target = (url.host, str(url.port or 5432), url.path.lstrip("/"))
    return any(
        target == (database.get("HOST"), str(database.get("PORT") or 5432), database["NAME"])
        for database in settings.DATABASES.values()
    )
