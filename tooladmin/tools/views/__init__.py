"""The tool pages. Forms are submitted by htmx and stay on the page, so a rejection loses no input."""
