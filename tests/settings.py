"""The real settings, on a throwaway data directory and a real database file."""

import atexit
import os
import shutil
import tempfile

os.environ["TOOLCHAT_DATA_DIR"] = tempfile.mkdtemp(prefix="toolchat-tests-")
atexit.register(shutil.rmtree, os.environ["TOOLCHAT_DATA_DIR"], ignore_errors=True)
# Playwright's synchronous API keeps an event loop running on the test's own thread.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

from chat.project.settings import *  # noqa: E402, F403
from chat.project.settings import DATABASES, SQLITE  # noqa: E402

if DATABASES["default"]["ENGINE"] == SQLITE["ENGINE"]:
    DATABASES["default"]["TEST"] = {"NAME": str(SQLITE["NAME"])}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
