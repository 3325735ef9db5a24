"""A tool that sends one HTTP request."""
