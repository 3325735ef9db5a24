"""Downloads a model into the Hugging Face cache, and reports the path of its GGUF file."""

import shutil
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.constants import HF_HUB_CACHE
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from tooladmin.setup.model_process import smollm
from tooladmin.setup.model_process.progress import JobError, send_report


def run_job(*, repository: str, files: list[str], convert_to: str | None) -> None:
    if convert_to is None:
        send_report(path=str(download_files(repository, files)[0]))
        return
    target = Path(convert_to)
    if not target.exists():
        convert_to_gguf(download_files(repository, files), target)
    send_report(path=convert_to)


def download_files(repository: str, files: list[str]) -> list[Path]:
    cached_paths = {name: hub.try_to_load_from_cache(repository, name) for name in files}
    paths = {name: path for name, path in cached_paths.items() if isinstance(path, str)}
    try:
        missing_sizes = {name: fetch_file_size(repository, name) for name in files if name not in paths}
        done_bytes, total_bytes = 0, sum(missing_sizes.values())
        check_disk_space(Path(HF_HUB_CACHE), total_bytes)
        for name, size in missing_sizes.items():
            paths[name] = hub.hf_hub_download(
                repository, name, tqdm_class=build_progress_class(done_bytes, total_bytes)
            )
            done_bytes += size
    except JobError:
        raise
    except HfHubHTTPError as error:
        raise JobError("http_status", status=error.response.status_code) from error
    except Exception as error:  # huggingface_hub propagates the exceptions of several transports
        raise JobError("download", detail=str(error)) from error
    return [Path(paths[name]) for name in files]


def fetch_file_size(repository: str, name: str) -> int:
    return hub.get_hf_file_metadata(hub.hf_hub_url(repository, name)).size or 0


def build_progress_class(offset_bytes: int, total: int) -> type[tqdm]:
    """Return a tqdm subclass that sends reports, because huggingface_hub has no progress callback."""

    class ProgressReporter(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": False, "mininterval": 0.25})

        def display(self, *args: Any, **options: Any) -> None:
            send_report(stage="downloading", done=offset_bytes + self.n, total=total)

        def ignore_transfer(self, *args: Any, **options: Any) -> None:
            """Discard Xet's network byte counts. Without this method, huggingface_hub opens a second progress bar."""

        update_transfer = set_transfer_postfix_str = ignore_transfer

    return ProgressReporter


def convert_to_gguf(sources: list[Path], target: Path) -> None:
    # Q8_0 stores a 16-bit weight in 8.5 bits.
    check_disk_space(target.parent, sum(source.stat().st_size for source in sources) * 17 // 32)
    partial_file = target.with_suffix(".unfinished")
    try:
        for done, total in smollm.write_gguf(partial_file, *sources):
            send_report(stage="converting", done=done, total=total)
        partial_file.replace(target)
    finally:
        partial_file.unlink(missing_ok=True)


def check_disk_space(directory: Path, required_bytes: int) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    if (free_bytes := shutil.disk_usage(directory).free) < required_bytes:
        raise JobError("disk_space", directory=str(directory), needed=required_bytes, free=free_bytes)
