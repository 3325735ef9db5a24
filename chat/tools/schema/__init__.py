"""JSON Schema: traversal, validation of a tool's schema, and validation of a call's arguments."""
