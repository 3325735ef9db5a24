"""Splits pasted commands into words, as bash or Windows cmd would. Nothing is expanded, and nothing is run."""

import re
import shlex

from django.utils.translation import gettext as _

from chat.core.unicode import to_well_formed
from tooladmin.tools.importers.preview import DocumentError

# Text that may precede `curl`: a prompt, sudo, variable assignments, or the backtick of inline code.
CURL_LINE = re.compile(
    r"^(?![ \t]*+#)[ \t]*+(?:[^\n'\"]{0,120}?[$>%#\u276f\u279c][ \t]*+)??"
    r"`?(?:sudo +|\w++=\S*+ +){0,9}(?=curl(?:\.exe)?\s)",
    re.I | re.M,
)
ROOT_PROMPT = re.compile(r"\A\s*+# *(?=curl\s+(?:-|\S*/))")
DOCUMENT_START = re.compile(
    r"""\A\s*+(?:\{|\[\s*+[]{])|^[- ]{0,4}["']?(?:openapi|swagger|paths|tools|name)["']?:""", re.M
)
TEXT_BETWEEN_FENCES = re.compile(r"^ *(?:```|~~~) *$.*?(?:^ *(?:```|~~~)\w*|\Z)", re.M | re.S)
HEREDOC = re.compile(r"""["']?@-["']?([^<]{0,500}+)<<-? *["']?(\w++)["']?.*+\n((?s:.*?))(?:\n[ \t]*+\2 *+$|\Z)""", re.M)
TOKEN = re.compile(
    r"""(?P<continuation>[\\`^][ \t]*+\n)
      | (?P<end>\n\s*+(?![-'"]|https?:)|;(?!\S)|(?<!\S)(?:&&?(?!\S)|\#.*)|(?<!\S)(?:\||\d?>|<<))
      | (?P<space>[^\S\n]++|\n\s*+|(?<!\S)\\[ ]++(?=-))
      | \$'(?P<ansi>(?:[^'\\]|\\[\s\S])*+)'
      | '(?P<single>[^']*+)'
      | "(?P<double>(?:[^"\\]|\\[\s\S])*+)"
      | (?<!\S)[‘“](?P<typeset>[^\n‘“]*?)[’”](?!\S)
      | \\(?P<escaped>.)
      | (?P<unclosed>['"])
      | (?P<bare>[\w/:.=-]++|.)
    """,
    re.X,
)
DOUBLE_QUOTED_ESCAPE = re.compile(r'\\(?:\n|([\\"$`]))')
ANSI_ESCAPE = re.compile(r"(?:\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}))+|(?:\\u[0-9a-fA-F]{4})+|\\[nrt\\'\"]")
CARET_ESCAPE = re.compile(r"\^\n?([\s\S])")


def extract_commands(text: str) -> str:
    """Return the curl commands in text copied from a terminal or a page, or an empty string if there are none."""
    if DOCUMENT_START.search(text):  # whose descriptions may quote curl
        return ""
    text = ROOT_PROMPT.sub("", text)
    if not (first_match := CURL_LINE.search(text)):
        return ""
    text = CURL_LINE.sub("", TEXT_BETWEEN_FENCES.sub("", text[first_match.start() :]))
    text = re.sub(r"(?m)^>+ ", "", text)  # the prompt of a continued line
    return text.rstrip().removesuffix("`") if "`" in first_match[0] else text


def split_curl_commands(text: str) -> list[list[str]]:
    """Return the arguments of each curl command. Other commands, such as a trailing `| jq`, are ignored."""
    text = HEREDOC.sub(lambda match: shlex.quote(match[3]) + match[1], text)
    if '^"' in text:  # as browsers write it for cmd; without the carets, it reads as it would in bash
        text = CARET_ESCAPE.sub(r"\1", text)
    return [words[1:] for words in _split_commands(text) if words and words[0].lower() in ("curl", "curl.exe")]


def _split_commands(text: str) -> list[list[str]]:
    commands: list[list[list[str]]] = [[]]
    is_in_word = False
    for token in TOKEN.finditer(text):
        kind = str(token.lastgroup)
        if kind == "unclosed":
            line, column = text.count("\n", 0, token.start()) + 1, token.start() - text.rfind("\n", 0, token.start())
            message = _("The quote at line %(line)d, column %(column)d is never closed.")
            raise DocumentError(message % {"line": line, "column": column})
        if kind in ("end", "space"):
            is_in_word = False
            commands += [[]] * (kind == "end")
        elif kind != "continuation":
            commands[-1] += [[]] * (not is_in_word)
            commands[-1][-1].append(_unquote_token(kind, token[kind]))
            is_in_word = True
    return [["".join(word) for word in words] for words in commands]


def _unquote_token(kind: str, text: str) -> str:
    if kind == "double":
        return DOUBLE_QUOTED_ESCAPE.sub(r"\1", text)
    return ANSI_ESCAPE.sub(_decode_escapes, text) if kind == "ansi" else text


def _decode_escapes(escapes: re.Match[str]) -> str:
    """A run of escapes stands for UTF-16 units or for UTF-8 bytes."""
    code_units = escapes[0].encode().decode("unicode_escape")
    if escapes[0].startswith("\\u"):
        return to_well_formed(code_units)
    return code_units.encode("latin-1").decode(errors="replace")
