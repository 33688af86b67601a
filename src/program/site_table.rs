//! The table of sites that a program carries for each translation unit, so that it can run without
//! its sources.

use std::collections::HashMap;

use branchstat_base::files::content_hash;
use branchstat_base::invalid;
use branchstat_source::{Site, TranslationUnit, probe_id_of_symbol};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::results::Compiled;

/// The options of nvcc that change arithmetic, other than `-fmad`, which the unit records itself.
const NUMERICAL: [&str; 4] = ["-use_fast_math", "-ftz", "-prec-div", "-prec-sqrt"];

#[derive(Serialize, Deserialize)]
pub(super) struct SiteTable {
    pub compiler: String,
    /// The compiler's options that can change a count.
    pub options: Vec<String>,
    pub unit: TranslationUnit,
}

impl SiteTable {
    pub fn compiled(&self) -> Compiled {
        let mut compiled = Compiled::of(&self.unit);
        let is_numerical = |option: &&String| NUMERICAL.iter().any(|it| option.starts_with(it));
        let options = self.options.iter().filter(is_numerical).cloned();
        compiled.environment.get_or_insert_default().options = options.collect();
        compiled
    }
}

/// The tables that a program has sent. Each is decoded once, however often the program starts.
#[derive(Default)]
pub(super) struct Catalogue {
    /// Each table, by the hash of its JSON.
    pub tables: IndexMap<String, SiteTable>,
    /// Each site that has been decoded, by the symbol of its counters.
    sites: HashMap<String, Site>,
}

impl Catalogue {
    pub fn add(&mut self, json: &[u8]) -> Result<()> {
        let hash = content_hash(json);
        if !self.tables.contains_key(&hash) {
            let table = serde_json::from_slice(json).map_err(|_| {
                invalid!(
                    "the program's table of sites is unreadable; build it again with this \
                     `branchstat nvcc`, after removing its old object files"
                )
            })?;
            self.tables.insert(hash, table);
        }
        Ok(())
    }

    /// Whether any unit was built with automatic probes.
    pub fn is_automatic(&self) -> bool {
        self.tables.values().any(|it| it.unit.automatic.is_some())
    }

    /// The site that the symbol of a probe's counters stands for.
    pub fn site(&mut self, symbol: &str) -> Result<&Site> {
        if !self.sites.contains_key(symbol) {
            let id = probe_id_of_symbol(symbol);
            let id = id.ok_or_else(|| invalid!("the counter {symbol} is no probe's"))?;
            let mut sites = self
                .tables
                .values()
                .flat_map(|it| Site::decode(&id, &it.unit));
            let site = match sites.find(|site| site.location.is_some()) {
                Some(site) => site,
                // Its file was found in a way that the build did not follow, such as `-isystem`.
                None => Site::decode(&id, &TranslationUnit::default())?,
            };
            self.sites.insert(symbol.to_owned(), site);
        }
        Ok(&self.sites[symbol])
    }
}
