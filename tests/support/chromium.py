"""Finds a Chromium for the browser tests. Run as a module, it downloads Playwright's if there is none."""

import os
import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright

EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")


def list_executables(playwright):
    return [*filter(None, [os.environ.get("CHROMIUM")]), *EXECUTABLE_NAMES, playwright.chromium.executable_path]


if __name__ == "__main__":
    with sync_playwright() as playwright:
        is_installed = any(map(shutil.which, list_executables(playwright)))
    if not is_installed and subprocess.call([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]):
        print("No Chromium was found and none could be downloaded, so the browser tests will be skipped.")
