import re

import chat.models.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.db.models.functions import Coalesce


def normalize_currency(currency):
    return currency.upper() if re.fullmatch("[A-Za-z]{3}", currency) else currency.lower()


def allow_gateway_pdfs(apps, schema_editor):
    """The model picker stored `pdfs: false` for these gateways, although they convert a PDF for any model."""
    profiles = apps.get_model("chat", "ModelProfile").objects.using(schema_editor.connection.alias)
    for profile in profiles.filter(provider__preset__in=["openrouter", "aitunnel"]):
        if profile.dialect.pop("pdfs", None) is False:
            profile.save(update_fields=["dialect"])


def update_model_calls(apps, schema_editor):
    connection = schema_editor.connection
    # The estimate for a stopped reply had columns of its own, with input and output summed.
    apps.get_model("chat", "ModelCall").objects.using(connection.alias).filter(estimated_tokens__gt=0).update(
        input_tokens=models.F("input_tokens") + models.F("estimated_tokens"),
        cost=Coalesce("cost", "estimated_cost"),
        is_estimate=True,
    )
    for model_name in ("Provider", "Quota", "ModelCall"):
        rows = apps.get_model("chat", model_name).objects.using(connection.alias)
        for currency in set(rows.values_list("currency", flat=True).distinct()):
            if currency != normalize_currency(currency):
                rows.filter(currency=currency).update(currency=normalize_currency(currency))
    if connection.vendor == "postgresql":  # it alters no table that has deferred checks pending
        connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0006_attachment_charset"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="modelcall",
            name="awaits_tally",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="modelcall",
            name="is_estimate",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="modelcall",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("chat", "Chat"),
                    ("title", "Title"),
                    ("check", "Check"),
                    ("tool_trial", "Tool Trial"),
                    ("connection_test", "Connection Test"),
                ],
                default="chat",
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="modelprofile",
            name="cache_write_price",
            field=models.DecimalField(blank=True, decimal_places=6, max_digits=14, null=True),
        ),
        migrations.AddField(
            model_name="provider",
            name="learned_settings",
            field=chat.models.fields.JSONTextField(default=dict),
        ),
        migrations.AlterField(
            model_name="modelcall",
            name="assistant_version",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="chat.assistantversion",
            ),
        ),
        migrations.AlterField(
            model_name="modelcall",
            name="conversation",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="model_calls",
                to="chat.conversation",
            ),
        ),
        migrations.AlterField(
            model_name="modelcall",
            name="provider",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="model_calls",
                to="chat.provider",
            ),
        ),
        migrations.AlterField(
            model_name="modelcall",
            name="run",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="model_calls", to="chat.run"
            ),
        ),
        migrations.AddIndex(
            model_name="modelcall",
            index=models.Index(condition=models.Q(("awaits_tally", True)), fields=["id"], name="model_calls_to_tally"),
        ),
        migrations.RunPython(allow_gateway_pdfs, migrations.RunPython.noop),
        migrations.RunPython(update_model_calls, migrations.RunPython.noop),
        migrations.RemoveField(
            model_name="modelcall",
            name="estimated_cost",
        ),
        migrations.RemoveField(
            model_name="modelcall",
            name="estimated_tokens",
        ),
    ]
