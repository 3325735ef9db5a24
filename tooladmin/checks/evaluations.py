"""Starting, stopping and resuming evaluations."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.core.errors import Conflict
from chat.models import Assistant, AssistantVersion, Provider, Tool, ToolVersion
from tooladmin.checks.assertions import Expectation
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check, Evaluation, Trial


@dataclass(frozen=True, slots=True)
class Change:
    """The overrides that an evaluation compares with the published configuration."""

    tool_version: ToolVersion | None = None
    assistant_version: AssistantVersion | None = None
    provider: Provider | None = None
    model: str = ""

    def get_assistant_version(self, assistant: Assistant) -> AssistantVersion:
        assert assistant.published
        return self.assistant_version or assistant.published

    def get_affected_checks(self) -> QuerySet[Check]:
        """A tool change affects all checks of its assistants, since it can alter which tool the model selects."""
        assistants = Assistant.objects.filter(retired_at=None, published__isnull=False).select_related("published")
        if self.assistant_version:
            assistants = assistants.filter(pk=self.assistant_version.assistant_id)
        tool = self.tool_version
        return Check.objects.filter(
            assistant__in=[
                assistant.pk
                for assistant in assistants
                if not tool or tool.tool_id in self.get_assistant_version(assistant).tools
            ]
        )


NO_CHANGE = Change()


@transaction.atomic
def create_evaluation(
    author: User | None, change: Change, assistant: Assistant | None = None, check_ids: Sequence[int] = ()
) -> Evaluation:
    """Store the evaluation and its pending trials, which `execution` runs."""
    checks = change.get_affected_checks().select_related("assistant__published", "tool").select_for_update(of=["self"])
    if assistant:
        checks = checks.filter(assistant=assistant)
    if check_ids:
        checks = checks.filter(pk__in=check_ids)
    if not (selected_checks := list(checks.order_by("pk"))):
        raise ValidationError(_("No check applies to this choice."))
    evaluation = Evaluation.objects.create(author=author, **{name: getattr(change, name) for name in Change.__slots__})
    Trial.objects.bulk_create(_build_trials(evaluation, selected_checks, change), batch_size=500)
    AuditEntry.record(author, "evaluation.started", evaluation, checks=len(selected_checks), changes=evaluation.changes)
    return evaluation


@transaction.atomic
def stop_evaluation(actor: User, evaluation: Evaluation) -> bool:
    """Return whether `evaluation` was still running."""
    running = Evaluation.objects.filter(pk=evaluation.pk, recorded_state=Evaluation.State.RUNNING)
    if was_running := bool(running.update(recorded_state=Evaluation.State.CANCELLED)):
        AuditEntry.record(actor, "evaluation.stopped", evaluation)
    return was_running


@transaction.atomic
def reopen_evaluation(evaluation: Evaluation) -> Evaluation:
    """Reset the trials without a verdict, and increment `attempt` so that the previous execution cannot write."""
    evaluation = Evaluation.objects.select_for_update().get(pk=evaluation.pk)
    unfinished_trials = evaluation.trials.filter(
        verdict__in=(Trial.Verdict.PENDING, Trial.Verdict.ERROR), of_check__isnull=False
    )
    if evaluation.state == Evaluation.State.RUNNING or not unfinished_trials.update(
        verdict="pending", reason="", detail=""
    ):
        raise Conflict(_("This evaluation is running, or has a verdict on every check."))
    evaluation.recorded_state, evaluation.heartbeat_at = Evaluation.State.RUNNING, timezone.now()
    evaluation.attempt += 1
    evaluation.save()
    return evaluation


def _build_trials(evaluation: Evaluation, checks: list[Check], change: Change) -> Iterator[Trial]:
    active_tools = Tool.objects.filter(retired_at=None, published__isnull=False).select_related("published")
    published = {tool.pk: tool.published for tool in active_tools if tool.published}
    draft = {change.tool_version.tool_id: change.tool_version} if change.tool_version else {}
    variants = (
        [(NO_CHANGE, published)] if change == NO_CHANGE else [(NO_CHANGE, published), (change, published | draft)]
    )
    for check in checks:
        for variant, tools in variants:
            version = variant.get_assistant_version(check.assistant)
            tool = check.tool and tools.get(check.tool.pk, check.tool)
            yield Trial(
                evaluation=evaluation,
                of_check=check,
                check_number=check.pk,
                changed=variant != NO_CHANGE,
                assistant_version=version,
                provider_id=variant.provider.pk if variant.provider else version.provider_id,
                model=variant.model or version.model,
                tool_versions=[tools[pk].pk for pk in version.tools if pk in tools],
                expectation=asdict(Expectation(check.expect, tool.name if tool else "", check.arguments, check.text)),
            )
