import re
from collections.abc import Sequence

from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Concat

from chat.core.unicode import to_storable

MAX_WORDS = 10


def filter_by_words[Rows: QuerySet](rows: Rows, text: str, field_names: Sequence[str]) -> Rows:
    """Return the rows in which every word of `text` occurs in one of `field_names`, ignoring case."""
    if not (words := to_storable(text).split()[:MAX_WORDS]):
        return rows
    parts = [part for name in field_names for part in (name, Value(" "))]
    rows = rows.alias(searched_text=Concat(*parts, output_field=TextField()))
    for word in words:
        # On SQLite, `icontains` ignores case only in ASCII.
        rows = rows.filter(searched_text__iregex=re.escape(word))
    return rows
