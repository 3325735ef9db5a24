"""Markdown to HTML that is safe to show whoever wrote it.

comrak escapes all text, so every `<` in its output starts one of its own tags. One pass over that output does the rest.
"""

import re
import time
from functools import cache
from html import escape, unescape

import comrak
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext

from chat.web.rendering.code import MAX_CHARACTERS, render_code_block
from chat.web.rendering.literals import restore_literals
from chat.web.rendering.mathml import to_mathml
from chat.web.rendering.preprocessor import BRACKET, GUARD, is_safe_to_autolink, preprocess_markdown, sanitize_text

OPTIONS = comrak.RenderOptions()
OPTIONS.escape = OPTIONS.hardbreaks = OPTIONS.compact_html = True

# `HtmlRewriter.rewrite_NAME` handles the outer group NAME.
REWRITABLE_HTML = re.compile(
    r"""(?=[<&\[])(?:
      (?P<block><pre><code(?:[ ]class="language-(?P<language>[^"]*)")?[^>]*>(?P<code>[^<]*)</code></pre>)
    | (?P<literal><code>[^<]*</code>)
    | (?P<formula><span[ ]data-math-style="(?P<style>\w+)">(?P<latex>[^<]*)</span>)
    | (?P<link><a[ ]href="(?P<href>[^"]*)"(?P<title>[^>]*)>)
    | (?P<link_end></a>)
    | (?P<image><img[ ]src="(?P<src>[^"]*)"[ ]alt="(?P<alt>[^"]*)"[^>]*>)
    | (?P<checkbox><input[^>]*>)
    | (?P<table></?table>)
    | (?P<line_break>&lt;(?i:br)[ ]?/?&gt;)
    | (?P<footnote>\[\^(?P<number>\d{1,3})\](?P<colon>:)?)
    )""",
    re.X,
)
SAFE_URL = re.compile(r"https?://|mailto:|tel:", re.I)
PRICE = re.compile(r"\d[\d.,]*\w*[,.;]? [^\W\d_]{2,}[^\\^_={}]*")  # the text between the signs in "$5 or US$ 6"
SHELL_VARIABLE = re.compile(r"\{?[A-Z_]{2}[\w/.}-]*[/:]")  # the same in "$HOME/$USER"
ONLY_END_TAGS = re.compile(r"(?:</\w+>)*")
FORMULA_BUDGET = 60_000  # characters of LaTeX typeset in one text, which bounds the time that it takes
FORMULA_OVERHEAD = 15
HIGHLIGHT_TIMEOUT_SECONDS = 1.0  # for all the code in one text


def render_markdown(text: str) -> SafeString:
    """Time and memory grow with `text`, so callers pass one segment at a time: see `segments.split_markdown`."""
    return mark_safe(to_html(sanitize_text(text)))


def to_html(text: str, max_highlight_characters: int = MAX_CHARACTERS) -> str:
    """Render `text`, which must have passed through `sanitize_text`."""
    extensions = _build_extensions(autolink=is_safe_to_autolink(text))
    html = restore_literals(
        comrak.render_markdown(preprocess_markdown(text), extension_options=extensions, render_options=OPTIONS)
    )
    rewriter = HtmlRewriter(max_highlight_characters, ends_with_fence=text.rstrip().endswith(("```", "~~~")))
    return REWRITABLE_HTML.sub(rewriter.rewrite_match, html.replace(GUARD, "")).replace(BRACKET, "[")


@cache
def _build_extensions(*, autolink: bool) -> comrak.ExtensionOptions:
    extensions = comrak.ExtensionOptions()
    extensions.autolink = autolink
    extensions.strikethrough = extensions.table = extensions.tasklist = True
    extensions.math_dollars = extensions.math_latex = extensions.cjk_friendly_emphasis = True
    return extensions


class HtmlRewriter:
    def __init__(self, max_highlight_characters: int, ends_with_fence: bool) -> None:
        self.max_highlight_characters = max_highlight_characters
        self.ends_with_fence = ends_with_fence
        self.open_links: list[str] = []  # the end tag that each one needs
        self.formula_budget = FORMULA_BUDGET
        self.highlight_deadline = time.monotonic() + HIGHLIGHT_TIMEOUT_SECONDS

    def rewrite_match(self, match: re.Match[str]) -> str:
        return getattr(self, f"rewrite_{match.lastgroup}")(match)

    def rewrite_block(self, match: re.Match[str]) -> str:
        code, language = _restore_source(match["code"]).removesuffix("\n"), _restore_source(match["language"] or "")
        is_unclosed = not self.ends_with_fence and ONLY_END_TAGS.fullmatch(match.string, match.end())
        if language == "math" and not is_unclosed and (formula := self._typeset_formula(code, is_display_mode=True)):
            return formula
        is_within_budget = len(code) <= self.max_highlight_characters and time.monotonic() < self.highlight_deadline
        return render_code_block(code, language, highlight=is_within_budget and not is_unclosed)

    def rewrite_literal(self, match: re.Match[str]) -> str:
        return match[0].replace(BRACKET, "\\[")

    def rewrite_formula(self, match: re.Match[str]) -> str:
        is_display_mode = match["style"] == "display"
        if not is_display_mode and (PRICE.fullmatch(match["latex"]) or SHELL_VARIABLE.fullmatch(match["latex"])):
            return f"${match['latex']}$"
        return (
            self._typeset_formula(_restore_source(match["latex"]), is_display_mode) or f"<code>{match['latex']}</code>"
        )

    def rewrite_link(self, match: re.Match[str]) -> str:
        is_allowed = SAFE_URL.match(match["href"]) and not self.open_links
        self.open_links.append("</a>" if is_allowed else "")
        return _build_anchor_tag(match["href"], match["title"]) if is_allowed else ""

    def rewrite_link_end(self, match: re.Match[str]) -> str:
        return self.open_links.pop()

    def rewrite_image(self, match: re.Match[str]) -> str:
        """Render an image as a link, since loading it would send its host any data that the model put in the URL."""
        label = match["alt"] or match["src"][:200].partition("&")[0]
        if self.open_links or not SAFE_URL.match(match["src"]):
            return label
        return _build_anchor_tag(match["src"], ' class="image-link"') + f"{label}</a>"

    def rewrite_checkbox(self, match: re.Match[str]) -> str:
        state, label = (" checked", gettext("Done")) if "checked" in match[0] else ("", gettext("Not done"))
        return f'<input type="checkbox" disabled{state} aria-label="{escape(label)}" />'

    def rewrite_table(self, match: re.Match[str]) -> str:
        return '<div class="table-scroll" tabindex="0"><table>' if match[0] == "<table>" else "</table></div>"

    def rewrite_line_break(self, match: re.Match[str]) -> str:
        return "<br />"

    def rewrite_footnote(self, match: re.Match[str]) -> str:
        """Footnote markers get no ids or links, which would collide between the replies on a page."""
        starts_note = match.string.endswith(("<p>", "<br />"), 0, match.start())
        return f"<sup>{match['number']}</sup>{'' if starts_note else match['colon'] or ''}"

    def _typeset_formula(self, latex: str, is_display_mode: bool) -> str | None:
        self.formula_budget -= len(latex) + FORMULA_OVERHEAD
        return to_mathml(latex, is_display_mode) if self.formula_budget >= 0 else None


def _restore_source(html: str) -> str:
    return unescape(html).replace(BRACKET, "\\[")


def _build_anchor_tag(url: str, attributes: str) -> str:
    return f'<a href="{url}"{attributes} target="_blank" rel="noopener noreferrer nofollow">'
