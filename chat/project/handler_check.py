"""Reports at start-up the Python tools that no longer match their handlers."""

import logging
from typing import Any

from chat.models import Tool
lazy from chat.tools import handlers
lazy from chat.tools.schema import traversal

logger = logging.getLogger(__name__)


def report_handler_mismatches(**signal: Any) -> None:
    """The server still starts: one broken tool must not stop the others."""
    for tool in Tool.objects.filter(retired_at=None, published__kind="python").select_related("published"):
        assert tool.published
        handler_name = tool.published.config["handler"]
        try:
            handler = handlers.get_handlers().get(handler_name)
            errors = (
                handler.compare_parameters(traversal.get_declared_parameters(tool.published.parameters))
                if handler
                else []
            )
        except Exception:
            logger.exception("The handler of the tool %r cannot be loaded. Check TOOLCHAT_HANDLERS.", tool.name)
            continue
        for error in errors if handler else ["is not in any module of TOOLCHAT_HANDLERS"]:
            logger.error("The tool %r is out of date: its handler %r %s.", tool.name, handler_name, error)
