"""The tests need BRANCHSTAT to name the command, and Chromium on the PATH."""

import os
import subprocess
from pathlib import Path

import pytest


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
