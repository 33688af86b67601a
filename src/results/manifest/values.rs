//! The values that each site lists, which give `witnesses_at` its columns even with no hits.

use branchstat_base::number::Number;
use branchstat_device::CountedKernel;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Manifest;

/// Where probes disagree on a value's type, the later of these holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ValueType {
    /// No witnesses were asked for, so the compiler did not say.
    Unknown,
    Integer,
    Real,
}

/// The type of each value, by site and name, in source order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SiteValues(IndexMap<String, IndexMap<String, ValueType>>);

impl SiteValues {
    pub fn of(kernel: &CountedKernel) -> Self {
        let mut values = Self::default();
        for probe in &kernel.probes.witnesses {
            for (index, name) in probe.names.iter().enumerate() {
                let own = match probe.slot.decode(index, 0) {
                    Number::Integer(_) => ValueType::Integer,
                    Number::Real(_) => ValueType::Real,
                };
                values.add(&probe.site, name, own);
            }
        }
        if kernel.probes.witnesses.is_empty() {
            for (site, _) in &kernel.probes.sites {
                for name in site.listed_values(&kernel.unit).unwrap_or_default() {
                    values.add(&site.name, name, ValueType::Unknown);
                }
            }
        }
        values
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, more: &Self) {
        for (site, values) in &more.0 {
            for (name, &own) in values {
                self.add(site, name, own);
            }
        }
    }

    fn add(&mut self, site: &str, name: &str, own: ValueType) {
        let values = self.0.entry(site.to_owned()).or_default();
        let known = values.entry(name.to_owned()).or_insert(own);
        *known = own.max(*known);
    }
}

impl Manifest {
    /// The values of a site in all modules. Older results name none.
    pub(crate) fn values_at(&self, site: &str) -> IndexMap<String, ValueType> {
        let mut all = SiteValues::default();
        for source in self.all_sources() {
            for (name, &own) in source.values.0.get(site).into_iter().flatten() {
                all.add(site, name, own);
            }
        }
        all.0.swap_remove(site).unwrap_or_default()
    }
}
