"""Signals through which higher layers and the dashboard react to lower ones."""

from django.dispatch import Signal

# About once a minute, on one process, off the event loop.
maintenance_due = Signal()

# With `conversation_ids`, inside the transaction that hides them from their owner.
conversations_deleting = Signal()

# With `conversation_ids`, inside the transaction that removes their content.
conversations_erased = Signal()

# Sent after migrations and before the first request, with `url` and `write_line`, which prints to the console.
server_starting = Signal()

# With `run`, inside the transaction that ends it.
run_ended = Signal()

# With `reader` and `attachment`, when a reviewer opens a file that someone else sent.
attachment_reviewed = Signal()
