"""Streams every conversation that matches a filter, with `BATCH_SIZE` of them in memory at a time."""

from collections.abc import Iterator

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from rest_framework.exceptions import ValidationError

from chat.conversations import search
from chat.models import Conversation
from tooladmin.logs import filters
from tooladmin.logs.export import dataset, spreadsheet
from tooladmin.logs.export.records import ConversationRecord, load_records
from tooladmin.models.audit import AuditEntry

FORMATS = {
    "csv": (spreadsheet.encode_chunks, "text/csv; charset=utf-8"),
    "jsonl": (dataset.encode_chunks, "application/jsonl; charset=utf-8"),
}
IDS_PER_QUERY = 5000
BATCH_SIZE = 20


def stream_export(reader: User, filter_values: filters.FilterValues, export_format: str) -> StreamingHttpResponse:
    if "erased" in filter_values:
        raise ValidationError({"erased": [_("Erased conversations have no content to export.")]})
    filter_values = {name: value for name, value in filter_values.items() if name != "before"}
    AuditEntry.record(
        reader, "log.exported", export_format, **{name: str(value) for name, value in filter_values.items()}
    )
    conversations = filters.filter_conversations(filter_values)
    if search_query := filter_values.get("q"):
        conversations = conversations.filter(search.build_search_filter(search_query))
    encode_chunks, content_type = FORMATS[export_format]
    disposition = content_disposition_header(True, f"conversations-{timezone.localdate()}.{export_format}")
    headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
    return StreamingHttpResponse(encode_chunks(_load_batches(conversations)), content_type, headers=headers)


def _load_batches(conversations: QuerySet[Conversation]) -> Iterator[list[ConversationRecord]]:
    """No cursor stays open, since a slow download would then block SQLite's WAL checkpoints."""
    remaining = conversations
    while conversation_ids := list(remaining.order_by("-pk").values_list("pk", flat=True)[:IDS_PER_QUERY]):
        for start in range(0, len(conversation_ids), BATCH_SIZE):
            yield load_records(conversation_ids[start : start + BATCH_SIZE])
        remaining = conversations.filter(pk__lt=conversation_ids[-1])
