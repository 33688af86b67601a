//! What the CPU back end and the reading of results cost, each beside its baseline. Every count is
//! checked. Name `streaming`, `kernels` or `results` to run that part alone.

mod kernels;
mod results;
mod streaming;

fn main() -> branchstat::Result<()> {
    if let Some(outcome) = streaming::job() {
        return outcome;
    }
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_chosen = |part: &str| chosen.is_empty() || chosen.iter().any(|word| word == part);
    // First, because a child's peak memory is never reported below what its parent had.
    if is_chosen("streaming") {
        streaming::run()?;
    }
    if is_chosen("kernels") {
        kernels::run()?;
    }
    if is_chosen("results") {
        results::run()?;
    }
    Ok(())
}
