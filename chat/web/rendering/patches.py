"""The difference between two renderings, as edits to the end of a page's element. static/js/patch.js applies them.

A patch is `[depth, html]` or `[depth, html, nodes, characters]`: go to the last child `depth` times, remove that many
nodes and then that many UTF-16 units of text from its end, and append the HTML. Nothing counts from the start, so a
patch does not depend on what came earlier in the answer.
"""

import re
from bisect import bisect_left
from html import unescape

type Patch = list[int | str]

TOKEN = re.compile(r"<math.*?</math>|<[^>]*>|[^<]+", re.S)


def get_common_prefix_length(old: str, new: str) -> int:
    """Bisect with `startswith`, which compares in C and is faster than a loop over the characters."""
    return bisect_left(range(min(len(old), len(new))), True, key=lambda index: not new.startswith(old[: index + 1]))


def compute_patches(old: str, new: str) -> tuple[list[Patch], int]:
    """Return the patches that turn `old` into `new`, and the length of the prefix of `old` that they preserve."""
    if old == new:
        return [], len(old)
    start, depth = _find_first_change(old, new)
    removed, *removed_from_ancestors = _group_by_ancestor(TOKEN.findall(old, start))
    added, *added_to_ancestors = _group_by_ancestor(TOKEN.findall(new, start))
    character_count = 0
    if removed and added and removed[0][0] != "<" and added[0][0] != "<":
        text = removed.pop(0)
        common_length = _get_common_text_length(text, added[0])
        character_count = len(unescape(text[common_length:]).encode("utf-16-le")) // 2
        start, added[0] = start + common_length, added[0][common_length:]
    # Patches descend through last children, so first remove the nodes after the changed element, outermost first.
    patches: list[Patch] = [
        [depth - distance, "", len(nodes), 0] for distance, nodes in enumerate(removed_from_ancestors, 1) if nodes
    ]
    patches.reverse()
    if removed or character_count:
        patches.append([depth, "".join(added), len(removed), character_count])
    elif html := "".join(added):
        patches.append([depth, html])
    patches += [[depth - distance, "".join(nodes)] for distance, nodes in enumerate(added_to_ancestors, 1) if nodes]
    return patches, start


def _get_depth_change(token: str) -> int:
    if token[0] != "<" or token.endswith("/>") or token.startswith("<math"):
        return 0
    return -1 if token[1] == "/" else 1


def _find_first_change(old: str, new: str) -> tuple[int, int]:
    """Return the offset and depth of the first tag or text that differs."""
    common_length = get_common_prefix_length(old, new)
    offset = depth = 0
    for token in TOKEN.findall(old):
        end = offset + len(token)
        if end > common_length or (end == common_length and token[0] != "<" and not new.startswith("<", end)):
            break
        offset, depth = end, depth + _get_depth_change(token)
    return offset, depth


def _get_common_text_length(old: str, new: str) -> int:
    common_length = get_common_prefix_length(old, new)
    entity_offset = old.rfind("&", 0, common_length)
    return entity_offset if entity_offset > old.rfind(";", 0, common_length) else common_length


def _group_by_ancestor(tokens: list[str]) -> list[list[str]]:
    """Return the HTML of the remaining nodes in the element where `tokens` start, then in each of its ancestors."""
    groups: list[list[list[str]]] = [[]]
    level = 0
    for token in tokens:
        depth_change = _get_depth_change(token)
        if level + depth_change < 0:
            groups.append([])
            continue
        if not level:
            groups[-1].append([])
        groups[-1][-1].append(token)
        level += depth_change
    return [["".join(node) for node in nodes] for nodes in groups]
