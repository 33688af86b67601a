//! Where runs came from: the inputs of a merge, and the file that counts were read from.

use std::path::Path;

use branchstat_base::files::content_hash;
use branchstat_base::invalid;

use crate::Result;
use crate::results::{Manifest, Results};

pub(crate) const ORIGIN: &str = "origin";
pub(crate) const ORIGIN_RUN: &str = "origin_run";

impl Manifest {
    /// The manifests of its origins if it is a merge's, and otherwise itself.
    pub(crate) fn origins_or_self(&self) -> impl Iterator<Item = &Self> {
        let own = self.origins.is_empty().then_some(self);
        own.into_iter().chain(self.origins.values())
    }

    pub(crate) fn origins_or_self_mut(&mut self) -> Vec<&mut Self> {
        match self.origins.is_empty() {
            true => vec![self],
            false => self.origins.values_mut().collect(),
        }
    }

    /// Whether some of its runs are an experiment's, and not counts from elsewhere.
    pub(crate) fn says_what_was_run(&self) -> bool {
        self.origins_or_self().any(|origin| origin.device.is_some())
    }

    /// Marks counts from elsewhere as those of this file, unless an earlier reading has marked them.
    ///
    /// The contents would not do, since independent jobs that never hit write equal files. The time
    /// of writing tells such jobs apart even if they use one name in turn.
    pub(crate) fn mark_as_read_from(&mut self, path: &Path) {
        let stamp = || {
            let path = path.canonicalize().ok()?;
            let written = path.metadata().ok()?.modified().ok()?;
            Some(format!("{path:?} {written:?}"))
        };
        let stamp = stamp().unwrap_or_else(|| rand::random::<u128>().to_string());
        for (number, origin) in self.origins_or_self_mut().into_iter().enumerate() {
            if origin.device.is_none() && origin.file_id.is_none() {
                origin.file_id = Some(content_hash(format!("{stamp} {number}").as_bytes()));
            }
        }
    }
}

impl Results {
    /// For each row of `runs`, its position in [`Manifest::origins_or_self`] and the id that it had there.
    pub(crate) fn origin_of_each_run(&self) -> Result<Vec<(usize, u64)>> {
        let (runs, origins) = (self.runs.whole()?, &self.manifest.origins);
        if origins.is_empty() {
            let ids = runs["run"].u64()?.into_no_null_iter();
            return Ok(ids.map(|id| (0, id)).collect());
        }
        let names = runs.column(ORIGIN)?.str()?.iter();
        let of_run = |(name, id): (Option<&str>, _)| {
            let name = name.unwrap_or_default();
            let unknown = || invalid!("the results have runs of `{name}`, which they do not list");
            Ok((origins.get_index_of(name).ok_or_else(unknown)?, id))
        };
        let ids = runs.column(ORIGIN_RUN)?.u64()?.into_no_null_iter();
        names.zip(ids).map(of_run).collect()
    }
}
