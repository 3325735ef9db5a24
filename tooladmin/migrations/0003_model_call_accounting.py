import re
from collections import defaultdict
from decimal import Decimal

from django.db import migrations, models


def normalize_currency(currency):
    return currency.upper() if re.fullmatch("[A-Za-z]{3}", currency) else currency.lower()


def normalize_currencies(apps, schema_editor):
    tallies = apps.get_model("tooladmin", "Tally").objects.using(schema_editor.connection.alias)
    for tally in tallies.only("costs").iterator():
        if any(currency != normalize_currency(currency) for currency in tally.costs):
            costs = defaultdict(Decimal)
            for currency, amount in tally.costs.items():
                costs[normalize_currency(currency)] += Decimal(amount)
            tallies.filter(pk=tally.pk).update(costs={currency: str(amount) for currency, amount in costs.items()})


class Migration(migrations.Migration):
    dependencies = [
        ("tooladmin", "0002_verify_existing_accounts"),
    ]

    operations = [
        migrations.AddField(
            model_name="tally",
            name="estimated_requests",
            field=models.BigIntegerField(default=0),
        ),
        migrations.RunPython(normalize_currencies, migrations.RunPython.noop),
    ]
