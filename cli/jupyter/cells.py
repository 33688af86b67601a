"""Cells that several tests run, in the starter's `notebooks` folder."""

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

# Each kind of failure, with the name of its error and a part of its cause. Line 2 is to blame.
FAILURES = [
    ("let fine = 1;\nfine.rnus(5);", "CompileError", "no method named `rnus`"),
    ("let fine = 1;\nif fine > 0 {", "CompileError", "this `{` has no partner"),
    ("let fine = 1;\nuse std::nothing::Here;", "CompileError", "unresolved import"),
    ("let fine = vec![1];\nlet bad = fine[2];", "Panic", "index out of bounds"),
    ('let fine = 1;\nlet bad: i32 = "x".parse()?;', "Error", "invalid digit"),
    ('let fine = 1;\nstd::fs::read("missing")', "Error", "No such file"),
    ("// A script.\n!exit 3", "Error", "exit status: 3"),
    ("let fine = 1;\nstd::process::abort();", "Crash", "SIGABRT"),
]

LONG = """let long = Experiment::new("long").runs(RUNS).sweep("level", [1000, 2000])
.run(&device, |sim| {
    std::thread::sleep(std::time::Duration::from_millis(PAUSE));
    sim.launch(&module, "variance", 64, (&out, 64, sim.param("level")?, sim.seed()))
})?;"""

# rustc would take hours to work out this constant. The file says that it is about to start.
SLOW_TO_COMPILE = """!touch compiling
#![allow(long_running_const_eval)]
const SLOW: u64 = { let mut i = 0; while i < 1 << 40 { i += 1 } i };
SLOW"""


def long_experiment(runs=100_000, pause=5, setting=""):
    cell = LONG.replace("RUNS", str(runs)).replace("PAUSE", str(pause))
    return cell.replace(".run(", f"{setting}.run(")
