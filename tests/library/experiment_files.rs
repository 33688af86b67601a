//! The TOML form.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    every_kind_of_buffer_and_argument,
    a_file_is_the_same_as_its_closure
);

const KERNELS: &str = r#"#include <branchstat.cuh>
    __global__ void inspect(int* zeros, const int* listed, const float* uniform, const double* normal,
                            const double* quotes, int n, float cut, unsigned seed, int run) {
        const int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= n) return;
        COUNT_IF("dirty", zeros[i]++ != 0);
        COUNT_IF("as_given", listed[2] == 9 && quotes[1] == 2.25);
        COUNT_IF("under_cut", uniform[i] < cut);
        COUNT_IF("over_mean", normal[i] > 5);
        COUNT_IF("run", i < run);
    }
    template <int N> __global__ void after(const int* zeros) { COUNT_IF("written", *zeros == N); }"#;

const FILE: &str = r#"
    source = "kernels.cu"
    runs = 3
    seed = 1
    timeout_s = 60
    [params]
    n = 5000
    cut = [0.25, 1]
    [buffers]
    zeros = { type = "i32", len = "n" }
    listed = { type = "i32", values = [0, 0, 9] }
    uniform = { type = "f32", len = "n", uniform = [0, 1] }
    normal = { type = "f64", len = "n", normal = [5, 2] }
    quotes = { type = "f64", file = "quotes.csv", column = "mid" }
    [[launch]]
    kernel = "inspect"
    threads = "n"
    args = ["zeros", "listed", "uniform", "normal", "quotes", "n", "cut", "seed", "run"]
    [[launch]]
    kernel = "after<1>"
    grid = [2, 3]
    block = 1
    shared_bytes = 0
    args = ["zeros"]
"#;

fn run(device: &Device, file: &str, quotes: &str) -> branchstat::Result<Results> {
    let scratch = Scratch::new();
    scratch.write("kernels.cu", KERNELS);
    scratch.write("quotes.csv", quotes);
    ExperimentFile::read(scratch.write("all.toml", file))?.run(device)
}

fn every_kind_of_buffer_and_argument(device: &Device) -> Outcome {
    let results = run(
        device,
        FILE,
        "Quotes\r\nStrike;Mid\r\n90;1,5\r\n100;2,25\r\n",
    )?;
    let all = results.summary_by(&[])?;
    assert_eq!(tally(&all, "dirty"), (0, Some(30_000)));
    assert_eq!(tally(&all, "as_given"), (30_000, Some(30_000)));
    assert_eq!(tally(&all, "run").0, (0..6).sum::<u64>());
    assert_eq!(tally(&all, "written"), (36, Some(36)));
    assert!(tally(&all, "over_mean").0.abs_diff(15_000) < 400);
    assert!(tally(&all, "under_cut").0.abs_diff(15_000 + 3_750) < 250);
    assert_eq!(results.manifest().inputs.len(), 1);
    assert!(
        results
            .counts()
            .equals_missing(&run(device, FILE, "mid\n1.5\n2.25")?.counts())
    );
    Ok(())
}

fn a_file_is_the_same_as_its_closure(device: &Device) -> Outcome {
    let mut file = ExperimentFile::read("kernels/quadratic.toml")?;
    file.experiment = file.experiment.runs(3);
    let module = device.load("kernels/quadratic.cu")?;
    let closure = Experiment::new("quadratic")
        .runs(3)
        .sweep("b_max", [0.5, 1.0, 2.0, 4.0])
        .run(device, |sim| {
            sim.launch(
                &module,
                "solve",
                16_384,
                (16_384, sim.param("b_max")?, sim.seed()),
            )
        })?;
    assert!(file.run(device)?.counts().equals_missing(&closure.counts()));
    Ok(())
}

#[test]
fn mistakes_in_a_file_are_named() -> Outcome {
    let device = Device::cpu()?;
    for (right, wrong, phrases) in [
        (
            "runs = 3",
            "run = 3",
            &["all.toml", "line 3", "unknown field `run`"][..],
        ),
        (
            "\"n\", \"cut\"",
            "\"n\", \"cutt\"",
            &["`cutt` is not a buffer"],
        ),
        ("n = 5000", "n = 0.5", &["`zeros`", "0.5"]),
        ("threads = \"n\"", "threads = \"m\"", &["no parameter `m`"]),
        ("threads = \"n\"", "grid = 4", &["`grid` and `block`"]),
        (
            "[0, 0, 9]",
            "[0, 0.5]",
            &["`listed`", "0.5 does not fit in i32"],
        ),
        ("[0, 0, 9]", "[0], len = 3", &["`listed`", "`len` is 3"]),
        ("uniform = [0, 1]", "uniform = [1, 0]", &["not a range"]),
        ("[5, 2]", "[5, -2]", &["standard deviation"]),
        ("\"f32\"", "\"float\"", &["`float`", "`f32`"]),
        ("\"mid\"", "\"bid\"", &["quotes.csv", "no column `bid`"]),
        (
            "cut = [",
            "zeros = 1\ncut = [",
            &["`zeros` is named like a parameter"],
        ),
        ("timeout_s = 60", "timeout_s = -1", &["timeout_s"]),
    ] {
        assert_refused(
            run(&device, &FILE.replacen(right, wrong, 1), "mid\n1\n2"),
            phrases,
        );
    }
    assert_refused(
        run(&device, FILE, "k,mid\n1,1\n2,\n3,x"),
        &["line 4", "`x`"],
    );
    assert_refused(run(&device, FILE, "k,mid\n1,1\n2,"), &["line 3", "empty"]);
    Ok(())
}

#[test]
fn seeds_and_parameters_take_all_64_bits() -> Outcome {
    let large = u64::MAX.to_string();
    let file = FILE.replace("seed = 1", &format!("seed = {large}"));
    let file = file.replace("n = 5000", &format!("n = 1\nlabel = {large}"));
    let results = run(&Device::cpu()?, &file, "mid\n1\n2")?;
    assert_eq!(results.manifest().seed, u64::MAX);
    assert_eq!(results.manifest().fixed["label"], u64::MAX);
    Ok(())
}

#[test]
fn a_parameter_that_nothing_uses_is_named() -> Outcome {
    let device = Device::cpu()?;
    let with = |more: &str| {
        let file = FILE.replace("n = 5000", &format!("n = 1\nmean = 5\n{more}"));
        run(
            &device,
            &file.replace("[5, 2]", "[\"mean\", 2]"),
            "mid\n1\n2",
        )
    };
    assert_eq!(with("")?.manifest().notes, [""; 0]);
    let words = with("tolerance = [1, 2]\nlabel = \"x\"")?.overview()?;
    for phrase in ["the swept parameter `tolerance`", "the parameter `label`"] {
        assert!(words.contains(phrase), "{words}");
    }
    assert_refused(
        with("timeout_s = 5"),
        &["`timeout_s` is under [params]", "Move it"],
    );
    Ok(())
}
