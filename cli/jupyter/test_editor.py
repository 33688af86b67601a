"""What `branchstat lab` adds to JupyterLab. These tests start no kernel."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture
def visit(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 900})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)

        def visit(path):
            page.goto(f"{server['url']}lab/tree/{path}?token={server['token']}")
            return page

        yield visit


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
