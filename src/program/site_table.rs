//! The table of sites that a program carries for each translation unit, so that it can run without
//! its sources.

use std::collections::{BTreeMap, HashMap};

use branchstat_base::files::content_hash;
use branchstat_base::invalid;
use branchstat_source::{Site, TranslationUnit, fnv1a};
use serde::{Deserialize, Serialize};

use crate::results::Compiled;
use crate::{Error, Result};

/// With its heading, a piece fits in one atomic write to a pipe.
const PIECE_BYTES: usize = 3000;
/// The options of nvcc that change arithmetic, other than `-fmad`, which the unit records itself.
const NUMERICAL: [&str; 4] = ["-use_fast_math", "-ftz", "-prec-div", "-prec-sqrt"];

#[derive(Serialize, Deserialize)]
pub(super) struct SiteTable {
    pub compiler: String,
    /// The compiler's options that can change a count.
    pub options: Vec<String>,
    #[serde(rename = "program")]
    pub unit: TranslationUnit,
    /// The file that each hash of `__FILE__` stands for.
    pub files: BTreeMap<u64, String>,
}

impl SiteTable {
    /// Whether the probe is in one of this unit's files.
    pub fn holds(&self, id: &[u64]) -> bool {
        self.file_of(id).is_some()
    }

    /// Decodes a probe, whose id has the hash of `__FILE__` where a loaded kernel's has that of
    /// the file's name in results.
    pub fn site(&self, id: &[u64]) -> Result<Site> {
        let mut renamed = id.to_vec();
        if let Some(file) = self.file_of(id) {
            renamed[1] = fnv1a(file);
        }
        Site::decode(&renamed, &self.unit)
    }

    fn file_of(&self, id: &[u64]) -> Option<&String> {
        self.files.get(id.get(1)?)
    }

    pub fn compiled(&self) -> Compiled {
        let mut compiled = Compiled::of(&self.unit);
        let is_numerical = |option: &&String| NUMERICAL.iter().any(|it| option.starts_with(it));
        let options = self.options.iter().filter(is_numerical).cloned();
        compiled.environment.get_or_insert_default().options = options.collect();
        compiled
    }

    /// Lines of `KEY INDEX COUNT TEXT`, which [`Pieces`] joins.
    pub fn pieces(&self) -> Result<Vec<String>> {
        let json = serde_json::to_string(self).map_err(Error::other)?;
        let key = &content_hash(json.as_bytes())[..16];
        let (mut rest, mut texts) = (json.as_str(), Vec::new());
        while !rest.is_empty() {
            let text;
            (text, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            texts.push(text);
        }
        let numbered = texts.iter().enumerate();
        Ok(numbered
            .map(|(index, text)| format!("{key} {index} {} {text}", texts.len()))
            .collect())
    }
}

/// The pieces of tables that have arrived. Several processes may be sending the same table.
#[derive(Default)]
pub(super) struct Pieces(HashMap<String, BTreeMap<usize, String>>);

impl Pieces {
    /// The table, if this was the last piece that it lacked.
    pub fn add(&mut self, piece: &str) -> Result<Option<SiteTable>> {
        let unreadable = || {
            invalid!(
                "the program's table of sites is unreadable; build it again with this \
                 `branchstat nvcc`, after removing its old object files"
            )
        };
        let [key, index, count, text] = piece.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return Err(unreadable());
        };
        let number = |digits: &str| digits.parse::<usize>().map_err(|_| unreadable());
        let texts = self.0.entry(key.to_owned()).or_default();
        let is_new = texts.insert(number(index)?, text.to_owned()).is_none();
        if !is_new || texts.len() < number(count)? {
            return Ok(None);
        }
        let json: String = texts.values().map(String::as_str).collect();
        serde_json::from_str(&json).map_err(|_| unreadable())
    }
}
