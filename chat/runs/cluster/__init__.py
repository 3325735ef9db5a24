"""Several machines: web nodes queue runs in PostgreSQL, workers execute them, and Redis carries events."""
