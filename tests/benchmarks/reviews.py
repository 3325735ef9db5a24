"""Adds flags, notes, audit entries, checks and their results to a generated history."""

import random

from django.contrib.auth.models import User
from django.db import transaction

from chat.models import Conversation, Provider, Run
from tooladmin.checks import evaluations, services
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Evaluation, Trial
from tooladmin.models.review import Annotation, Flag

EVALUATION_COUNT = 30


@transaction.atomic
def add_reviews():
    rng, admin = random.Random(1), User.objects.get(username="chief")
    conversations = list(Conversation.objects.values_list("pk", "created_at"))
    sampled_ids = [pk for pk, _ in rng.sample(conversations, len(conversations) // 200)]
    Flag.objects.bulk_create(Flag(conversation_id=pk, author=admin) for pk in sampled_ids)
    Annotation.objects.bulk_create(
        Annotation(conversation_id=pk, author=admin, text="Look at this.") for pk in sampled_ids
    )
    audit_fields = {"actor": admin, "actor_name": "chief", "action": "conversation.read"}
    AuditEntry.objects.bulk_create(
        AuditEntry(**audit_fields, subject=f"#{pk}", created_at=timestamp) for pk, timestamp in conversations
    )
    for pk in sampled_ids:
        services.create_check(admin, Run.objects.filter(conversation=pk).latest("pk"))
    for _ in range(EVALUATION_COUNT if sampled_ids else 0):
        evaluations.create_evaluation(admin, evaluations.Change(provider=Provider.objects.first(), model="atlas-mini"))
    call = {"name": "search_orders", "arguments": '{"query":"refund"}', "status": "ready", "result": "", "source": ""}
    replies = [{"text": "Let me look that up. " * 20, "calls": [call]}]
    Trial.objects.update(verdict="passed", replies=replies, input_tokens=900, output_tokens=60, cost="0.004")
    Trial.objects.filter(of_check__conversation__in=sampled_ids[::10], changed=False).update(verdict="failed")
    Evaluation.objects.update(recorded_state="completed")
