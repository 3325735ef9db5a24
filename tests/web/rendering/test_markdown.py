import re
from html import unescape

import pytest
from django.utils.html import strip_tags
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.web.rendering import segments
from chat.web.rendering.code import highlight_code
from chat.web.rendering.markdown import render_markdown
from tests.web.rendering.support import FakeElement

INJECTION_PAYLOADS = [
    "<script>alert(1)</script>",
    '<div hx-get="/x" onclick="x">',
    "[a](javascript:alert(1))",
    "[a](JaVa&#x53;cript:x)",
    "[a](data:image/png;base64,AA)",
    "[a](/accounts/logout/)",
    "<vbscript:x>",
    "![a](https://example.org/a.png)",
    '[a](https://example.org "<br>[^1]\\" onclick=x")',
    r"$\text{<script>x</script>}$",
    r"$\text{&#x3C;img src=x&#x3E;}$",
    r"$\href{javascript:x}{a}$",
    r"$\style{color:red}{a} \class{toast}{a} \color{red}{a} \fbox{a}$",
    r'$\hspace{" onclick="x}$',
    '```"><script>\nx\n```',
    "```html\n<script>x</script>\n```",
]


def iterate_elements(node):
    for child in node[2:]:
        if isinstance(child, list):
            yield child[0], dict(child[1])
            yield from iterate_elements(child)


def assert_inert(html):
    for tag, attributes in iterate_elements(FakeElement(html).root):
        assert tag not in ("script", "img", "iframe", "style", "form")
        assert not [name for name in attributes if re.match("on|hx-|style$|src$|id$", name)]
        if "href" in attributes and tag != "use":
            assert tag == "a" and re.match("https?://|mailto:", attributes["href"])


@pytest.mark.parametrize("text", INJECTION_PAYLOADS)
def test_injection_payload_is_inert(text):
    assert_inert(render_markdown(text))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*INJECTION_PAYLOADS, *'\n`$[]()|*\\"<> ', "![", "\n|-|\n"]), max_size=12))
def test_combined_injection_payloads_are_inert(fragments):
    assert_inert(render_markdown("".join(fragments)))


def test_prices_are_not_typeset_as_formulas():
    html = render_markdown("**$3** rose to $7bn, and $x^2$")
    assert html.startswith("<p><strong>$3</strong> rose to $7bn, and <math")
    assert "<msup><mi>x</mi><mn>2</mn></msup>" in html


@pytest.mark.parametrize("text", ["$5 or $6", "$5-$10", "$5 and US$ 6", "5$ or 6$", "$HOME and $PATH"])
def test_dollar_signs_outside_formulas_are_preserved(text):
    assert render_markdown(text) == f"<p>{text}</p>"


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ("$a_1$", "inline"),
        (r"\(a_1\)", "inline"),
        ("$$a_1$$", "block"),
        (r"\[ a_1 \]", "block"),
        ("$$\na_1\n=\nb\n- c\n$$", "block"),
        ("- so\n  \\[\n  a_1\n  + c\n  \\]", "block"),
        ("```math\na_1\n```", "block"),
    ],
)
def test_every_formula_syntax_is_typeset(text, mode):
    assert re.search(f'<math display="{mode}".*<msub><mi>a</mi><mn>1</mn></msub>', render_markdown(text))


def test_escaped_brackets_around_words_are_brackets():
    assert render_markdown(r"See \[1\] and `\[2\]`") == r"<p>See [1] and <code>\[2\]</code></p>"


@pytest.mark.parametrize("latex", [r"x^", r"\def\a{\a\a}\a", "{" * 900 + "x" + "}" * 900])
def test_a_formula_that_cannot_be_typeset_shows_its_source(latex):
    assert render_markdown(f"${latex}$") == f"<p><code>{latex}</code></p>"


def test_excess_unclosed_formulas_are_rendered_as_text():
    assert render_markdown(r"\( " * 600) == "<p>" + (r"\( " * 600).strip() + "</p>"


def test_a_table_keeps_its_text_and_breaks_lines():
    html = render_markdown("|a|b|c|d|\n|-|-|-|-|\n|List<int>|SKU:AB|one<br>two|`<br>`|")
    assert html.startswith('<div class="table-scroll" tabindex="0"><table>')
    assert "<td>List&lt;int&gt;</td><td>SKU:AB</td><td>one<br />two</td><td><code>&lt;br&gt;</code></td>" in html


def test_markdown_after_a_tag_is_still_markdown():
    assert render_markdown("<think>\n**a**") == "<p>&lt;think&gt;<br /><strong>a</strong></p>"


def test_an_image_is_a_link_and_links_do_not_nest():
    assert re.fullmatch('<p><a href="https://a.b/c" [^>]*>map</a></p>', render_markdown("![map](https://a.b/c)"))
    assert re.fullmatch(
        '<p><a href="https://d.e" [^>]*>map</a></p>', render_markdown("[![map](https://a.b/c)](https://d.e)")
    )


def test_footnotes_are_rendered_inline():
    assert render_markdown("Yes[^1].\n\n[^1]: Source") == "<p>Yes<sup>1</sup>.</p><p><sup>1</sup> Source</p>"


def test_tasks_are_labelled():
    assert 'disabled checked aria-label="Done"' in render_markdown("- [x] a")


def test_code_is_highlighted_once_its_block_closes():
    assert '<span class="keyword">if</span>' in render_markdown("```py\nif a: b\n```")
    assert "<code>if a: b</code>" in render_markdown("```py\nif a: b\n")


@pytest.mark.parametrize("language", ["json", "python", "console", "php", "unheard-of"])
def test_highlighting_preserves_the_text(language):
    code = '\n\t{"a": 1}\n$ ls\n\nlast'
    assert strip_tags(highlight_code(code, language)) == f"{language}Copy{code}"


def test_nul_and_lone_surrogates_are_replaced():
    assert render_markdown("a\0b\ud83dc") == "<p>a�b�c</p>"
    assert "\ud83d" not in highlight_code('"\ud83d"', "json")


@pytest.mark.parametrize("text", ["|a" * 300 + "\n" + "|-" * 300 + "\n" + "a\n" * 1000, ">" * 5000])
def test_output_size_is_proportional_to_input(text):
    assert len(render_markdown(text)) < 10 * len(text)


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4",
        "a*b + c*d",
        "2**3**4",
        "(a+b)*(c+d)*e[0]*f",
        "длина*ширина*высота",
        "x*-1*y",
        "COUNT(*) and COUNT(*)",
        "src/*/tests/*/*.py",
        "1~5 or 6~10",
        "__init__.py calls __repr__",
        r"C:\Users\ann\.ssh and \\host\share",
        r"C:\Users\*.txt",
        "$HOME/$USER and $PATH:$HOME",
        "[error]: timeout",
    ],
)
def test_literal_characters_are_preserved(text):
    assert render_markdown(text) == f"<p>{text}</p>"
    assert render_markdown(f"`{text}`") == f"<p><code>{text}</code></p>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**A**pple", "<strong>A</strong>pple"),
        ("*two words*(note)", "<em>two words</em>(note)"),
        ("**2*3*4**", "<strong>2*3*4</strong>"),
        ("**1~5 or 6~10**", "<strong>1~5 or 6~10</strong>"),
        ("*yes*/*no*", "<em>yes</em>/<em>no</em>"),
        ("~~old~~", "<del>old</del>"),
        ("这是**重点**内容", "这是<strong>重点</strong>内容"),
    ],
)
def test_emphasis_beside_literal_characters_is_rendered(text, expected):
    assert render_markdown(text) == f"<p>{expected}</p>"


def test_literal_characters_in_a_url_are_preserved():
    assert 'href="https://a.b/~ann/__init__.py"' in render_markdown("https://a.b/~ann/__init__.py")


@pytest.mark.parametrize(
    ("row", "expected_cells"),
    [
        ("| `a || b` | or |", ["a || b", "or"]),
        ("`a | b` | or", ["a | b", "or"]),
        (r"| `a \| b` | or |", ["a | b", "or"]),
        ("| $P(a|b)$ | given |", ["P(a|b)", "given"]),
        ("| ` | ` |", ["`", "`"]),
        ("| or | a || b |", ["or", "a || b"]),
    ],
)
def test_table_row_keeps_all_its_text(row, expected_cells):
    html = render_markdown(f"| `x|y` | name |\n|---|---|\n{row}")
    assert [strip_tags(cell) for cell in re.findall("<t[hd]>(.*?)</t[hd]>", html)] == ["x|y", "name", *expected_cells]


@pytest.mark.parametrize("text", ["a@b.c " * 33_000, "a&#64;b.c " * 20_000, "http://a.b/" + ")" * 199_000], ids=len)
def test_line_that_would_crash_or_stall_autolinking_stays_text(text):
    assert render_markdown(text) == f"<p>{unescape(text).strip()}</p>"


@given(st.text("ab \n", max_size=200))
def test_segments_are_bounded_and_lose_nothing(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "SEGMENT_CHARACTERS", 20)
        chunks = list(segments.split_text(text))
    assert "".join(chunks) == text and max(map(len, chunks)) <= 20


def test_code_block_is_reopened_in_the_next_segment(monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_CHARACTERS", 20)
    chunks = list(segments.split_markdown("```sh\n# first one\n# second\n```\nDone with all."))
    assert chunks == ["```sh\n# first one\n", "```sh\n# second\n```\n", "Done with all."]
