"""The conversation socket and its two frame formats."""
