"""`branchstat lab` in a real browser. LAB_SCREENSHOT names a PNG file to leave."""

import os
import subprocess

import nbformat
import pytest
from playwright.sync_api import expect

from cells import EXPERIMENT, FAILURES, SLOW_TO_COMPILE, long_experiment


class Notebook:
    def __init__(self, page):
        self.page = page
        self.idle()

    def idle(self):
        expect(self.page.get_by_text("Rust | Idle")).to_be_visible()

    def cell(self, index):
        return self.page.locator(".jp-CodeCell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def choose(self, menu, entry):
        self.page.get_by_role("menuitem", name=menu, exact=True).click()
        self.page.locator(".lm-Menu").get_by_text(entry, exact=True).click()

    def run_from(self, index):
        self.cell(index).locator(".cm-line").first.click()
        self.choose("Run", "Run Selected Cell and All Below")

    def stop(self):
        self.page.locator("[data-command='notebook:interrupt-kernel']").click()

    def expect_skipped(self, index):
        expect(self.cell(index).locator(".jp-InputPrompt")).to_have_text("[ ]:")


@pytest.fixture
def open_cells(starter, visit):
    def open_cells(cells):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(it) for it in cells])
        notebook.metadata.kernelspec = {"name": "rust", "display_name": "Rust", "language": "rust"}
        nbformat.write(notebook, starter / "notebooks/own.ipynb")
        return Notebook(visit("notebooks/own.ipynb"))

    return open_cells


def test_run_all_shows_a_table_and_a_plot(server, visit):
    assert server["token"] and server["hostname"] == "localhost"
    notebook = Notebook(visit("notebooks/variance.ipynb"))
    notebook.choose("Run", "Run All Cells")

    expect(notebook.output(1).locator("table")).to_contain_text("negative")
    expect(notebook.output(2).locator("img")).to_be_visible()
    expect(notebook.output(3).locator("table")).to_contain_text("mean")
    expect(notebook.cell(0).locator(".jp-InputPrompt")).to_have_text("[1]:")
    expect(notebook.page.locator("[data-mime-type$='stderr']")).to_have_count(0)
    if screenshot := os.environ.get("LAB_SCREENSHOT"):
        notebook.page.screenshot(path=screenshot)


def test_a_stored_plot_shows_untrusted(command, starter, visit):
    subprocess.run([command, "notebook"], cwd=starter, check=True)
    notebook = Notebook(visit("notebooks/variance.ipynb"))
    plot = notebook.output(2).locator("img[src^='data:image/png']")
    expect(plot).to_be_visible()
    assert plot.evaluate("image => image.naturalWidth") > 500
    expect(notebook.output(1).locator("table")).to_contain_text("negative")


def test_each_kind_of_failure_ends_run_all(open_cells, starter):
    last = len(FAILURES)
    notebook = open_cells([*(cell for cell, _, _ in FAILURES), 'std::fs::write("ran", "")?;'])
    for index, (_, name, cause) in enumerate(FAILURES):
        notebook.run_from(index)
        expect(notebook.output(index)).to_contain_text(f"{name}: line 2 of cell [{index + 1}]")
        expect(notebook.output(index)).to_contain_text(cause)
        notebook.expect_skipped(last)
        notebook.idle()
    assert not (starter / "notebooks/ran").exists()


def test_stop_keeps_the_variables(open_cells, starter):
    question = "(results.run_count(), Results::stopped()?.run_count() > 0)"
    notebook = open_cells([EXPERIMENT, long_experiment(), SLOW_TO_COMPILE, question, ""])

    notebook.choose("Run", "Run All Cells")
    expect(notebook.output(1)).to_contain_text("of 200,000 runs")
    notebook.stop()
    expect(notebook.output(1)).to_contain_text("Stopped: line 1")
    notebook.expect_skipped(3)

    notebook.run_from(2)
    while not (starter / "notebooks/compiling").exists():
        notebook.page.wait_for_timeout(100)
    notebook.page.wait_for_timeout(1000)
    notebook.stop()
    expect(notebook.output(2)).to_contain_text("Stopped: while compiling")
    notebook.expect_skipped(3)

    notebook.idle()
    with notebook.page.expect_response("**/interrupt*"):
        notebook.stop()
    notebook.run_from(3)
    expect(notebook.output(3)).to_contain_text("(8, true)")
