"""The entry point of the `toolchat` command and of `manage.py`."""

import os
import sys
lazy from importlib.metadata import version

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import NotSupportedError, OperationalError


def main() -> None:
    if sys.argv[1:] == ["version"] or "--version" in sys.argv:
        print(f"Toolchat {version('toolchat')}")
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "chat.project.settings")
    try:
        import chat.project.settings  # noqa: F401  (Django would hide the cause behind "Unknown command")
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    try:
        execute_from_command_line()
    except (NotSupportedError, OperationalError) as error:  # the first names the minimum version of the database
        sys.exit(f"The database cannot be used: {error}")
