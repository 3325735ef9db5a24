"""The chat page. It reads through these views and the socket, and writes through the API."""
