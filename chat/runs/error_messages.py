"""User-facing messages for failure and notice codes. Only codes are stored, so that messages can be translated."""

from datetime import datetime

from django.utils import formats, timezone
from django.utils.translation import gettext_lazy as _

from chat.agent.plan import Notice
from chat.core.errors import UploadsUnavailable
from chat.llm.errors import ProviderErrorKind
from chat.models import Run
from chat.models.runs import QUOTA_FAILURE
from chat.runs.usage import NEVER

FAILURE_MESSAGES = {
    ProviderErrorKind.UNREACHABLE: _("The model's provider could not be reached."),
    ProviderErrorKind.OVERLOADED: _("The model's provider is overloaded or down."),
    ProviderErrorKind.RATE_LIMITED: _("The model's provider is limiting our requests."),
    ProviderErrorKind.BROKEN_STREAM: _("The model's reply did not arrive whole."),
    ProviderErrorKind.SILENT: _("The model stopped responding."),
    ProviderErrorKind.CREDENTIALS: _("The model's provider refused the API key."),
    ProviderErrorKind.NO_CREDIT: _(
        "The account at the model's provider has run out of credit or reached its spending limit."
    ),
    ProviderErrorKind.FORBIDDEN: _("The model's provider denies this account or region access to the model."),
    ProviderErrorKind.UNKNOWN_MODEL: _("The model's provider does not have this model, or has retired it."),
    ProviderErrorKind.TOO_LONG: _("This is too long for the model, even with older messages left out."),
    ProviderErrorKind.STALE_REASONING: _("The model's provider refused its earlier reasoning."),
    ProviderErrorKind.FORCED_CHOICE: _("The model cannot be made to call a tool."),
    ProviderErrorKind.REFUSED: _("The model's provider refused the request."),
    "no_assistant": _("This assistant is no longer available. Choose another one."),
    "no_model": _("This assistant's provider was removed. Choose another assistant, or tell an admin."),
    "bad_key": _("A stored key cannot be read, as the server's own key has changed. An admin must enter it again."),
    "lost_file": _("A file attached to this conversation is missing from storage."),
    "uploads": UploadsUnavailable.MESSAGE,
    "storage": _("The answer could not be saved: the database was unavailable or its disk was full."),
    "crashes": _("The server kept crashing during this answer, so it was given up."),
    "internal": _("Something went wrong inside Toolchat. The server's log has the details."),
}

NOTICE_MESSAGES = {
    Notice.SHORTENED: _(
        "This chat outgrew the model's context, so its oldest parts were not sent. They are still saved."
    ),
    Notice.FILES_EVICTED: _("Older attachments were not sent to the model, to save space. They are still saved."),
    Notice.FILE_REJECTED: _("An attached file was refused or could not be read, so the model answered without it."),
    Notice.CHOICE_RELAXED: _("This model cannot be made to call a tool, so it chose for itself."),
    Notice.EFFORT_ADJUSTED: _("This model does not have the chosen reasoning effort, so the nearest level was used."),
    Notice.EFFORT_IGNORED: _("This model's reasoning effort cannot be set, so the choice was ignored."),
    Notice.SEARCH_UNAVAILABLE: _("This model cannot search the web, so it answered without searching."),
    Notice.FALLBACK: _("The usual model was unavailable, so another one answered."),
    Notice.STEP_LIMIT: _("The limit on tool steps was reached, so the model had to answer with what it had."),
    Notice.NO_ANSWER: _("The model finished without writing an answer."),
}

# Their detail can be an HTTP library's exception text. The log shows it to reviewers, with each model call.
TRANSPORT_FAILURES = (ProviderErrorKind.UNREACHABLE, ProviderErrorKind.BROKEN_STREAM)


def format_quota_message(resets_at: datetime) -> str:
    if resets_at == NEVER:
        return str(_("Your quota does not allow any messages. Ask an admin to raise it."))
    local_time = timezone.localtime(resets_at)
    timestamp = f"{formats.date_format(local_time, 'DATE_FORMAT')}, {local_time:%H:%M:%S %Z}"
    return _("You have reached your quota. It resets on %(moment)s.") % {"moment": timestamp}


def format_failure_message(run: Run) -> str:
    if run.failure == QUOTA_FAILURE:
        return format_quota_message(datetime.fromisoformat(run.failure_detail))
    detail = "" if run.failure in TRANSPORT_FAILURES else run.failure_detail
    return f"{FAILURE_MESSAGES.get(run.failure, '')} {detail}".strip()
