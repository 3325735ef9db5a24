"""Preprocesses a model's Markdown where comrak would misinterpret it, or need too much time or memory."""

import re

from chat.web.rendering.literals import TABLE_RULE, protect_literals, protect_table_pipes

# Unicode reserves these noncharacters for internal use. `sanitize_text` removes them from the input.
GUARD = "\ufdd0"  # at the start of a line, prevents the line from opening a block
BRACKET = "\ufdd1"  # a `\[` that is an escaped bracket, not the start of a formula
GAP = "\ufdd2"  # replaces source that the incremental renderer has elided

INVALID_CHARACTER = re.compile("[\0\ud800-\udfff\ufdd0-\ufdd7]")
HTML_BLOCK = re.compile(r"^([ \t>*+\-\d.)]*+)(?=<[A-Za-z/!?])(?!<[^\s<>:@]*+[:@][^\s<>]*+>)", re.M)
FALSE_DEFINITION = re.compile(
    r"^([ \t>*+\-\d.)]*+)(?=\[(?:\^\d+\]:|[^\]\n]{1,999}+\]:(?! *+<?(?i:https?://|mailto:|tel:))))", re.M
)
DEEP_NESTING = re.compile(r"^(?=(?:[ \t]*+(?:>|[*+-] |\d+[.)] )){24})(?![-* ]*+$)", re.M)
BRACKETED_WORDS = re.compile(r"(?<!\\)\\\[(?=(?:\d+|[^\W\d_]{3,}(?: [^\W\d_]+)*)\\\])")
OPEN_FORMULA = re.compile(
    r"""^[ ]*+(?:\$\$(?!.*\$\$)|\\\[(?!.*\\\])).*
        (?:\n(?![ ]*+(?:$|```|~~~)|.*(?:\$\$|\\\])).*)*+  # up to a blank line, a fence or the closing line
        (?:\n.*(?:\$\$|\\\]))?""",
    re.M | re.X,
)
LINE_START = re.compile(r"\n *+")
FORMULA_START = re.compile(r"\\(?=[(\[])")
MAX_FORMULA_STARTS = 500
MAX_EMPTY_CELLS = 1000
AUTOLINK_MARKERS = ("@", "&#", "&commat;", ")")
MAX_AUTOLINK_MARKERS = 300


def sanitize_text(text: str) -> str:
    return INVALID_CHARACTER.sub("\ufffd", text.replace("\r", ""))


def preprocess_markdown(text: str) -> str:
    if "<" in text:  # `<div>` opens a paragraph like any other word
        text = HTML_BLOCK.sub(rf"\1{GUARD}", text)
    if "]:" in text:  # a footnote or `[error]: timeout` is shown, not taken for a link definition
        text = FALSE_DEFINITION.sub(rf"\1{GUARD}", text)
    if "\\[" in text or "$$" in text:  # within a formula, `- b` is no list and `=` underlines no heading
        text = BRACKETED_WORDS.sub(BRACKET, text)
        text = OPEN_FORMULA.sub(lambda formula: LINE_START.sub(rf"\g<0>{GUARD}", formula[0]), text)
    if "|" in text or "\\" in text:
        blocks = (_disable_sparse_tables(_disable_excess_formulas(block)) for block in text.split("\n\n"))
        text = "\n\n".join(map(protect_table_pipes, blocks))
    return DEEP_NESTING.sub(GUARD, protect_literals(text))


def is_safe_to_autolink(text: str) -> bool:
    """comrak recurses for each email address in a line until its stack overflows, and trims `)` in quadratic time."""
    lines = text.split("\n") if len(text) > MAX_AUTOLINK_MARKERS else ()
    return all(
        sum(map(line.count, AUTOLINK_MARKERS)) <= MAX_AUTOLINK_MARKERS
        for line in lines
        if len(line) > MAX_AUTOLINK_MARKERS
    )


def _disable_excess_formulas(text: str) -> str:
    """comrak searches the rest of the paragraph for the end of each formula, which takes quadratic time."""
    guarded_text, count = FORMULA_START.subn(rf"\g<0>{GUARD}", text)
    return guarded_text if count > MAX_FORMULA_STARTS else text


def _disable_sparse_tables(text: str) -> str:
    """Short rows are padded to the header's width, so 70 kB of text could become gigabytes of empty cells."""
    column_count = max((rule.count("|") for _, rule in TABLE_RULE.findall(text)), default=0)
    if column_count * text.count("\n") > MAX_EMPTY_CELLS + len(text):
        return TABLE_RULE.sub(rf"\1{GUARD}\2", text)
    return text
