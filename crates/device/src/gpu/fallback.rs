//! Tells a user where a kernel did not get a GPU's fastest code, and why.

use std::fmt;

use branchstat_base::error::listed;
use branchstat_ptx::{Declined, Declines};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

/// A slower path that a kernel takes on a GPU. Its counts are exact all the same. It prints as a
/// sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// The kernel's name.
    pub kernel: String,
    /// Which slower path it is.
    pub kind: FallbackKind,
    /// The sites that have the portable probe for this reason. Other kinds have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<String>,
    /// What in the code ruled out the faster path.
    pub reason: Declined,
}

/// The slower paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FallbackKind {
    /// Some sites are counted with an atomic for each warp and visit, and not in registers.
    PortableProbe,
    /// Each run has a launch of its own, where many could have shared one grid.
    Unbatched,
    /// Listed values are captured in a branch at the probe, which costs time even with no hits.
    NotRetraced,
    /// A kind that a later version of branchstat stored.
    #[serde(other)]
    Other,
}

impl Fallback {
    /// The fallbacks of one kernel. `sites` has the name and the position of each probe.
    pub(crate) fn all_of<'a>(
        kernel: &str,
        declines: &Declines,
        sites: impl Iterator<Item = (&'a str, usize)>,
    ) -> Vec<Self> {
        let mut by_reason = IndexMap::<_, IndexSet<_>>::new();
        for (site, position) in sites {
            if let Some(&(_, reason)) = declines.portable.iter().find(|own| own.0 == position) {
                by_reason.entry(reason).or_default().insert(site.to_owned());
            }
        }
        let fallback = |kind, reason, sites| Self {
            kernel: kernel.to_owned(),
            kind,
            sites: Vec::from_iter(sites),
            reason,
        };
        let portable = by_reason.into_iter();
        let portable =
            portable.map(|(why, sites)| fallback(FallbackKind::PortableProbe, why, sites));
        let others = [
            (FallbackKind::Unbatched, declines.batching),
            (FallbackKind::NotRetraced, declines.retracing),
        ];
        let others = others.map(|(kind, why)| Some(fallback(kind, why?, IndexSet::new())));
        portable.chain(others.into_iter().flatten()).collect()
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            FallbackKind::PortableProbe => &format!(
                "counts {} with the slower, portable probe",
                listed(&self.sites)
            ),
            FallbackKind::Unbatched => "cannot do many runs in one grid",
            FallbackKind::NotRetraced => {
                "cannot be retraced, so its listed values cost time with no hits"
            }
            FallbackKind::Other => "takes a slower path",
        };
        write!(f, "`{}` {what}, because of {}.", self.kernel, self.reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sites_are_grouped_by_their_reason() {
        let declines = Declines {
            portable: vec![
                (0, Declined::Recursion),
                (2, Declined::JumpTable),
                (3, Declined::Recursion),
            ],
            batching: Some(Declined::PortableProbe),
            retracing: None,
        };
        let sites = ["a", "fast", "b", "c"].into_iter().zip(0..);
        let all = Fallback::all_of("k", &declines, sites);
        assert_eq!(
            Vec::from_iter(all.iter().map(Fallback::to_string)),
            [
                "`k` counts `a`, `c` with the slower, portable probe, because of recursion.",
                "`k` counts `b` with the slower, portable probe, because of a jump table.",
                "`k` cannot do many runs in one grid, because of the portable probe.",
            ]
        );
        assert_eq!(
            serde_json::to_string(&all[1]).unwrap(),
            r#"{"kernel":"k","kind":"portable_probe","sites":["b"],"reason":"jump_table"}"#
        );
        let sent = postcard::to_allocvec(&declines).unwrap();
        assert_eq!(postcard::from_bytes(&sent), Ok(declines));
    }

    #[test]
    fn what_a_later_version_stores_still_opens() {
        let stored = r#"{"kernel": "k", "kind": "new_kind", "reason": "new_reason"}"#;
        let read: Fallback = serde_json::from_str(stored).unwrap();
        assert_eq!(
            (read.kind, read.reason),
            (FallbackKind::Other, Declined::Other)
        );
    }
}
