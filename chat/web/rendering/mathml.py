"""LaTeX to MathML. The converter does not sanitize, so its tree is serialized with allowed tags and attributes only."""

import re
from functools import lru_cache
from html import escape, unescape
from xml.etree.ElementTree import Element

lazy from latex2mathml.converter import convert_to_element

MAX_CHARACTERS = 4_000
MAX_DEPTH = 60
MACRO = re.compile(r"\\(?:def|newcommand|newenvironment|DeclareMathOperator)")  # these can expand exponentially
ALIGNED = re.compile(r"(\\(?:begin|end))\{(?:aligned|gathered|gather\*?|eqnarray\*?)\}")
ALLOWED_TAG = re.compile(
    r"m(?:[inos]|text|space|row|frac|sqrt|root|style|padded|phantom|enclose|t[rd]|table|su[bp]|subsup)"
)
UNDER_OVER_TAGS = ("munder", "mover", "munderover")
ALLOWED_ATTRIBUTE = re.compile(
    r"accent(?:under)?|columnalign|displaystyle|fence|form|largeop|linebreak|linethickness|mathvariant"
    r"|m(?:ax|in)size|movablelimits|notation|[lr]space|scriptlevel|separator|stretchy|width"
)
ALLOWED_VALUE = re.compile(r"[a-z -]+|-?\d?(?:\.\d+)?[a-z]*")


@lru_cache(maxsize=1024)
def to_mathml(latex: str, display: bool) -> str | None:
    """Return the MathML of `latex`, or None if it cannot be typeset."""
    if len(latex) > MAX_CHARACTERS or MACRO.search(latex):
        return None
    mode = "block" if display else "inline"
    try:
        root = convert_to_element(ALIGNED.sub(r"\1{align*}", latex), display=mode)
        body = "".join(_serialize_element(child, MAX_DEPTH) for child in root)
    except Exception:  # the converter's errors share no base class, and broken input also raises built-in ones
        return None
    tabindex = ' tabindex="0"' if display else ""
    return f'<math display="{mode}"{tabindex}>{body}</math>'


def _serialize_element(element: Element, remaining_depth: int) -> str:
    if not remaining_depth:
        raise RecursionError
    tag = element.tag if ALLOWED_TAG.fullmatch(element.tag) or element.tag in UNDER_OVER_TAGS else "mrow"
    attributes = "".join(
        f' {name}="{value}"'
        for name, value in element.items()
        if ALLOWED_ATTRIBUTE.fullmatch(name) and ALLOWED_VALUE.fullmatch(value)
    )
    children = "".join(_serialize_element(child, remaining_depth - 1) for child in element)
    return f"<{tag}{attributes}>{escape(unescape(element.text or ''), quote=False)}{children}</{tag}>"
