"""The kernel with the real library, as VS Code and nbconvert reach it."""

import json
import re
import subprocess
import sys
import threading

import pytest

from kernel import CHECKOUT, CellError, registered

EXPERIMENT = """:dep branchstat
use branchstat::prelude::*;
let device = Device::auto()?;
let source = Source::file("../kernels/variance.cu");
let module = device.load(source.clone())?;
let out = device.zeros::<f32>(64)?;
let experiment = Experiment::new("types").runs(4).sweep("level", [1000, 2000]);
let results = experiment.run(&device, |sim| {
    sim.launch(&module, "variance", 64, (&out, 64, sim.param("level")?, sim.seed()))
})?;"""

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


@pytest.fixture
def start(command, jupyter_data, starter):
    subprocess.run([command, "lab", "--register"], check=True)
    return lambda: registered("branchstat", jupyter_data, starter / "notebooks")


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


def test_two_kernels_show_complete_fail_and_are_interrupted_apart(start):
    with start() as kernel, start() as other:
        kernel.run(EXPERIMENT)
        other.run(':dep branchstat\nlet table = branchstat::polars::df!("a" => [1, 2, 3])?;')

        assert "<table" in kernel.run("results.summary()?")["text/html"]
        assert "<svg" in kernel.run('results.plot_against("level")?')["image/svg+xml"]
        completions = kernel.client.complete("results.summ", reply=True)["content"]["matches"]
        assert any(match.startswith("summary_by") for match in completions)
        with pytest.raises(CellError, match="no_such_name"):
            kernel.run("no_such_name")

        threading.Timer(5, kernel.manager.interrupt_kernel).start()
        with pytest.raises(CellError, match="terminated"):
            kernel.run("while true { std::thread::park() }")
        assert kernel.run("1 + 1") == {"text/plain": "2"}
        assert other.run("table.height()") == {"text/plain": "3"}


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
