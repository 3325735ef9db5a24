"""Marks as verified the usernames and emails whose source the stored data proves."""

from django.db import migrations


def verify_existing_accounts(apps, schema_editor):
    User = apps.get_model("auth", "User")
    AccountState = apps.get_model("accounts", "AccountState")
    # Every sign-up wrote this entry, and entries are never deleted. An admin or the operator created all other users.
    signups = apps.get_model("tooladmin", "AuditEntry").objects.filter(action="user.joined")
    signed_up_ids = set(signups.values_list("actor", flat=True))
    states = {}
    for user in User.objects.all():
        states[user.pk] = state = AccountState(user=user)
        if user.is_superuser or user.pk not in signed_up_ids:
            state.verified_username, state.verified_email = user.username, user.email
    for account in apps.get_model("socialaccount", "SocialAccount").objects.all():
        state, claims = states[account.user_id], account.extra_data.get("userinfo", {})
        if claims.get("email_verified") in (True, "true") and str(claims.get("email")).lower() == state.user.email:
            state.verified_email = state.user.email
            if claims.get("preferred_username") == state.user.username:
                state.verified_username = state.user.username
    AccountState.objects.bulk_create(states.values(), batch_size=500, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [
        ("tooladmin", "0001_initial"),
        ("accounts", "0002_account_state"),
        ("socialaccount", "0006_alter_socialaccount_extra_data"),
    ]
    operations = [migrations.RunPython(verify_existing_accounts, migrations.RunPython.noop)]
