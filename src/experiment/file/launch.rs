//! A `[[launch]]` of an experiment file.

use branchstat_base::invalid;
use branchstat_device::RawBuffer;
use serde::Deserialize;

use super::term::Term;
use crate::{Arg, Dim, Result, Shape, Sim};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LaunchSpec {
    pub kernel: String,
    grid: Option<Term>,
    threads: Option<Term>,
    block: Option<Term>,
    shared_bytes: Option<Term>,
    #[serde(default)]
    args: Vec<Term>,
}

impl LaunchSpec {
    /// Its shape and arguments in this run.
    pub fn resolve<'a>(
        &self,
        sim: &Sim,
        buffer: impl Fn(&str) -> Option<&'a RawBuffer>,
    ) -> Result<(Shape, Vec<Arg<'a>>)> {
        let args = self.args.iter().map(|term| term.given(sim, &buffer));
        let args: Result<Vec<_>> = args.map(|value| value.map(Arg)).collect();
        let prepared = args.and_then(|args| Ok((self.shape(sim)?, args)));
        prepared.map_err(|error| error.within(format!("cannot launch `{}`", self.kernel)))
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let shape = [&self.grid, &self.threads, &self.block, &self.shared_bytes];
        shape.into_iter().flatten().chain(&self.args)
    }

    fn shape(&self, sim: &Sim) -> Result<Shape> {
        let dim =
            |term: &Option<Term>, what| term.as_ref().map(|term| dim(term, sim, what)).transpose();
        let shape = match (
            dim(&self.grid, "grid")?,
            dim(&self.threads, "threads")?,
            dim(&self.block, "block")?,
        ) {
            (Some(grid), None, Some(block)) => Shape::grid(grid, block),
            (None, Some(threads), Some(block)) => Shape::threads(threads).block(block),
            (None, Some(threads), None) => Shape::threads(threads),
            _ => return Err(invalid!("give either `threads`, or `grid` and `block`")),
        };
        Ok(match &self.shared_bytes {
            Some(bytes) => shape.shared_bytes(bytes.size(sim, "shared_bytes")?),
            None => shape,
        })
    }
}

fn dim(term: &Term, sim: &Sim, what: &str) -> Result<Dim> {
    let mut sizes = [1; 3];
    if !(1..=3).contains(&term.items().len()) {
        return Err(invalid!("`{what}` must have one to three sizes"));
    }
    for (size, item) in sizes.iter_mut().zip(term.items()) {
        *size = item.size(sim, what)?;
    }
    Ok(sizes.into())
}
