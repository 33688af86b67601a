"""The kernel with the real library, as VS Code and nbconvert reach it."""

import json
import re
import subprocess
import sys

import pytest

from cells import EXPERIMENT
from kernel import CHECKOUT, CellError

TROUBLE = """let trouble = device.load(Source::code("
__global__ void go(volatile float* out, int run) {
    if (run == 2) out[1ll << 40] = 1;
    for (long long start = clock64(); run == 4 && clock64() - start < 15000000000;) *out = 1;
}"))?;
let troubled = Experiment::new("trouble").runs(6).timeout(std::time::Duration::from_secs(1))
    .run(&device, |sim| sim.launch(&trouble, "go", 1, (&out, sim.run())))?;
let failed: Vec<String> = troubled.runs()["status"].str()?.iter().flatten()
    .filter(|&status| status != "ok").map(String::from).collect();"""

# What people compute from results. rust-analyzer reads only some of polars, and must type these.
EVERYDAY = {
    "table": "results.summary()?",
    "lazy": 'results.counts().lazy().filter(col("hits").gt(lit(0)))',
    "grouped": 'results.counts().lazy().group_by(["site"]).agg([col("hits").sum()]).collect()?',
    "joined": 'table.clone().lazy().left_join(grouped.clone().lazy(), "site", "site").collect()?',
    "expression": 'when(col("hits").gt(lit(0))).then(lit(1)).otherwise(lit(0)).alias("any")',
    "column": 'table["hits"].clone()',
    "series": 'Series::new("x".into(), [1.0, 2.0])',
    "chunked": 'table["hits"].u64()?.clone()',
    "total": 'table["hits"].u64()?.sum()',
    "first": 'table["rate"].f64()?.get(0)',
    "rates": 'table["rate"].f64()?.into_no_null_iter().collect::<Vec<_>>()',
    "sorted": 'table.sort(["rate"], Default::default())?',
    "name": 'table["site"].name().clone()',
    "made": 'df!("a" => [1, 2])?',
    "failure": 'device.load("missing.cu").err()',
    "figure": 'results.plot_against("level")?',
    "comparison": "results.compare(&results)",
    "check": 'results.check(&[Budget::rate("negative", 0.5)])?',
    "manifest": "results.manifest().clone()",
    "info": "device.info().clone()",
    "values": "device.read(&out)?",
    "colour": "branchstat::plotters::style::RED",
}


def public_types():
    """The path of each struct and enum that the library exports, with any arguments filled in."""
    files = [*CHECKOUT.glob("src/**/*.rs"), *CHECKOUT.glob("crates/*/src/**/*.rs")]
    source = "\n".join(path.read_text() for path in files)
    generics = dict(re.findall(r"^pub (?:struct|enum) (\w+)(<[^>]*>)?", source, re.M))
    root = (CHECKOUT / "src/lib.rs").read_text()
    for module, pattern in [
        ("branchstat", r"^pub use [^;]+"),
        ("branchstat::stats", r"^ +pub use branchstat_stats[^;]+"),
    ]:
        for name in re.findall(r"\w+", " ".join(re.findall(pattern, root, re.M))):
            if name in generics:
                arguments = ["'static" if "'" in p else "f32" for p in generics[name].split(",")]
                yield f"{module}::{name}" + (f"<{', '.join(arguments)}>" if generics[name] else "")


def test_every_public_type_survives_between_cells(start):
    types = list(public_types())
    assert {"branchstat::Results", "branchstat::Buffer<f32>"} < set(types)
    values = EVERYDAY | {f"none_{i}": f"None::<{path}>" for i, path in enumerate(types)}
    with start() as kernel:
        kernel.run(EXPERIMENT)
        kernel.run("\n".join(f"let {name} = {value};" for name, value in values.items()))
        names = [*values, "device", "source", "module", "out", "experiment", "results"]
        uses = " ".join(f"_ = &{name};" for name in names)
        assert kernel.run(f"{uses} values.len()") == {"text/plain": "64"}


def test_two_kernels_are_apart(start):
    with start() as kernel, start() as other:
        kernel.run(EXPERIMENT)
        other.run(':dep branchstat\nlet table = branchstat::polars::df!("a" => [1, 2, 3])?;')
        with pytest.raises(CellError, match="cannot find value `table`"):
            kernel.run("table")
        with pytest.raises(CellError, match="crashed"):
            kernel.run("std::process::abort()")
        assert other.value("table.height()") == "3"


def test_tables_plots_and_printf_come_in_order(kernel):
    [notice] = kernel.outputs(EXPERIMENT)
    assert notice["name"] == "stdout" and notice["text"].startswith("Running on")
    outputs = kernel.outputs(r"""
        let talker = device.load(Source::code("__global__ void k() { printf(\"t%d \", 7); }"))?;
        print!("a "); device.launch(&talker, "k", 1, ())?; print!("b");
        results.summary()?.show()?;
        results.plot_rates()?.show()?;
        results.plot_against("level")?.show()?;
        let table = results.counts();
        table""")
    assert "".join(output.get("text", "") for output in outputs[:-4]) == "a t7 b"
    table, plot = ["text/html", "text/plain"], ["image/png", "image/svg+xml", "text/plain"]
    assert [sorted(output["data"]) for output in outputs[-4:]] == [table, plot, plot, table]
    assert kernel.value("table.height()") == "16"


def test_a_mistake_in_cuda_fails_its_own_cell(kernel, starter):
    source = starter / "kernels/variance.cu"
    source.write_text(source.read_text().replace("if (i >= n)", "if (i >= levle)"))
    failed, skipped = kernel.run_all([EXPERIMENT, "results"])
    assert failed["evalue"].startswith("line 5 of cell [1]") and "levle" in failed["evalue"]
    assert skipped["status"] == "aborted"
    assert kernel.value("device.zeros::<u8>(3)?.len()") == "3"


def test_tab_offers_what_is_public_and_shift_tab_finds_the_call(kernel):
    def offered(code):
        reply = kernel.client.complete(code, reply=True)["content"]
        described = reply["metadata"]["_jupyter_types_experimental"]
        assert [entry["text"] for entry in described] == reply["matches"]
        return [code[: reply["cursor_start"]] + match for match in reply["matches"]]

    def documentation(marked):
        code, cursor = marked.replace("^", ""), marked.index("^")
        return kernel.client.inspect(code, cursor, reply=True)["content"]["data"]["text/plain"]

    kernel.run(EXPERIMENT)
    assert offered('"é🦀"; results.plot_ag') == ['"é🦀"; results.plot_against']
    assert offered("device.loa") == ["device.load"]
    assert offered("results.run_c") == ["results.run_count()"]
    assert offered("experiment.rep") == offered("use branchstat::{Device, experi") == []
    assert offered("Experiment::pla") == []
    inside = "experiment.run(&device, |sim| { sim."
    assert {f"{inside}seed()", f"{inside}launch"} < set(offered(inside))
    assert not {f"{inside}seed", f"{inside}plan", f"{inside}wait()"} & set(offered(inside))

    assert "fn load" in documentation('device.lo^ad("x")')
    assert "fn sweep" in documentation('experiment.sweep("x", ^')
    assert "fn launch" in documentation(f'{inside}launch(&mod^ule, "k") }})')


def test_faults_and_a_hang_cost_no_variable(start):
    with start() as kernel:
        kernel.run(EXPERIMENT)
        kernel.run(TROUBLE)
        assert kernel.run("failed") == {"text/plain": '["fault", "timeout"]'}
        launch = (
            'device.launch(&module, "variance", 64, (&out, 64, 1000, 1))?["visits"].u64()?.max()'
        )
        assert kernel.run(f"({launch}.is_some(), results.runs().height())") == {
            "text/plain": "(true, 8)"
        }


def test_nbconvert_runs_the_starter(start, starter):
    notebook = starter / "notebooks/variance.ipynb"
    options = ["--execute", "--inplace", "--ExecutePreprocessor.kernel_name=branchstat"]
    subprocess.run([sys.executable, "-m", "nbconvert", *options, notebook], check=True)
    cells = json.loads(notebook.read_text())["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert any("image/svg+xml" in output.get("data", {}) for output in outputs)


def test_nbconvert_ends_at_a_failure(start, starter):
    notebook = starter / "notebooks/variance.ipynb"
    notebook.write_text(notebook.read_text().replace('\\"variance\\", n,', '\\"varaince\\", n,'))
    options = ["--execute", "--inplace", "--ExecutePreprocessor.kernel_name=branchstat"]
    ended = subprocess.run(
        [sys.executable, "-m", "nbconvert", *options, notebook], capture_output=True, text=True
    )
    assert ended.returncode == 1 and "has no kernel `varaince`" in ended.stderr
    assert not list(starter.glob("results/**/*.svg"))


def test_a_second_run_stores_the_same_and_no_local_path(command, starter):
    notebook = starter / "notebooks/variance.ipynb"
    stored = []
    for _ in range(2):
        subprocess.run([command, "notebook", "-p", "n=1024"], cwd=starter, check=True)
        cells = json.loads(notebook.read_text())["cells"]
        # Which threads' values are kept as witnesses is a matter of timing.
        stored.append([cell for cell in cells if cell["id"] != "witnesses"])
    assert stored[0] == stored[1]
    assert "image/svg+xml" in notebook.read_text()
    for noise in [str(starter), "Compiling", "progress: "]:
        assert noise not in notebook.read_text()
