"""Keys each single sign-on identity by the issuer of its last ID token as well as by its subject."""

import hashlib

from django.db import migrations


def add_issuers(apps, schema_editor):
    for account in apps.get_model("socialaccount", "SocialAccount").objects.all():
        # Not the configured issuer, which may have changed since this identity signed in.
        if issuer := account.extra_data.get("id_token", {}).get("iss"):
            account.uid = hashlib.sha256(f"{issuer}\n{account.uid}".encode()).hexdigest()
            account.extra_data["server_url"] = issuer.rstrip("/")
            account.save(update_fields=["uid", "extra_data"])


def remove_issuers(apps, schema_editor):
    for account in apps.get_model("socialaccount", "SocialAccount").objects.filter(extra_data__has_key="server_url"):
        account.uid = account.extra_data["id_token"]["sub"]
        account.save(update_fields=["uid"])


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_account_state"), ("socialaccount", "0006_alter_socialaccount_extra_data")]
    operations = [migrations.RunPython(add_issuers, remove_issuers)]
