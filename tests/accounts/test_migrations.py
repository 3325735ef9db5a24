"""Accounts stored before usernames and emails had a verified state, and before identities had an issuer."""

from importlib import import_module

from allauth.socialaccount.models import SocialAccount
from django.apps import apps
from django.contrib.auth.models import User

from chat.accounts.models import AccountState
from tests.accounts.actions import get_verified_fields
from tooladmin.models.audit import AuditEntry


def create_signed_up_user(username, **claims):
    user = User.objects.create_user(username, f"{username}@example.test")
    AuditEntry.record(user, "user.joined", user)
    if claims:
        extra_data = {"userinfo": {"email": user.email, "preferred_username": username} | claims}
        SocialAccount.objects.create(user=user, provider="sso", uid=username, extra_data=extra_data)
    return user


def test_only_values_with_a_proven_source_become_verified(owner, admin):
    expected = {
        owner: ["username", "email"],
        admin: ["username", "email"],
        create_signed_up_user("typed"): [],
        create_signed_up_user("verified", email_verified=True): ["username", "email"],
        create_signed_up_user("generated", email_verified=True, preferred_username="other"): ["email"],
        create_signed_up_user("unverified", email_verified=False): [],
        create_signed_up_user("connected", email_verified=True, email="other@example.test"): [],
    }
    AccountState.objects.all().delete()
    import_module("tooladmin.migrations.0002_verify_existing_accounts").verify_existing_accounts(apps, None)
    assert {user: get_verified_fields(user) for user in expected} == expected
