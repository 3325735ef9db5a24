"""Loads one page of the log in a constant number of queries."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import Count, IntegerField, Max, Min, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from chat.accounts.usernames import find_user
from chat.conversations import search
from chat.models import Assistant, Conversation, Feedback, Message, Run, ToolCall
from chat.tools.definition import MODEL_ERROR_STATUSES, TOOL_FAILURE_STATUSES
from tooladmin.common.pagination import PAGE_SIZE, Page, get_page_before
from tooladmin.logs import filters
from tooladmin.models.audit import AuditEntry
from tooladmin.models.review import Annotation, Flag


@dataclass(frozen=True, slots=True)
class LogEntry:
    conversation: Conversation  # with the counts that `get_annotated_conversations` adds
    hit: search.Hit | None
    assistants: list[Assistant]
    anchor: str  # the query string and fragment that open the transcript at the match

    @property
    def pk(self) -> int:
        return self.conversation.pk


def load_page(reader: User, filter_values: filters.FilterValues) -> Page[LogEntry]:
    candidates, before = filters.filter_conversations(filter_values), filter_values.get("before")
    hits: dict[int, search.Hit | None]
    if search_query := filter_values.get("q"):
        AuditEntry.record_read(reader, "log.searched", search_query)
        search_hits = search.search_conversations(
            search_query, candidates, before, PAGE_SIZE + 1, _get_owner_id(filter_values)
        )
        hits = {hit.conversation.pk: hit for hit in search_hits[:PAGE_SIZE]}
        next_before = search_hits[PAGE_SIZE - 1].cursor if len(search_hits) > PAGE_SIZE else None
    else:
        id_page = get_page_before(candidates.only("pk"), before)
        hits, next_before = dict.fromkeys(row.pk for row in id_page.rows), id_page.next_before
    rows = get_annotated_conversations().in_bulk(hits)
    assistants = get_assistants(rows.values())
    anchors = {pk: _format_anchor("message", hit.message_id) for pk, hit in hits.items() if hit and hit.message_id}
    anchors |= _find_filter_anchors(filter_values, hits)
    return Page([LogEntry(rows[pk], hit, assistants[pk], anchors.get(pk, "")) for pk, hit in hits.items()], next_before)


def get_assistants(conversations: Collection[Conversation]) -> dict[int, list[Assistant]]:
    """Return the assistants that answered in each conversation, in order of first use."""
    runs = Run.objects.filter(conversation__in=conversations, assistant__isnull=False)
    assistants_by_id, assistants = Assistant.objects.in_bulk(), defaultdict(list)
    for row in runs.values("conversation", "assistant").annotate(first_id=Min("pk")).order_by("first_id"):
        assistants[row["conversation"]].append(assistants_by_id[row["assistant"]])
    return {conversation.pk: assistants[conversation.pk] or [conversation.assistant] for conversation in conversations}


def _find_filter_anchors(filter_values: filters.FilterValues, conversation_ids: Collection[int]) -> dict[int, str]:
    """Return the anchor of each conversation's latest row that matches `filter_values`."""
    if "q" in filter_values and not filter_values.keys() & {"tool", "status", "run", "feedback"}:
        return {}  # the search hit is more specific than a period, an assistant or a model
    for name, rows in filters.build_required_rows(filter_values).items():
        matches = rows.filter(conversation__in=conversation_ids).values_list("conversation")
        latest_ids = matches.annotate(latest_id=Max("message" if name == "message" else "pk"))
        return {conversation_id: _format_anchor(name, row_id) for conversation_id, row_id in latest_ids}
    return {}


def _format_anchor(name: str, row_id: int) -> str:
    return f"?{name}={row_id}#{name}-{row_id}"


def _get_owner_id(filter_values: filters.FilterValues) -> int | None:
    if "username" in filter_values:
        user = find_user(filter_values["username"])
        return user.pk if user else None
    return filter_values.get("user")


def get_annotated_conversations() -> QuerySet[Conversation]:
    querysets: dict[str, QuerySet] = {
        "message_count": Message.objects.all(),
        "call_count": ToolCall.objects.all(),
        "mistakes": ToolCall.objects.filter(status__in=MODEL_ERROR_STATUSES),
        "tool_failures": ToolCall.objects.filter(status__in=TOOL_FAILURE_STATUSES),
        "failed_runs": Run.objects.filter(status=Run.Status.FAILED),
        "thumbs_up": Feedback.objects.filter(helpful=True),
        "thumbs_down": Feedback.objects.filter(helpful=False),
        "note_count": Annotation.objects.all(),
        "flagged": Flag.objects.all(),
    }
    annotations = {name: _build_count_subquery(rows) for name, rows in querysets.items()}
    return Conversation.objects.select_related("user", "assistant").annotate(**annotations)


def _build_count_subquery(rows: QuerySet) -> Coalesce:
    correlated_rows = rows.filter(conversation=OuterRef("pk")).order_by().values("conversation")
    return Coalesce(Subquery(correlated_rows.annotate(count=Count("*")).values("count"), IntegerField()), 0)
