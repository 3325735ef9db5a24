"""Stored conversations: messages, branches, attachments, search, export and import."""
