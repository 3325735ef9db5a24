"""Checks made from logged turns, and the evaluations that run them."""
