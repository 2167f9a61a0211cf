"""Headless Chromium, from PATH."""

import os
import shutil
import subprocess
import tempfile

from tests.services.tools import unavailable

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"]
FLAGS += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def render(url, screenshot=None, size=(1200, 1100)):
    """The page's DOM once the browser has loaded it. No host name resolves, so nothing leaves this machine."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or unavailable("chromium is not on PATH")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, *FLAGS, f"--user-data-dir={profile}", f"--window-size={size[0]},{size[1]}", "--dump-dom"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += [f"--screenshot={screenshot}"] if screenshot else []
        return subprocess.run([*command, url], capture_output=True, text=True, check=True, timeout=120).stdout
