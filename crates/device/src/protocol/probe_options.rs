//! How much the probes note besides their counts. It is compiled into a module.

/// How many hits of a site in a run are kept, unless the user says otherwise.
const DEFAULT_WITNESSES: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeOptions {
    pub witnesses: u32,
    /// Whether probes that list no values keep witnesses too.
    pub every_site: bool,
    pub divergence: bool,
}

impl Default for ProbeOptions {
    fn default() -> Self {
        Self {
            witnesses: DEFAULT_WITNESSES,
            every_site: false,
            divergence: false,
        }
    }
}

impl ProbeOptions {
    /// The macros that `branchstat.cuh` knows it by.
    pub(crate) fn defines(self) -> impl Iterator<Item = String> {
        let defines = [
            (self.witnesses > 0).then(|| format!("BRANCHSTAT_WITNESSES={}", self.witnesses)),
            self.every_site
                .then(|| "BRANCHSTAT_EVERY_SITE=1".to_owned()),
            self.divergence
                .then(|| "BRANCHSTAT_DIVERGENCE=1".to_owned()),
        ];
        defines.into_iter().flatten()
    }
}
