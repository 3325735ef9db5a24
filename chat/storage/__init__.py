"""Parsers of untrusted files, and the subprocess pool that they run in. Nothing here imports Django."""
