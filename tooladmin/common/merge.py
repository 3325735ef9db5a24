"""Three-way merge of a form's values ("mine") with the stored ones ("theirs"), given those at page load ("base")."""

import json
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from chat.core.field_errors import FieldPath
from chat.llm.parts import Json


@dataclass(frozen=True)
class FieldConflict:
    path: FieldPath
    mine: Any
    theirs: Any

    @property
    def key(self) -> str:
        """The name of its radio buttons. It depends on `theirs`, so a choice does not overwrite a later change."""
        return "conflict-" + sha256(json.dumps([self.path, self.theirs]).encode()).hexdigest()[:16]


@dataclass
class Merge:
    set_fields: Container[str] = ()  # lists that are merged as additions and removals
    nested_fields: Container[str] = ()  # objects that are merged key by key; None stands for an absent key
    choices: Mapping[str, Any] = field(default_factory=dict)  # "mine" or "theirs", by `FieldConflict.key`
    conflicts: list[FieldConflict] = field(default_factory=list)

    @property
    def is_resolved(self) -> bool:
        return all(self.choices.get(conflict.key) in ("mine", "theirs") for conflict in self.conflicts)

    def get_changes(self, base: Json, mine: Json, theirs: Json) -> Json:
        """Return the fields to save, and fill `conflicts`. A field that is not in `theirs` is passed through."""
        merged = {
            name: self._merge_field(name, base.get(name), mine[name], theirs[name]) for name in mine if name in theirs
        }
        return {
            name: value
            for name, value in (mine | merged).items()
            if name not in theirs or not _is_equal(value, theirs[name])
        }

    def _merge_field(self, name: str, base: Any, mine: Any, theirs: Any) -> Any:
        if name in self.set_fields:
            return merge_sets(base or [], mine, theirs)
        if name not in self.nested_fields:
            return self._merge_value((name,), base, mine, theirs)
        merged = {
            key: self._merge_value((name, key), (base or {}).get(key), mine.get(key), theirs.get(key))
            for key in theirs | mine
        }
        return {key: value for key, value in merged.items() if value is not None}

    def _merge_value(self, path: FieldPath, base: Any, mine: Any, theirs: Any) -> Any:
        sort_keys = len(path) > 1  # a form rebuilds nested values in its own key order
        if _is_equal(mine, base, sort_keys) or _is_equal(mine, theirs, sort_keys):
            return theirs
        if _is_equal(theirs, base, sort_keys):
            return mine
        self.conflicts.append(conflict := FieldConflict(path, mine, theirs))
        return theirs if self.choices.get(conflict.key) == "theirs" else mine


def merge_sets[T](base: list[T], mine: list[T], theirs: list[T]) -> list[T]:
    """Return `theirs`, in its order, with the additions and removals that lead from `base` to `mine`."""
    removed, existing = set(base) - set(mine), {*base, *theirs}
    return [item for item in theirs if item not in removed] + [item for item in mine if item not in existing]


def _is_equal(first: Any, second: Any, sort_keys: bool = False) -> bool:
    """Compare as JSON text: 1 differs from true, and the order of a schema's keys reaches the model."""
    return json.dumps(first, sort_keys=sort_keys) == json.dumps(second, sort_keys=sort_keys)
