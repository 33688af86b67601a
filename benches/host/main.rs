//! What the CPU back end and the reading of results cost, each beside its baseline. Every count is
//! checked. Name `kernels` or `results` to run that part alone.

mod kernels;
mod results;

fn main() -> branchstat::Result<()> {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_chosen = |part: &str| chosen.is_empty() || chosen.iter().any(|word| word == part);
    if is_chosen("kernels") {
        kernels::run()?;
    }
    if is_chosen("results") {
        results::run()?;
    }
    Ok(())
}
