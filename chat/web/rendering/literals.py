"""Characters that Markdown would consume as markup where the writer meant them literally.

Each is replaced by a placeholder while comrak parses, so inside code or a formula the round trip changes nothing.
"""

import re
from urllib.parse import quote

PLACEHOLDERS = {"*": "\ufdd3", "~": "\ufdd4", "_": "\ufdd5", "\\": "\ufdd6", "|": "\ufdd7"}
TO_PLACEHOLDERS = str.maketrans(PLACEHOLDERS)
ANY_PLACEHOLDER = re.compile("[\ufdd3-\ufdd7]|%EF%B7%9[3-7]")
ORIGINALS = {
    encode(placeholder): encode(character) for character, placeholder in PLACEHOLDERS.items() for encode in (str, quote)
}

# Scripts without spaces are left out, since their emphasis always starts inside a run of letters.
ALPHANUMERIC = "0-9A-Za-z\u00b2\u00b3\u00c0-\u052f"
LITERAL = re.compile(
    rf"""(?=[*~_\\:])(?:
      (?<![\w*)\]\\])(?<!\w/)(?P<delimiter>\*{{1,3}})(?![\s*./)])[^*\n]{{1,300}}+(?<!\s)(?P=delimiter)(?!\d)  # emphasis
    | (?<=[{ALPHANUMERIC})\]])\*{{1,2}}(?=[{ALPHANUMERIC}(]|[-.$]\d)  # 2*3*4
    | (?<=/)\*{{1,2}}(?=/|\.\w) | (?<=\()\*(?=\))  # src/*/x, COUNT(*)
    | (?<![~\\])~(?!~)  # 1~5
    | (?<![\w\\])__[a-z][a-z0-9_]{{0,30}}__(?!\w)  # __init__
    | (?<=\b[A-Z]):(?:\\\*?[\w.$-]++)++ | (?<!\S)\\(?:\\\*?[\w.$-]++){{2,}}+  # C:\.ssh, C:\*.txt, \\host\share
    )""",
    re.X,
)
TABLE_RULE = re.compile(r"^([ \t>]*+)(?=[ \t:-]*+\|)([ \t|:-]++)$", re.M)
TABLE_ROW = re.compile(r"([ \t>]*+\|?)(.*)")
CELL_SEPARATOR = re.compile(r"(?<!\\)\|(?![ \t]*+$)")
CODE_OR_FORMULA = re.compile(r"(?<!`)(`{1,3}+)(?!`).+?(?<!`)\1(?!`)|\$(?![\s\d])[^$]++(?<!\s)\$|\\\(.{1,300}?\\\)")


def protect_literals(text: str) -> str:
    return LITERAL.sub(_protect_match, text)


def restore_literals(html: str) -> str:
    return ANY_PLACEHOLDER.sub(lambda match: ORIGINALS[match[0]], html)


def protect_table_pipes(block: str) -> str:
    """A table discards the cells of a row beyond its column count, so the pipes that would make them stay text."""
    if not TABLE_RULE.search(block):
        return block
    lines, separator_count = block.split("\n"), None
    for index, line in enumerate(lines):
        if index and "-" in line and TABLE_RULE.match(line):
            separator_count = len(CELL_SEPARATOR.findall(_split_row(line)[1]))
            lines[index - 1] = _protect_row(lines[index - 1], separator_count, is_header=True)
        elif separator_count is not None:
            lines[index] = _protect_row(line, separator_count, is_header=False)
    return "\n".join(lines)


def _protect_match(match: re.Match[str]) -> str:
    if delimiter := match["delimiter"]:
        return delimiter + protect_literals(match[0][len(delimiter) :])
    return match[0].translate(TO_PLACEHOLDERS)


def _split_row(line: str) -> tuple[str, ...]:
    """Return the indentation with the leading pipe, and the rest."""
    return TABLE_ROW.match(line).groups()  # type: ignore[union-attr]


def _protect_row(line: str, separator_count: int, is_header: bool) -> str:
    prefix, row = _split_row(line)
    if len(CELL_SEPARATOR.findall(row)) <= separator_count:
        return line
    row = CODE_OR_FORMULA.sub(lambda span: re.sub(r"(?<!\\)\|", PLACEHOLDERS["|"], span[0]), row)
    if is_header:  # with surplus cells it starts no table, so nothing is discarded
        return prefix + row
    cells = CELL_SEPARATOR.split(row)
    return prefix + "|".join([*cells[:separator_count], PLACEHOLDERS["|"].join(cells[separator_count:])])
