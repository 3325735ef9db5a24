"""Export and import of a conversation as a file.

The imports are lazy so that the subprocess that runs `reader` does not load Django's models.
"""

lazy from chat.conversations.archive.exporter import EXPORT_KINDS, build_export_response
lazy from chat.conversations.archive.importer import import_conversation

__all__ = ["EXPORT_KINDS", "build_export_response", "import_conversation"]
