//! The source, with each site's counts beside its line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use branchstat_base::error::listed;
use branchstat_base::files::folder_of;
use branchstat_base::format::{count, or_blank, rate};
use branchstat_base::invalid;
use branchstat_stats::Estimate;

use super::printout::Align::{Code, Left, Right};
use super::printout::{Findings, Printout};
use super::remarks;
use crate::analysis::summary::{SiteRank, Summary, rarer_side, with_failed_runs};
use crate::analysis::unfinished::Unfinished;
use crate::results::Results;
use crate::results::tables::sites::SiteRow;
use crate::{Result, Source};

/// The lines shown before and after each site.
const CONTEXT: u32 = 3;
/// A side that is taken this seldom is marked.
const RARE: f64 = 0.01;

/// The cells beside a line (its mark, hits, visits, rate and kind), and the code that they are about.
type Annotation = ([String; 5], String);

impl Results {
    /// The source with the counts of all runs beside it, failed ones too, and a `!` on each line where a
    /// NaN or infinity was born or one side is taken under 1% of the time. Its table is `sites`,
    /// with `hits` and `visits`.
    ///
    /// Results hold only hashes of the source, so it is read again. Give the main file for it and
    /// its headers, a header for that alone, or the folder that the names in `sites` start from. A
    /// file that has changed is refused.
    pub fn listing(&self, source: impl Into<Source>) -> Result<Findings> {
        let (sites, summary) = (self.site_rows()?, Summary::of(&self.by(&[])?)?);
        let mut files = BTreeMap::<&str, BTreeMap<u32, Vec<Annotation>>>::new();
        let mut add = |file, line, annotation| {
            let lines = files.entry(file).or_default();
            lines.entry(line).or_default().push(annotation)
        };
        for row in &summary.rows {
            let site = &sites[row.site];
            if !site.file.is_empty() {
                add(site.file, site.line, annotation(site, &row.answer.estimate));
            }
        }
        for missed in self.missed()? {
            if let Some(obstacle) = &missed.obstacle {
                let cells = ["", "", "", "", "no probe"].map(str::to_owned);
                let code = format!("{}: {obstacle}", missed.text);
                add(&missed.file, missed.line, (cells, code));
            }
        }

        let mut rows = Vec::new();
        for (name, source) in self.sources_at(source.into())? {
            if let Some(annotations) = files.get(name) {
                rows.push(row("", Default::default(), format!("// {name}")));
                rows.extend(annotate(&self.unchanged_text(name, &source)?, annotations));
            }
        }
        let columns = [
            ("line", Right),
            ("", Left),
            ("hits", Right),
            ("visits", Right),
            ("rate", Right),
            ("probe", Left),
            ("source", Code),
        ];
        let unfinished = Unfinished::of(self)?;
        let failures = remarks::failures(&unfinished, "Failed runs count here as far as they got.");
        let printout = Printout {
            heading: remarks::heading(self, &unfinished),
            columns: columns.map(|(name, align)| (name.to_owned(), align)).into(),
            rows,
            remarks: Vec::from_iter(failures),
        };
        let table = summary.site_totals(self)?;
        Ok(Findings { table, printout })
    }

    /// The files that the user means, by their recorded names.
    fn sources_at(&self, given: Source) -> Result<Vec<(&str, Source)>> {
        let modules = || {
            self.manifest
                .all_sources()
                .map(|module| module.files.keys().map(String::as_str))
        };
        let names: indexmap::IndexSet<_> = modules().flatten().collect();
        let under = |root: &Path, name| (name, Source::file(root.join(name)));
        if names.is_empty() {
            return Err(invalid!("these results record no source to list"));
        } else if given.path().is_dir() {
            return Ok(Vec::from_iter(
                names.iter().map(|it| under(given.path(), *it)),
            ));
        }
        let path = given.path().canonicalize().unwrap_or(given.path().into());
        let inner = |name: &str| PathBuf::from(name.trim_start_matches("../"));
        let matching = names.iter().filter(|name| path.ends_with(inner(name)));
        let Some(&name) = matching.max_by_key(|name| name.len()) else {
            let (path, names) = (given.path().display(), listed(names));
            return Err(invalid!(
                "{path} is not a source of these results. Its sources: {names}"
            ));
        };
        let root = path
            .ancestors()
            .nth(inner(name).iter().count())
            .unwrap_or(folder_of(&path));
        let headers =
            modules().filter_map(|mut files| (files.next() == Some(name)).then_some(files));
        let headers: indexmap::IndexSet<_> = headers.flatten().collect();
        let headers = headers.into_iter().map(|header| under(root, header));
        Ok([(name, given)].into_iter().chain(headers).collect())
    }

    fn unchanged_text(&self, name: &str, source: &Source) -> Result<String> {
        let (text, hashes) = source.read()?;
        let mut recorded = self
            .manifest
            .all_sources()
            .filter_map(|module| module.files.get(name));
        match recorded.all(|recorded| hashes.contains(recorded)) {
            true => Ok(text),
            false => Err(invalid!(
                "{} has changed since some of these runs, so their counts may belong to other \
                 lines. Run again, or give a copy of the source as it was",
                source.path().display()
            )),
        }
    }
}

fn annotation(site: &SiteRow, estimate: &Estimate) -> Annotation {
    let is_notable = match SiteRank::of(site, estimate) {
        SiteRank::Nonfinite => true,
        SiteRank::BothSides => rarer_side(estimate) < RARE,
        _ => false,
    };
    let (hits, visits) = with_failed_runs(estimate);
    let share = visits
        .filter(|&visits| visits > 0)
        .map(|visits| hits as f64 / visits as f64);
    let cells = [
        if is_notable { "!" } else { "" }.to_owned(),
        count(hits),
        or_blank(visits, count),
        or_blank(share, rate),
        if site.is_guard {
            "guard"
        } else {
            site.kind.name()
        }
        .to_owned(),
    ];
    (cells, site.text.to_owned())
}

/// A line with one site has its counts beside it. With more, each has a row below the line.
fn annotate(text: &str, annotations: &BTreeMap<u32, Vec<Annotation>>) -> Vec<Vec<String>> {
    let around = |&line: &u32| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
    let shown: BTreeSet<_> = annotations.keys().flat_map(around).collect();
    // Marking a gap of one line would save nothing.
    let between = shown.iter().map(|line| line.saturating_add(1));
    let between = between.filter(|line| shown.contains(&line.saturating_add(1)));
    let shown: BTreeSet<_> = between.chain(shown.iter().copied()).collect();
    let mut rows = Vec::new();
    for (number, line) in (1..)
        .zip(text.lines())
        .filter(|(number, _)| shown.contains(number))
    {
        if !rows.is_empty() && !shown.contains(&(number - 1)) {
            rows.push(row("...", Default::default(), String::new()));
        }
        let line = line.replace('\t', "    ");
        let indent = " ".repeat(line.len() - line.trim_start().len());
        let (beside, below) = match annotations.get(&number).map_or(&[][..], Vec::as_slice) {
            [(cells, _)] if !cells[1].is_empty() => (cells.clone(), &[][..]),
            several => (Default::default(), several),
        };
        rows.push(row(&number.to_string(), beside, line));
        rows.extend(
            below
                .iter()
                .map(|(cells, code)| row("", cells.clone(), format!("{indent}  ^ {code}"))),
        );
    }
    rows
}

fn row(line: &str, cells: [String; 5], source: String) -> Vec<String> {
    [line.to_owned()]
        .into_iter()
        .chain(cells)
        .chain([source])
        .collect()
}
