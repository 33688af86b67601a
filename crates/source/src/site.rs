//! Sites, decoded from the words by which `branchstat.cuh` identifies a probe's place.

use branchstat_base::{Result, invalid};
use serde::{Deserialize, Serialize};

use crate::syntax::on_one_line;
use crate::{DeclarationIndex, ProbeId, TranslationUnit};

/// In the order of `Kind` in `branchstat.cuh`.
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
    pub const AUTOMATIC: [Self; 4] = [Self::If, Self::Ternary, Self::Clamp, Self::Nonfinite];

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
    /// Whether it is an automatic site that only asks where a thread is, such as `i < n`.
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

    pub fn decode(
        id: &[u64],
        unit: &TranslationUnit,
        declarations: &DeclarationIndex,
    ) -> Result<Self> {
        let [kind, file_hash, line, length, ref name @ ..] = *id else {
            return Err(invalid!("{} has a malformed probe", unit.name()));
        };
        let bytes = name.iter().flat_map(|word| word.to_le_bytes());
        let bytes: Vec<u8> = bytes.take(length as usize).collect();
        let name = String::from_utf8_lossy(&bytes).into_owned();
        let kind = match (kind, &unit.automatic) {
            (0, _) => SiteKind::Named,
            (1, _) => SiteKind::Event,
            (_, Some(automatic)) => return automatic.site(&name).cloned(),
            (_, None) => return Err(invalid!("{} has a malformed probe", unit.name())),
        };

        let mut files = unit.files.iter().enumerate();
        let file = files.find(|(_, file)| fnv1a(&file.name) == file_hash);
        let location = file.map(|(file_number, file)| {
            // A probe inside the user's own macro is shown by the line that uses the macro.
            let (line, text) = match declarations.probe(&file.name, line as u32, &name) {
                Some(probe) => (*probe.lines.start(), probe.text.clone()),
                None => {
                    let text = file.text.lines().nth((line as usize).wrapping_sub(1));
                    (line as u32, on_one_line(text.unwrap_or_default()))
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

    /// The text of each value that its probe lists, or a number where the text does not show them.
    pub fn value_names(&self, declarations: &DeclarationIndex, values: usize) -> Vec<String> {
        let probe = self
            .location
            .as_ref()
            .and_then(|at| declarations.probe(&at.file, at.line, &self.name));
        let noun = if self.kind == SiteKind::Nonfinite {
            "operand"
        } else {
            "value"
        };
        match probe.filter(|probe| probe.values.len() == values) {
            Some(probe) => probe.values.clone(),
            None => (1..=values)
                .map(|number| format!("{noun} {number}"))
                .collect(),
        }
    }

    /// Probes with one name add up, which means nothing if only one of them counts visits.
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

/// The template arguments in the symbol of a `branchstat::counters` or `keeper`, if it is either.
pub fn probe_id_of_symbol(symbol: &str) -> Option<ProbeId> {
    let name = symbol.strip_prefix("_ZN10branchstat")?;
    let arguments = name
        .strip_prefix("8countersIJ")
        .or(name.strip_prefix("6keeperIJ"))?;
    let words = arguments.split("Ly").map(|word| word.trim_end_matches('E'));
    Some(words.filter_map(|word| word.parse().ok()).collect())
}

/// Matches `fnv1a` in `branchstat.cuh`.
pub fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
