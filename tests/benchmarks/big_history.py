"""Fills an empty data directory with a seeded history: python -m tests.benchmarks.big_history DIRECTORY"""

import argparse
import os
import time
from pathlib import Path

import django


def set_up_django(data_directory):
    os.environ["TOOLCHAT_DATA_DIR"] = str(Path(data_directory).resolve())
    os.environ["DJANGO_SETTINGS_MODULE"] = "chat.project.settings"
    django.setup()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory")
    parser.add_argument(
        "--conversations", type=int, default=100_000, help="conversation count; each has ten messages on average"
    )
    parser.add_argument("--days", type=int, default=180)
    options = parser.parse_args()
    set_up_django(options.data_directory)

    from django.contrib.auth.models import User

    from chat.project.migration_runner import migrate_database
    from tests.benchmarks.reviews import add_reviews
    from tests.support.history_generator import generate_history
    from tooladmin.stats import rollups

    migrate_database()
    if User.objects.exists():
        parser.error(f"data_directory must be empty, but {options.data_directory} has users")
    started_at = time.monotonic()
    row_counts = generate_history(options.conversations, options.days, defer_indexes=True)
    add_reviews()
    rollups.aggregate_finished_runs(batch_size=10_000)
    print(
        ", ".join(f"{count:,} {name}" for name, count in row_counts.items()),
        f"in {time.monotonic() - started_at:.0f} s",
    )


if __name__ == "__main__":
    main()
