"""A tool that runs one read-only query."""
