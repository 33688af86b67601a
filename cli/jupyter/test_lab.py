"""`branchstat lab` in a real browser. LAB_SCREENSHOT names a PNG file to leave."""

import os
import shutil

from playwright.sync_api import expect, sync_playwright


def test_run_all_shows_a_table_and_a_plot(server):
    assert server["token"] and server["hostname"] == "localhost"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 2600})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=300_000)
        page.goto(f"{server['url']}lab/tree/notebooks/variance.ipynb?token={server['token']}")
        expect(page.get_by_text("Rust | Idle")).to_be_visible()

        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()

        outputs = page.locator(".jp-OutputArea-output")
        expect(outputs.locator("table").first).to_contain_text("negative")
        expect(outputs.locator("img[src^='data:image/svg']")).to_be_visible()
        expect(outputs.locator("table").last).to_contain_text("mean")
        if screenshot := os.environ.get("LAB_SCREENSHOT"):
            page.screenshot(path=screenshot)
