"""Finds the browser for the page tests. Run as a module, it first gets one if there is none."""

import os
import shutil
import subprocess
import sys

from playwright.sync_api import Error, sync_playwright


def launch(playwright):
    """The Chromium on PATH, or else Playwright's own."""
    return playwright.chromium.launch(executable_path=shutil.which("chromium"))


def _starts():
    try:
        with sync_playwright() as playwright:
            launch(playwright).close()
    except Error:
        return False
    return True


def _installers():
    """Ways to get a browser, the least intrusive first. Each is a list of commands."""
    yield [[sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"]]
    # A bare container lacks the libraries that Playwright's build needs.
    if os.geteuid() == 0 and shutil.which("apt-get"):
        yield [
            ["apt-get", "update", "-qq"],
            ["apt-get", "install", "-y", "-qq", "--no-install-recommends", "chromium", "fonts-dejavu-core"],
        ]


def main():
    if _starts():
        return
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for commands in _installers():
        print("The page tests need a browser. Trying:", " ".join(commands[-1]), flush=True)
        if all(subprocess.run(command, env=environment).returncode == 0 for command in commands) and _starts():
            return
    print("No browser starts, so the page tests will fail. Put `chromium` on PATH.", file=sys.stderr)


if __name__ == "__main__":
    main()
