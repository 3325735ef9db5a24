from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError
from django.db import transaction

from chat.accounts import identity
from chat.accounts.models import ApiToken
from chat.accounts.usernames import find_user
from chat.project.migration_runner import migrate_database


class Command(BaseCommand):
    help = "Prints a new API token for a user, who is created if missing."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--admin", action="store_true", help="make the user an admin")

    def handle(self, *, name: str, admin: bool, **options: Any) -> None:
        try:
            User._meta.get_field("username").clean(name, None)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        migrate_database()
        with transaction.atomic():
            if not (user := find_user(name)):
                user = User.objects.create_user(name)
                identity.set_verified(user, ["username"])
            if admin:
                user.is_superuser = True
                user.save(update_fields=["is_superuser"])
            token = ApiToken.issue_token(user, "command line")
        self.stdout.write(token)
