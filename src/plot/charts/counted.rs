//! Results with what has been worked out of them, so that several figures pass over the counts once.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use crate::analysis::unfinished::Unfinished;
use crate::phrases::headline;
use crate::results::group::draws::Design;
use crate::results::{Aliases, Key, Tallies};
use crate::{Result, Results};

pub(crate) struct Counted<'a> {
    pub original: &'a Results,
    /// With no paths in their names, since figures are passed on.
    pub results: Results,
    pub aliases: Aliases,
    pub headline: String,
    design: Design,
    /// The keys made so far, by the request for each.
    keys: RefCell<HashMap<String, Key>>,
    /// Most figures group as the first does. Keeping more would take memory for each.
    first: OnceCell<(Vec<Key>, Arc<Tallies>)>,
}

impl<'a> Counted<'a> {
    pub fn new(original: &'a Results) -> Result<Self> {
        let aliases = Aliases::of(&[original])?;
        let results = aliases.rename(original)?;
        Ok(Self {
            original,
            headline: headline(&results, &Unfinished::of(&results)?),
            design: Design::of(&results)?,
            results,
            aliases,
            keys: RefCell::default(),
            first: OnceCell::new(),
        })
    }

    pub fn key(&self, request: &str) -> Result<Key> {
        let mut known = self.keys.borrow_mut();
        if !known.contains_key(request) {
            known.insert(request.to_owned(), Key::of(&self.results, request)?);
        }
        Ok(known[request].clone())
    }

    /// The keys of the grouping, less any with these names.
    pub fn keys_without(&self, names: &[&str]) -> Result<Vec<Key>> {
        self.results
            .keys_made_by(|request| self.key(request), names)
    }

    pub fn tallies(&self, keys: Vec<Key>) -> Result<Arc<Tallies>> {
        if let Some((known, tallies)) = self.first.get()
            && known.iter().map(identity).eq(keys.iter().map(identity))
        {
            return Ok(tallies.clone());
        }
        let tallies = Tallies::of_sites(&self.results, &keys, 0..usize::MAX, &self.design)?;
        let tallies = Arc::new(tallies);
        _ = self.first.set((keys, tallies.clone()));
        Ok(tallies)
    }
}

fn identity(key: &Key) -> (&str, bool, &[u32]) {
    (key.name(), key.levels.ranges.is_some(), &key.codes)
}
