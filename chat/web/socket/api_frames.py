"""The socket's frames for programs: plain text and the API's own objects, with no HTML."""

from chat.conversations import transcript
from chat.llm.reply import Delta
from chat.models import Conversation, Run
from chat.runs import error_messages
from chat.web.api.serializers import RunSerializer, serialize_messages
from chat.web.socket.watcher import Frame


class JsonPresenter:
    def __init__(self) -> None:
        self._draft_id = 0
        self._frame_type = "delta"
        self._last_state: Frame = None

    def begin_draft(self, draft_id: int, parent_id: int) -> None:
        self._draft_id, self._frame_type = draft_id, "draft"

    def is_costly(self, deltas: list[Delta]) -> bool:
        return False

    def build_delta_frame(self, deltas: list[Delta]) -> Frame:
        frame_type, self._frame_type = self._frame_type, "delta"
        return {"type": frame_type, "model_call": self._draft_id, "deltas": [delta._asdict() for delta in deltas]}

    def build_state_frame(self, conversation: Conversation, run: Run | None) -> Frame:
        tree = transcript.MessageTree(conversation.pk)
        turn_ids = [
            pk for pk in tree.get_path(conversation.leaf_id) if run and run.question_id and pk >= run.question_id
        ]
        message_ids = transcript.select_newest_by_size(turn_ids)
        state = {
            "type": "state",
            "run": RunSerializer().to_representation(run) if run else None,
            "messages": serialize_messages(transcript.load_display_messages(message_ids), tree),
            "omitted_message_count": len(turn_ids) - len(message_ids),
        }
        if state == self._last_state:
            return None
        self._last_state = state
        return state

    def build_storage_error_frame(self) -> Frame:
        self._last_state = None
        return {"type": "error", "detail": str(error_messages.FAILURE_MESSAGES["storage"])}
