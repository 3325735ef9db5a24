"""Usage and reliability statistics, and the lists of calls that they count."""
