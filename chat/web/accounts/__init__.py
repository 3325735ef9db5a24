"""Signing in, and the pages and API of a user's own account."""
