//! The tables of sites that a program has sent. They are decoded once, however often it starts.

use std::collections::HashMap;

use branchstat_base::invalid;
use branchstat_source::{Site, TranslationUnit, probe_id_of_symbol};

use crate::Result;
use crate::program::site_table::{Pieces, SiteTable};

#[derive(Default)]
pub(super) struct Catalogue {
    pieces: Pieces,
    pub tables: Vec<SiteTable>,
    sites: HashMap<String, Site>,
}

impl Catalogue {
    pub fn add_piece(&mut self, piece: &str) -> Result<()> {
        self.tables.extend(self.pieces.add(piece)?);
        Ok(())
    }

    /// The site that a counter's symbol stands for.
    pub fn site(&mut self, symbol: &str) -> Result<&Site> {
        if !self.sites.contains_key(symbol) {
            let site = self.decode(symbol)?;
            self.sites.insert(symbol.to_owned(), site);
        }
        Ok(&self.sites[symbol])
    }

    /// Whether any unit was built with automatic probes.
    pub fn is_automatic(&self) -> bool {
        let mut tables = self.tables.iter();
        tables.any(|table| table.unit.automatic.is_some())
    }

    fn decode(&self, symbol: &str) -> Result<Site> {
        let id = probe_id_of_symbol(symbol);
        let id = id.ok_or_else(|| invalid!("the counter {symbol} is no probe's"))?;
        // Of the units that share a header, one may have had to do without a probe in it.
        let holders = self.tables.iter().filter(|table| table.holds(&id));
        match holders.map(|table| table.site(&id)).find(Result::is_ok) {
            Some(site) => site,
            // Its file was found in a way that the build did not follow, such as `-isystem`.
            None => Site::decode(&id, &TranslationUnit::default()),
        }
    }
}
