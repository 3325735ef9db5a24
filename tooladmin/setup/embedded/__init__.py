"""A model that runs beside the server, in a process of its own, and appears as an ordinary provider."""
