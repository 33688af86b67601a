//! One HTML page that needs no other file, no network and no script.

use std::io::Write;
use std::path::Path;

use branchstat_base::error::listed;
use branchstat_base::files::extension;
use branchstat_base::invalid;
use branchstat_base::whole_file::write_whole;
use polars::prelude::*;

use super::{element, paragraph, printout};
use crate::analysis::unfinished::Unfinished;
use crate::phrases::headline;
use crate::report::text::printout::Printout;
use crate::results::RunStatus;
use crate::{Manifest, Result, Results};

const MAX_ROWS: usize = 1000;
const WORST_RUNS: usize = 5;
const WITNESSES: usize = 10;
const WITNESSED_SITES: usize = 30;

impl Results {
    /// One self-contained HTML page: the summary, plots, trends, the worst and the failed runs, the
    /// witnesses, the sites, and what was run.
    ///
    /// It is made to be passed on, and so leaves out a program's arguments and output, the values of
    /// macros, and the folders of paths.
    pub fn report(&self) -> Result<String> {
        let shared = self.for_sharing()?;
        let runs = shared.runs.whole()?;
        let failed = runs.filter(&!RunStatus::is_ok(&runs["status"])?)?;
        let sections = [
            ("Summary", table(shared.summary_printout()?)),
            ("Plots", plots(&shared)?),
            ("Trends", trends(&shared)?),
            ("Worst runs", table(shared.worst_runs(WORST_RUNS)?.printout)),
            ("Failed runs", filled_columns(&failed)),
            ("Witnesses", witnesses(&shared)?),
            ("Sites", filled_columns(&shared.sites)),
            ("What was run", facts(&shared.manifest)?),
        ];
        let headline = headline(&shared, &Unfinished::of(&shared)?);
        Ok(page(&shared.manifest.name, &headline, &sections))
    }

    /// Writes the [`report`](Self::report) to an `.html` file.
    pub fn save_report(&self, file: impl AsRef<Path>) -> Result<()> {
        let path = file.as_ref();
        if !["html", "htm"].contains(&extension(path).as_str()) {
            return Err(invalid!(
                "a report is a web page; end the name of {} in .html",
                path.display()
            ));
        }
        let page = self.report()?;
        write_whole(path, |file| Ok(file.write_all(page.as_bytes())?))
    }
}

fn table(whole: Printout) -> String {
    printout(&whole.shortened(MAX_ROWS))
}

fn plots(results: &Results) -> Result<String> {
    let figures = results.plots()?.into_iter().map(|(_, figure)| {
        let title = html_escape::encode_double_quoted_attribute(figure.shown_title());
        let svg = figure.to_svg()?;
        Ok(format!(r#"<figure aria-label="{title}">{svg}</figure>"#))
    });
    figures.collect()
}

fn trends(results: &Results) -> Result<String> {
    let keys = results.keys_worth_plotting()?.into_iter();
    let ordered = keys.filter(|(name, _)| !results.is_text(name));
    let along =
        |name| Ok(element("h3", &format!("Along {name}")) + &table(results.trend(name)?.printout));
    ordered.map(|(name, _)| along(name)).collect()
}

/// The first hits of each site, with a column for each value.
fn witnesses(results: &Results) -> Result<String> {
    let kept = results.witnesses_kept()?;
    let mut section = filled_columns(&kept);
    for site in kept["site"].str()?.iter().flatten().take(WITNESSED_SITES) {
        let first = results.witnesses_at(site)?.head(Some(WITNESSES));
        section += &(element("h3", site) + &filled_columns(&first));
    }
    if !section.is_empty() {
        section += &paragraph(&format!(
            "Shown are up to {WITNESSES} hits each of up to {WITNESSED_SITES} sites. \
             `branchstat export PATH witnesses` gives all that were kept, with every digit."
        ));
    }
    Ok(section)
}

/// A table without its empty columns, or nothing if it has no rows.
fn filled_columns(table: &DataFrame) -> String {
    let mut columns = table.columns().to_vec();
    columns.retain(|column| column.null_count() < column.len());
    match DataFrame::new(table.height(), columns) {
        Ok(filled) if table.height() > 0 => printout(&Printout::of_frame(&filled, MAX_ROWS)),
        _ => String::new(),
    }
}

fn facts(manifest: &Manifest) -> Result<String> {
    let section = |facts: &Printout| match facts.heading.as_str() {
        "" => printout(facts),
        origin => element("h3", origin) + &printout(facts),
    };
    Ok(what_was_run(manifest)?.iter().map(section).collect())
}

/// A manifest as a table of facts, or one such table under the name of each of its origins.
pub(crate) fn what_was_run(manifest: &Manifest) -> Result<Vec<Printout>> {
    if manifest.origins.is_empty() {
        return Ok(vec![facts_of_one(manifest)?]);
    }
    let named = |(name, own): (&String, _)| {
        Ok(Printout {
            heading: name.clone(),
            ..facts_of_one(own)?
        })
    };
    manifest.origins.iter().map(named).collect()
}

fn facts_of_one(manifest: &Manifest) -> Result<Printout> {
    let Some(device) = &manifest.device else {
        let words = "These counts come from a file that does not say what was run.";
        return Ok(Printout::default().with_remarks([words.to_owned()]));
    };
    let (mut names, mut values) = (Vec::new(), Vec::new());
    let mut add = |name: &str, value: String| {
        names.push(name.to_owned());
        values.push(value);
    };
    let options = device.compiler_options.join(" ");
    add("device", format!("{} ({})", device.kind, device.name));
    add("compiler", format!("{} {options}", device.compiler));
    if !manifest.command.is_empty() {
        add("command", manifest.command.join(" "));
    }
    add("seed", manifest.seed.to_string());
    match manifest.until {
        Some(_) => add("most repeats", manifest.repeats.to_string()),
        None => add("repeats", manifest.repeats.to_string()),
    }
    for (name, value) in &manifest.fixed {
        add(name, value.to_string());
    }
    for (name, all) in &manifest.swept {
        add(name, format!("swept over {}", listed(all).replace('`', "")));
    }
    if let Some(samples) = &manifest.samples {
        let value = format!("{} samples, BLAKE3 {}", samples.rows, samples.hash);
        add(&samples.columns.join(", "), value);
    }
    for source in &manifest.sources {
        for define in &source.defines {
            add("macro", define.clone());
        }
        for option in source.environment.iter().flat_map(|it| &it.options) {
            add("compiler option", option.clone());
        }
    }
    let files = manifest.sources.iter().flat_map(|source| &source.files);
    let environments = manifest.sources.iter().flat_map(|it| &it.environment);
    let files = files.chain(environments.flat_map(|it| &it.headers));
    for (name, hash) in files.chain(&manifest.inputs) {
        add(name, format!("BLAKE3 {hash}"));
    }
    for filter in &manifest.filters {
        add("runs chosen by", filter.clone());
    }
    let facts = df!("what" => names, "value" => values)?;
    Ok(Printout::of_frame(&facts, MAX_ROWS))
}

/// The whole page, without the sections that are empty.
fn page(title: &str, headline: &str, sections: &[(&str, String)]) -> String {
    let (mut links, mut body) = (String::new(), String::new());
    for (heading, content) in sections.iter().filter(|(_, content)| !content.is_empty()) {
        let id = heading.to_lowercase().replace(' ', "-");
        links += &format!("<a href=\"#{id}\">{heading}</a> ");
        body += &format!("<h2 id=\"{id}\">{heading}</h2>\n{content}\n");
    }
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{tab}</title>
<style>{style}</style>
{title}{headline}
<nav>{links}</nav>
{body}</html>
"#,
        tab = html_escape::encode_text(title),
        style = include_str!("page.css"),
        title = element("h1", title),
        headline = element("p", headline),
    )
}
