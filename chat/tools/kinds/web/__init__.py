"""A tool that reads a public web page."""
