# Django finds models by importing them.
from tooladmin.models import audit, checks, review, saving, setup, stats  # noqa: F401
