"""ECMAScript regular expressions that cannot stall the server, neither while compiling nor while matching.

They are translated for `regex`, because no ECMAScript engine for Python has a timeout.
"""

from functools import lru_cache

import regex

MATCH_TIMEOUT_SECONDS = 0.05
MAX_UNROLLED_STEPS = 2000  # steps that repeat counts may add. Each takes over 100 bytes, in every cached pattern.
ESCAPE = (
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\{[0-9a-fA-F]+\}|\\c[A-Za-z]|\\k<\w+>|\\[pP]\{[\w=]+\}|\\[1-9]\d?|\\."
)
POSIX_CLASS = r"\[:[a-z]+:\]"
TOKEN = regex.compile(
    rf"\{{(?P<count>\d{{1,12}})(?:,\d*)?\}}|{ESCAPE}|\[(?:{POSIX_CLASS}|\\.|[^\]\\])*+\]|.", regex.DOTALL
)
CLASS_TOKEN = regex.compile(rf"-?\\[dDwWsS]-?|{ESCAPE}|{POSIX_CLASS}|.", regex.DOTALL)
# The contents of a character class for each class escape. In Python, digits and word characters are not only ASCII.
CLASS_ESCAPES = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\w": "0-9A-Z_a-z",
    r"\W": r"\x00-/:-@\[-\^`{-\U0010ffff",
    r"\s": r"\t-\r\p{Zs}\u2028\u2029\ufeff",
    r"\S": (
        r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff"
        r"\u3001-\ufefe\uff00-\U0010ffff"
    ),
}
TRANSLATIONS = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "{": r"\{",  # not a quantifier here; `regex` would read {,3} as one, and {e} as fuzzy matching
    "[]": "(?!)",
    "[^]": "(?s:.)",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    **{escape: f"[{contents}]" for escape, contents in CLASS_ESCAPES.items()},
}


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Raise `ValueError` if `pattern` is invalid or too large."""
    if _get_unrolled_size(pattern) > len(pattern) + MAX_UNROLLED_STEPS:
        raise ValueError("its repeat counts are too large")
    try:
        return regex.compile(TOKEN.sub(_translate_token, pattern), cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(str(error)) from error


def matches_pattern(pattern: str, text: str) -> bool:
    """Raise `TimeoutError` if matching takes more than `MATCH_TIMEOUT_SECONDS`."""
    return compile_pattern(pattern).search(text, timeout=MATCH_TIMEOUT_SECONDS) is not None


def _translate_token(match: regex.Match[str]) -> str:
    token = match[0]
    if token in TRANSLATIONS:
        return TRANSLATIONS[token]
    if token.startswith("[") and len(token) > 1:
        return f"[{CLASS_TOKEN.sub(_translate_class_token, token[1:-1])}]"
    if backreference := regex.fullmatch(r"\\(?|([1-9]\d?)|k<(\w+)>)", token):
        # A group that took no part in the match counts as empty.
        return rf"(?({backreference[1]})\g<{backreference[1]}>)"
    return _translate_character(token)


def _translate_class_token(match: regex.Match[str]) -> str:
    token = match[0]
    if contents := CLASS_ESCAPES.get(token.strip("-")):
        return contents + (r"\-" if "-" in token else "")  # beside a class escape, a hyphen is no range
    return r"\[" if token == "[" else _translate_character(token)


def _translate_character(token: str) -> str:
    if token.startswith(r"\u{"):
        code_point = int(token[3:-1], 16)
    elif token.startswith(r"\u") and len(token) > 2:  # a surrogate pair
        code_point = ord(bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be"))
    elif token.startswith(r"\c") and len(token) > 2:
        code_point = ord(token[2]) % 32
    else:
        return token
    return rf"\U{code_point:08x}"


def _get_unrolled_size(pattern: str) -> int:
    """Estimate the compiled size. `regex` expands x{n} into n copies, so nested repeat counts multiply."""
    group_sizes, last_size = [0], 0
    for token in TOKEN.finditer(pattern):
        if token[0] == "(":
            group_sizes.append(0)
            continue
        if token["count"]:
            last_size *= max(int(token["count"]), 1)
        else:
            last_size = group_sizes.pop() if token[0] == ")" and len(group_sizes) > 1 else 1
        if last_size > len(pattern) + MAX_UNROLLED_STEPS:
            return last_size
        group_sizes[-1] += last_size
    return sum(group_sizes)
