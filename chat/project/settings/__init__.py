"""Settings, by subject. All that a deployment can change comes from environment variables."""

from chat.project.settings.accounts import *  # noqa: F403
from chat.project.settings.api import *  # noqa: F403
from chat.project.settings.infrastructure import *  # noqa: F403
from chat.project.settings.web import *  # noqa: F403
