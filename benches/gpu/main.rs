//! What counting and small runs cost on a GPU, each beside its baseline. Every count is checked.

mod overhead;
mod runs;

use branchstat::prelude::*;

fn main() -> branchstat::Result<()> {
    let device = Device::gpu()?;
    println!("On {device}\n");
    overhead::run(&device)?;
    runs::run(&device)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn column(table: &DataFrame, name: &str) -> branchstat::Result<Vec<u64>> {
    Ok(table[name].u64()?.iter().flatten().collect())
}
