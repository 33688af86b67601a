"""The tests need BRANCHSTAT to name the command, and Chromium on the PATH."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

# JupyterLab would otherwise ask the internet for news, updates and extensions.
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture
def command():
    return str(Path(os.environ["BRANCHSTAT"]).resolve())


@pytest.fixture(autouse=True)
def jupyter_data(tmp_path, monkeypatch):
    """Keeps the tests out of the user's own Jupyter."""
    for kind in ["DATA", "CONFIG", "RUNTIME"]:
        monkeypatch.setenv(f"JUPYTER_{kind}_DIR", str(tmp_path / kind.lower()))
    return tmp_path / "data"


@pytest.fixture
def starter(command, tmp_path):
    subprocess.run([command, "new", tmp_path / "starter"], check=True)
    return tmp_path / "starter"


@pytest.fixture
def server(command, starter, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    options = ["--no-browser", *OFFLINE, *["--allow-root"] * (os.geteuid() == 0)]
    runtime = Path(os.environ["JUPYTER_RUNTIME_DIR"])
    with subprocess.Popen([command, "lab", "--", *options], cwd=starter) as lab:
        try:
            deadline = time.monotonic() + 120
            while not list(runtime.glob("jpserver-*-open.html")):
                assert lab.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            yield json.loads(next(runtime.glob("jpserver-*.json")).read_text())
        finally:
            lab.terminate()
