from importlib import import_module

from django.apps import AppConfig


class TooladminConfig(AppConfig):
    name = "tooladmin"

    def ready(self) -> None:
        for package in ("checks", "logs", "stats", "users", "setup"):
            import_module(f"tooladmin.{package}.receivers")
        import_module("tooladmin.common.submissions")
