"""Separate from the schema change, since PostgreSQL cannot index a table that has pending constraint checks."""

from django.db import migrations
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce


def backfill_run_assistant(apps, schema_editor):
    model_calls = apps.get_model("chat", "ModelCall").objects.filter(run=OuterRef("pk")).order_by("pk")
    conversations = apps.get_model("chat", "Conversation").objects.filter(pk=OuterRef("conversation"))
    apps.get_model("chat", "Run").objects.using(schema_editor.connection.alias).update(
        assistant=Coalesce(
            Subquery(model_calls.values("assistant_version__assistant")[:1]),
            Subquery(conversations.values("assistant")),
        )
    )


class Migration(migrations.Migration):
    dependencies = [("chat", "0010_run_assistant")]

    operations = [migrations.RunPython(backfill_run_assistant, migrations.RunPython.noop)]
