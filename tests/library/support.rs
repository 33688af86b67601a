use std::path::PathBuf;

use branchstat::prelude::*;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

pub type Outcome = branchstat::Result<()>;

/// Makes a `cpu` and a `gpu` test of each function that takes a device.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() -> crate::support::Outcome {
                super::$test(&branchstat::Device::cpu()?)
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() -> crate::support::Outcome {
                super::$test(&branchstat::Device::gpu()?)
            }
        }
    )*};
}
pub(crate) use on_both;

/// The seeds of so many random kernels. `.ci/gpu` gives a fresh first seed each time.
pub fn kernel_seeds(count: u64) -> std::ops::Range<u64> {
    let first = std::env::var("RANDOM_KERNEL_SEED").map_or(0, |seed| seed.parse().unwrap());
    first..first + count
}

pub fn kernels(device: &Device, name: &str) -> branchstat::Result<Module> {
    device.load(format!("tests/kernels/{name}.cu"))
}

pub fn code(device: &Device, text: &str) -> branchstat::Result<Module> {
    device.load(Source::code(format!("#include <branchstat.cuh>\n{text}")))
}

pub fn integers(table: &DataFrame, column: &str) -> Vec<u64> {
    let column = table[column].cast(&DataType::UInt64).unwrap();
    column.u64().unwrap().iter().flatten().collect()
}

pub fn reals(table: &DataFrame, column: &str) -> Vec<f64> {
    table[column].f64().unwrap().iter().flatten().collect()
}

pub fn texts<'a>(table: &'a DataFrame, column: &str) -> Vec<&'a str> {
    table[column].str().unwrap().iter().flatten().collect()
}

/// The hits and visits in the one row of a site.
pub fn tally(table: &DataFrame, site: &str) -> (u64, Option<u64>) {
    let sites = texts(table, "site");
    assert_eq!(
        sites.iter().filter(|&&name| name == site).count(),
        1,
        "{site} in {table}"
    );
    let row = sites.iter().position(|&name| name == site).unwrap();
    let cell = |column: &str| table[column].u64().unwrap().get(row);
    (cell("hits").unwrap(), cell("visits"))
}

/// For kernels in which a probe hits when something is wrong.
pub fn assert_no_hits(counts: &DataFrame) {
    let rows = texts(counts, "site")
        .into_iter()
        .zip(integers(counts, "hits"));
    let wrong: Vec<_> = rows.filter(|&(_, hits)| hits > 0).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
    assert!(integers(counts, "visits").iter().sum::<u64>() > 0);
}

#[track_caller]
pub fn assert_refused<T>(outcome: branchstat::Result<T>, phrases: &[&str]) {
    let Err(error) = outcome else {
        panic!("expected an error with {phrases:?}");
    };
    for phrase in phrases {
        assert!(
            error.to_string().contains(phrase),
            "no {phrase:?} in: {error}"
        );
    }
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }
}

/// A number from 0 up to 1 that follows from a seed, or from any other integer.
pub fn uniform(seed: u64) -> f64 {
    rand::rngs::Xoshiro256PlusPlus::seed_from_u64(seed).random()
}
