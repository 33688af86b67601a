//! What counting and small runs cost on a GPU, each beside its baseline. Every count is checked.

mod overhead;
mod own_program;
mod runs;

use branchstat::prelude::*;

fn main() -> branchstat::Result<()> {
    let device = Device::in_worker("gpu")?;
    println!("On {device}\n");
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let parts: [(_, fn(&Device) -> _); 4] = [
        ("overhead", overhead::run),
        ("values", overhead::values),
        ("runs", runs::run),
        ("own_program", own_program::run),
    ];
    let wanted = parts
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|arg| arg == name));
    wanted.into_iter().try_for_each(|(_, part)| part(&device))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn column(table: &DataFrame, name: &str) -> branchstat::Result<Vec<u64>> {
    Ok(table[name].u64()?.iter().flatten().collect())
}
