"""Exports the data of `big_history` and samples memory: python -m tests.benchmarks.log_export DIRECTORY"""

import sys
import time

import psutil

from tests.benchmarks.big_history import set_up_django

MEGABYTE = 2**20


def main(data_directory):
    set_up_django(data_directory)

    from django.contrib.auth.models import User

    from tooladmin.logs import export

    process = psutil.Process()
    for export_format in export.FORMATS:
        started_at, size_bytes, rss_samples = time.process_time(), 0, []
        for chunk in export.stream_export(User.objects.get(username="chief"), {}, export_format):
            size_bytes += len(chunk)
            rss_samples.append(process.memory_info().rss // MEGABYTE)
        early_peak = max(rss_samples[: len(rss_samples) // 10 + 1])
        print(
            f"{export_format}: {size_bytes // MEGABYTE} MB in {time.process_time() - started_at:.0f} s of CPU;", end=" "
        )
        print(
            f"resident memory at most {early_peak} MB in the first tenth and {max(rss_samples)} MB in all", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
