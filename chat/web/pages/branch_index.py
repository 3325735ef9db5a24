"""The current branch of a conversation, split into turns: a question and the replies that follow it."""

from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise

from django.db.models import QuerySet

from chat.conversations.transcript import MessageTree
from chat.models import Message
from chat.models.compiled_queries import compile_query


class BranchIndex(MessageTree):
    """A message tree that loads incrementally, since messages are only appended and never change."""

    def __init__(self, conversation_id: int) -> None:
        self._conversation_id = conversation_id
        self._question_ids: set[int] = set()
        self.parents = {}
        self.children = defaultdict(list)
        self.newest_id = 0
        self.path: list[int] = []
        self._turn_start_indexes: list[int] = []  # into `path`

    def load_new_messages(self) -> None:
        for pk, parent_id, role in _query_new_messages(self._conversation_id, self.newest_id):
            self.parents[pk] = parent_id
            self.children[parent_id].append(pk)
            if role == Message.Role.USER:
                self._question_ids.add(pk)
            self.newest_id = pk

    def select_branch(self, leaf_id: int | None) -> None:
        self.path = self.get_path(leaf_id) if leaf_id in self.parents else []
        self._turn_start_indexes = [
            index for index, pk in enumerate(self.path) if not index or pk in self._question_ids
        ]

    @property
    def turn_count(self) -> int:
        return len(self._turn_start_indexes)

    def get_turns(self, turn_range: range) -> list[list[int]]:
        boundaries = [*self._turn_start_indexes, len(self.path)][turn_range.start : turn_range.stop + 1]
        return [self.path[start:stop] for start, stop in pairwise(boundaries)]

    def get_turn_index(self, message_index: int) -> int:
        """Return the index of the turn that contains `path[message_index]`."""
        return max(0, bisect_right(self._turn_start_indexes, message_index) - 1)

    def get_question_id(self, turn_index: int) -> int:
        return self.path[self._turn_start_indexes[turn_index]]


@compile_query
def _query_new_messages(conversation_id: int, after_id: int) -> QuerySet[Message, tuple[int, int | None, str]]:
    messages = Message.objects.filter(conversation=conversation_id, pk__gt=after_id)
    return messages.order_by("pk").values_list("pk", "parent_id", "role")


def format_cursor(branch_index: BranchIndex) -> str:
    return f"leaf={branch_index.path[-1] if branch_index.path else 0}&newest={branch_index.newest_id}"
