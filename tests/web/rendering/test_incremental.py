import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.web.rendering import incremental
from chat.web.rendering.incremental import IncrementalRenderer
from chat.web.rendering.markdown import render_markdown, to_html
from chat.web.rendering.preprocessor import sanitize_text
from tests.web.rendering.support import SAMPLE_MARKDOWN, FakeElement, split_chunks

FRAGMENTS = [
    *[
        "word ",
        "two words, ",
        "слово",
        "🙂",
        " ",
        "  ",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "1",
        ". ",
        "www",
        ".org",
        "\0",
        "\t",
    ],
    *["*", "**", "_", "~~", "`", "$", "$$", "\\(", "\\)", "\\[", "\\]", "[", "]", "](http://a.b)", "![", "[^1]", "|"],
    *["&", "amp;", "<", "<br>", "<div>", '"', "\n- ", "\n1. ", "\n  - ", "\n> ", "\n# ", "\n---", "\n===", "- [x] "],
    *["\n```", "\n```py\n", "\n    ", "\n|a|b|\n|-|-|\n", "\n|c|d|", "\n- item one" * 5, "\nline" * 6, "so on " * 20],
]
LINE_BUILDERS = {
    "paragraphs": lambda index: f"word{index} " if index % 60 else "end.\n\n",
    "code": lambda index: f"{'    ' * (index % 3)}x{index} = f(*a[{index}])\n" if index else "Here:\n\n```python\n",
    "code in a list": lambda index: f"   x{index} = f(*a[{index}])\n" if index else "1. Here:\n   ```python\n",
    "list": lambda index: f"{index + 1}. **Item {index}** is here\n",
    "loose list": lambda index: f"- Item {index}\n  - a *detail*\n\n",
    "table": lambda index: f"| row {index} | `{index}` | $5 |\n" if index else "| a | b | c |\n|---|---|---|\n",
    "one paragraph": lambda index: f"some **bold {index}** words (and `code`) in snake_case [1] ",
    "quote": lambda index: f"> line {index} of a *long* quote\n",
}


def assert_matches_full_render(chunks, check_every=1):
    renderer, element, text = IncrementalRenderer(), FakeElement(), ""
    for index, chunk in enumerate(chunks):
        element.apply_patches(json.loads(json.dumps(renderer.feed(chunk))))
        text += chunk
        if index % check_every == 0 or index == len(chunks) - 1:
            assert (
                element.root == FakeElement(to_html(sanitize_text(text), incremental.MAX_HIGHLIGHT_CHARACTERS)).root
            ), text


@pytest.mark.parametrize("chunk_size", [1, 3, 7, 50])
def test_sample_matches_full_render_after_every_chunk(chunk_size):
    assert_matches_full_render(split_chunks(SAMPLE_MARKDOWN, chunk_size))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=5, max_size=40), st.integers(1, 25), st.sampled_from([20, 400]))
def test_any_text_in_any_chunks_matches_full_render(fragments, chunk_size, window_characters):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(incremental, "WINDOW_CHARACTERS", window_characters)
        assert_matches_full_render(split_chunks("".join(fragments), chunk_size))


@pytest.mark.parametrize("block_kind", LINE_BUILDERS)
@pytest.mark.parametrize("ending", ["\n```\n\nDone.", "\n\n- loose\n", "\n===\n"])
def test_long_block_matches_full_render_with_any_ending(block_kind, ending):
    assert_matches_full_render(
        split_chunks("".join(map(LINE_BUILDERS[block_kind], range(70))).rstrip("\n") + ending, 9), check_every=40
    )


@pytest.mark.parametrize("block_kind", LINE_BUILDERS)
def test_render_and_frame_sizes_are_bounded(block_kind, monkeypatch):
    rendered_sizes = []
    monkeypatch.setattr(
        incremental, "to_html", lambda text, limit: rendered_sizes.append(len(text)) or to_html(text, limit)
    )
    renderer = IncrementalRenderer()
    frame_sizes = [
        len(json.dumps(renderer.feed(chunk)))
        for chunk in split_chunks("".join(map(LINE_BUILDERS[block_kind], range(400))), 11)
    ]
    assert max(rendered_sizes) < 1200
    assert max(frame_sizes[20:]) < 300


def test_distant_opening_delimiter_is_closed():
    assert_matches_full_render(
        split_chunks("It is a *very " + "long (and) slow " * 100 + "aside* indeed", 13), check_every=50
    )


def test_plain_words_are_sent_immediately_without_markup():
    renderer = IncrementalRenderer()
    assert renderer.feed("One ") == [[0, "<p>One</p>"]]
    assert renderer.feed("two ") == [[1, " two"]]
    assert renderer.feed("three.\n\n") == [[1, " three."]]
    assert renderer.feed("Four") == [[0, "<p>Four</p>"]]


def test_link_definition_applies_to_later_blocks():
    assert_matches_full_render(split_chunks("[docs]: https://example.org\n\nFirst.\n\nSecond.\n\nSee [docs].", 4))


def test_long_code_block_is_highlighted_only_once_stored():
    text = "```python\n" + "print('hello')\n" * 500 + "```\n"
    assert "coloured" not in str(IncrementalRenderer().feed(text)) and "coloured" in render_markdown(text)


@pytest.mark.parametrize("chunk_size", [3000, 10**6])
def test_costly_text_is_rendered_within_limits_and_none_is_lost(chunk_size, monkeypatch):
    rendered_sizes, text = [], "*a <" * 250_000
    monkeypatch.setattr(
        incremental, "to_html", lambda text, limit: rendered_sizes.append(len(text)) or to_html(text, limit)
    )
    renderer, element = IncrementalRenderer(), FakeElement()
    for chunk in split_chunks(text, chunk_size):
        element.apply_patches(renderer.feed(chunk))
    assert sum(rendered_sizes) <= incremental.SEGMENT_CHARACTERS
    is_complete = "".join(paragraph[2] for paragraph in element.root[2:]) == text
    assert is_complete
