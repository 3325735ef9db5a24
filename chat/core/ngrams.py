"""Splits scripts that put no spaces between words (Chinese, Japanese, Thai) into trigrams, for the search index.

Stored index entries are deleted by computing them again, so any change to the output needs a reindexing migration.
"""

import re

UNSPACED_LETTERS = (
    "\u0e01-\u0e30\u0e32\u0e33\u0e40-\u0e46\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufad9\uff66-\uff9f\U00020000-\U000323af"
)
UNSPACED_RUN = re.compile(f"[{UNSPACED_LETTERS}]+")


def split_ngrams(run: str) -> list[str]:
    """Return up to three characters from each index of `run`, so that any shorter substring is a prefix of one."""
    return [run[index : index + 3] for index in range(len(run))]


def expand_ngrams(text: str) -> str:
    """Replace each unspaced run in `text` with its distinct n-grams. SQLite's search triggers call this."""
    return UNSPACED_RUN.sub(lambda run: f" {' '.join(dict.fromkeys(split_ngrams(run[0])))} ", text)
