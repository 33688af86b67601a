//! Sites, which are what results count. Each is decoded from a [`ProbeId`] in the compiled code.

pub(crate) mod named;
mod probe_id;

use branchstat_base::{Result, invalid};
pub use probe_id::{ProbeId, Role, WitnessSlot, fnv1a, probe_id_of_symbol};
use serde::{Deserialize, Serialize};

use crate::TranslationUnit;
use crate::unit::SourceFile;

/// The kinds of probe, in the order of `Kind` in `branchstat.cuh`, where `If` is `branch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteKind {
    Named,
    Event,
    If,
    Ternary,
    Clamp,
    Nonfinite,
}

impl SiteKind {
    /// The kinds that a user's macro makes. They come first, so an id's kind is a position here.
    const BY_HAND: [Self; 2] = [Self::Named, Self::Event];
    pub(crate) const AUTOMATIC: [Self; 4] = [Self::If, Self::Ternary, Self::Clamp, Self::Nonfinite];

    /// The kind in a probe's id, unless the probe is automatic.
    pub fn by_hand(id: &[u64]) -> Option<Self> {
        Self::BY_HAND.get(*id.first()? as usize).copied()
    }

    pub fn of_name(name: &str) -> Option<Self> {
        let mut all = Self::BY_HAND.into_iter().chain(Self::AUTOMATIC);
        all.find(|kind| kind.name() == name)
    }

    pub fn is_automatic(self) -> bool {
        Self::AUTOMATIC.contains(&self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Named => "named",
            Self::Event => "event",
            Self::If => "if",
            Self::Ternary => "ternary",
            Self::Clamp => "clamp",
            Self::Nonfinite => "nonfinite",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub name: String,
    pub kind: SiteKind,
    /// Whether this is an automatic site that only asks where a thread is, such as `i < n`.
    pub is_guard: bool,
    /// Absent for a site that host code counts.
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub(crate) file_number: usize,
    pub line: u32,
    /// Orders the automatic sites of one line.
    pub(crate) byte: usize,
    pub file: String,
    /// Known for an automatic site.
    pub function: Option<String>,
    pub text: String,
}

impl Site {
    pub fn on_host(name: &str, kind: SiteKind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            is_guard: false,
            location: None,
        }
    }

    /// The site of a probe. It has no location if the probe is in none of the unit's files.
    pub fn decode(id: &[u64], unit: &TranslationUnit) -> Result<Self> {
        let [_, file_hash, line, length, ref name @ ..] = *id else {
            return Err(invalid!("{} has a malformed probe", unit.name()));
        };
        let bytes = name.iter().flat_map(|word| word.to_le_bytes());
        let bytes: Vec<u8> = bytes.take(length as usize).collect();
        let name = String::from_utf8_lossy(&bytes).into_owned();
        let kind = match (SiteKind::by_hand(id), &unit.automatic) {
            (Some(kind), _) => kind,
            (None, Some(automatic)) => return automatic.site(&name).cloned(),
            (None, None) => return Err(invalid!("{} has a malformed probe", unit.name())),
        };

        let is_its_file =
            |file: &SourceFile| file.spellings.iter().any(|it| fnv1a(it) == file_hash);
        let location = unit.files.iter().position(is_its_file).map(|file_number| {
            let (file, line) = (&unit.files[file_number], line as u32);
            // A probe inside the user's own macro is shown by the line that uses the macro.
            let (line, text) = match unit.declarations().probe(file_number, line, &name) {
                Some(probe) => (*probe.lines.start(), probe.text.clone()),
                None => {
                    let words = file.line(line).unwrap_or_default().split_whitespace();
                    (line, Vec::from_iter(words).join(" "))
                }
            };
            Location {
                file_number,
                line,
                byte: 0,
                function: None,
                file: file.name.clone(),
                text,
            }
        });
        Ok(Self {
            name,
            kind,
            is_guard: false,
            location,
        })
    }

    /// The text of each value that the site's probe lists, if the probe is written out.
    pub fn listed_values<'a>(&self, unit: &'a TranslationUnit) -> Option<&'a [String]> {
        let (at, declarations) = (self.location.as_ref()?, unit.declarations());
        let probe = declarations.probe(at.file_number, at.line, &self.name)?;
        Some(&probe.values)
    }

    /// A name for each of so many values: its text, or a number where the text does not show them.
    pub fn value_names(&self, unit: &TranslationUnit, values: usize) -> Vec<String> {
        let noun = match self.kind {
            SiteKind::Nonfinite => "operand",
            _ => "value",
        };
        match self.listed_values(unit).filter(|all| all.len() == values) {
            Some(listed) => listed.to_vec(),
            None => (1..=values)
                .map(|number| format!("{noun} {number}"))
                .collect(),
        }
    }

    /// Refuses two probes of one name but different kinds. Probes with one name add up, and the sum
    /// of a condition and an event means nothing.
    pub fn check_adds_to(&self, other: &Self) -> Result<()> {
        if self.kind == other.kind {
            return Ok(());
        }
        let (event, condition) = match self.kind {
            SiteKind::Event => (self, other),
            _ => (other, self),
        };
        Err(invalid!(
            "`{}` names both a condition ({}) and an event ({}); rename one of them",
            self.name,
            condition.whereabouts(),
            event.whereabouts()
        ))
    }

    fn whereabouts(&self) -> String {
        match &self.location {
            Some(Location { file, line, .. }) => format!("{file}:{line}"),
            None => "in host code".to_owned(),
        }
    }
}
