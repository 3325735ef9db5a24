"""A fake DOM element, and a sample reply."""

from html.parser import HTMLParser


class FakeElement(HTMLParser):
    """A tree of `[tag, attributes, *children]` that applies patches as patch.js does."""

    def __init__(self, html=""):
        super().__init__()
        self.root = ["", []]
        self.apply_patches([[0, html]])

    def apply_patches(self, patches):
        for depth, html, *removal in patches:
            parent = self.root
            for _ in range(depth):
                parent = parent[-1]
            node_count, unit_count = removal or (0, 0)
            del parent[len(parent) - node_count :]
            if unit_count:
                parent[-1] = parent[-1].encode("utf-16-le")[: -2 * unit_count].decode("utf-16-le")
                if not parent[-1]:
                    parent.pop()
            self.path = [parent]
            self.feed(html)
            self.close()
            assert self.path == [parent]

    def handle_starttag(self, tag, attrs):
        self.path[-1].append(element := [tag, attrs])
        self.path.append(element)

    def handle_endtag(self, tag):
        assert self.path.pop()[0] == tag

    def handle_data(self, data):
        parent = self.path[-1]
        if len(parent) > 2 and isinstance(parent[-1], str):
            parent[-1] += data
        else:
            parent.append(data)


def split_chunks(text, chunk_size):
    return [text[start : start + chunk_size] for start in range(0, len(text), chunk_size)]


SAMPLE_MARKDOWN = r"""# Trip budget 🙂

**$3** rose to $7bn, and $x^2$ is a `List<int>` & "more"[^1]. See www.example.org or [the docs](https://example.org).

1. Book
   - [x] flights
   - [ ] a *quiet* hotel

2. Pack ~~lightly~~

| City | Nights |
|:--|--:|
| Lisbon<br>Porto | 3 |
| Faro | 12 |

> Quoted, with ![a map](https://example.org/map.png)

```python
def total(nights: int) -> float:
    return nights * 80.5  # "euros" <3
```

\[
\begin{aligned} a &= \frac{1}{2} \sum_{i=1}^n x_i \\ b &= \boxed{\mathbf{v}} \end{aligned}
\]

[^1]: A note.
"""
