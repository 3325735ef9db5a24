"""Run execution: connects the agent loop to the database, the queue and live events."""
