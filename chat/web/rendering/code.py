"""Syntax highlighting for code blocks, with CSS classes that prose.css styles."""

import time
from functools import cache, lru_cache
from html import escape
from itertools import groupby

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import get_language, gettext
lazy from pygments.lexer import Lexer
lazy from pygments.lexers import get_all_lexers, get_lexer_by_name

from chat.web.rendering.preprocessor import sanitize_text
from chat.web.template_tags import render_icon

# Lexers run regular expressions on untrusted text, so only widely used ones are allowed, within size limits.
LANGUAGES = """
    bash batch c clojure cmake console cpp csharp css dart diff django docker elixir erlang fortran fsharp go graphql
    groovy haskell hcl html http ini java javascript json jsx julia kotlin latex lua make markdown matlab mysql nasm
    nginx nix objective-c ocaml pascal perl php postgresql powershell properties protobuf pycon python r ruby rust
    scala scheme scss solidity sql swift terraform toml tsql tsx typescript vbnet vue xml yaml zig
"""
ALIASES = {"yml": "yaml", "jsonc": "json", "json5": "json"}
MAX_CHARACTERS = 150_000
MAX_LINE_LENGTH = 2_000
SECONDS_PER_CHARACTER = 2e-5  # several times what a lexer needs unless it is backtracking
TOKEN_CLASSES = {
    "Comment.Preproc": "keyword",
    "Comment": "comment",
    "Generic.Deleted": "deleted",
    "Generic.Inserted": "inserted",
    "Generic.Heading": "name",
    "Generic.Subheading": "name",
    "Generic.Prompt": "comment",
    "Keyword.Constant": "constant",
    "Keyword": "keyword",
    "Literal.Number": "constant",
    "Literal.String": "string",
    "Name.Attribute": "constant",
    "Name.Builtin": "constant",
    "Name.Class": "name",
    "Name.Decorator": "name",
    "Name.Function": "name",
    "Name.Tag": "name",
    "Operator.Word": "keyword",
}


def highlight_code(code: str, language: str) -> SafeString:
    """Render `code` under a header with its language and a Copy button."""
    return render_code_block(sanitize_text(code), language, highlight=True)


def render_code_block(code: str, language: str, *, highlight: bool) -> SafeString:
    if highlight and (name := _get_lexer_names().get(language.lower())) and _is_within_lexer_limits(code, name):
        body = f'<code class="coloured">{_highlight_tokens(code, name)}</code>'
    else:
        body = f"<code>{escape(code, quote=False)}</code>"
    header = f"<span>{escape(language)}</span>{_render_copy_button(get_language())}"
    return mark_safe(
        f'<div class="code-block"><div class="code-header">{header}</div><pre tabindex="0">{body}</pre></div>'
    )


@cache
def _render_copy_button(interface_language: str) -> str:
    button = '<button type="button" class="button ghost small" data-copy>{}{}</button>'
    return format_html(button, render_icon("copy"), gettext("Copy"))


def _is_within_lexer_limits(code: str, lexer_name: str) -> bool:
    if len(code) > MAX_CHARACTERS:
        return False
    return lexer_name == "json" or max(map(len, code.split("\n"))) <= MAX_LINE_LENGTH  # JSON's lexer never backtracks


@cache
def _get_lexer_names() -> dict[str, str]:
    allowed_names = set(LANGUAGES.split())
    allowed_aliases = (
        aliases for _, aliases, _, _ in get_all_lexers(plugins=False) if allowed_names.intersection(aliases)
    )
    return {alias: aliases[0] for aliases in allowed_aliases for alias in aliases} | ALIASES


@cache
def _get_lexer(name: str) -> Lexer:
    return get_lexer_by_name(name, stripnl=False, startinline=True)


@cache
def _get_token_class(token_type: object) -> str:
    return next(
        (css_class for prefix, css_class in TOKEN_CLASSES.items() if str(token_type).startswith(f"Token.{prefix}")), ""
    )


@lru_cache(maxsize=64)
def _highlight_tokens(code: str, lexer_name: str) -> str:
    tokens = _get_lexer(lexer_name).get_tokens(code)
    deadline = time.thread_time() + 0.25 + len(code) * SECONDS_PER_CHARACTER
    fragments, offset = [], 0
    for css_class, group in groupby(
        tokens, lambda token: _get_token_class(token[0]) if time.thread_time() < deadline else None
    ):
        if css_class is None:
            break
        text = "".join(value for _, value in group)[: len(code) - offset]  # lexers add a final newline
        if not code.startswith(text, offset):
            break
        offset += len(text)
        text = escape(text, quote=False)
        fragments.append(f'<span class="{css_class}">{text}</span>' if css_class and text else text)
    return "".join(fragments) + escape(code[offset:], quote=False)
