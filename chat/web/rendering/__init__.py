"""Markdown to safe HTML: the one renderer behind live text, reloads, logs and exports."""
