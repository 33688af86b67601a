"""What `branchstat lab` adds to JupyterLab. These tests start no kernel."""

import pytest
from playwright.sync_api import expect


def colour(locator):
    return locator.evaluate("element => getComputedStyle(element).color")


@pytest.mark.parametrize("name", ["variance.cu", "variance.cuh"])
def test_cuda_is_highlighted(starter, visit, name):
    (starter / name).write_text((starter / "kernels/variance.cu").read_text())
    line = visit(name).locator(".jp-FileEditor .cm-line", has_text="if (i >= n) return;")
    keyword = line.locator("span", has_text="return")
    expect(keyword).to_be_visible()
    assert colour(keyword) != colour(line)


def test_the_launcher_offers_rust_once(visit):
    launcher = visit("kernels").locator(".jp-Launcher")
    for category in ["Notebook", "Console"]:
        cards = launcher.locator(f".jp-LauncherCard[data-category={category}]", has_text="Rust")
        expect(cards.locator(".jp-LauncherCard-label")).to_have_text(["Rust"])
