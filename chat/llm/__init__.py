"""Neutral conversation values and the three wire formats that carry them. No Django here."""
