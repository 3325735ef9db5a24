from importlib import import_module

from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "chat.accounts"

    def ready(self) -> None:
        for module in ("signals", "usernames"):
            import_module(f"chat.accounts.{module}")
