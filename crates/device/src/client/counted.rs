//! What the counts of a kernel mean, whoever launched it.

use std::sync::Arc;

use branchstat_base::Result;
use branchstat_source::{ProbeId, Role, Site, TranslationUnit, WitnessSlot};

use crate::Fallback;

#[derive(Debug)]
pub struct CountedKernel {
    pub name: String,
    pub unit: Arc<TranslationUnit>,
    pub probes: Arc<Probes>,
    /// The slower paths that it takes on a GPU.
    pub fallbacks: Vec<Fallback>,
    /// What a reader of the results should know of its compile.
    pub note: Option<String>,
}

/// Probes in source order. The one at position `p` has its hits in word `2 * p` of a launch's counts,
/// and its visits in the next.
#[derive(Debug)]
pub struct Probes {
    /// The site and the position of each probe that counts threads.
    pub sites: Vec<(Site, usize)>,
    /// Likewise for the probes that count warps.
    pub warps: Vec<(String, usize)>,
    pub witnesses: Vec<WitnessProbe>,
}

#[derive(Debug)]
pub struct WitnessProbe {
    pub position: usize,
    pub site: String,
    pub slot: WitnessSlot,
    /// The text of each value.
    pub names: Vec<String>,
}

impl Probes {
    pub fn decode<'a>(
        ids: impl IntoIterator<Item = &'a ProbeId>,
        unit: &TranslationUnit,
    ) -> Result<Self> {
        let (mut sites, mut warps, mut witnesses) = (Vec::new(), Vec::new(), Vec::new());
        for (position, id) in ids.into_iter().enumerate() {
            let site = Site::decode(&Role::probe_of(id), unit)?;
            match Role::of(id) {
                Role::Counts => sites.push((site, position)),
                Role::Warps => warps.push((site.name, position)),
                Role::WitnessSlot(slot) => {
                    let names = site.value_names(unit, slot.values());
                    let probe = WitnessProbe {
                        position,
                        site: site.name,
                        slot,
                        names,
                    };
                    witnesses.push((site.location, probe));
                }
            }
        }
        witnesses.sort_by(|(a, _), (b, _)| a.cmp(b));
        sites.sort_by(|(a, _), (b, _)| (&a.location, &a.name).cmp(&(&b.location, &b.name)));
        Ok(Self {
            sites,
            warps,
            witnesses: witnesses.into_iter().map(|(_, probe)| probe).collect(),
        })
    }

    /// The name and the position of each probe that counts threads.
    pub fn site_names(&self) -> impl Iterator<Item = (&str, usize)> {
        self.sites
            .iter()
            .map(|(site, at)| (site.name.as_str(), *at))
    }
}
