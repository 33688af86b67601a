"""The tests need BRANCHSTAT to name the command, and Chromium on the PATH."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from kernel import registered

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


@pytest.fixture
def visit(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 2600})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=180_000)

        def visit(path):
            page.goto(f"{server['url']}lab/tree/{path}?token={server['token']}")
            return page

        yield visit


@pytest.fixture
def start(command, jupyter_data, starter):
    subprocess.run([command, "lab", "--register"], check=True)
    return lambda: registered("branchstat", jupyter_data, starter / "notebooks")


@pytest.fixture
def kernel(start):
    with start() as kernel:
        yield kernel
