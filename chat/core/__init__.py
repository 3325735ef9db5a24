"""Infrastructure that every other package may use."""
