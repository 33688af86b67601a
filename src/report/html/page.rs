//! One HTML page that needs no other file, no network and no script.

use std::io::Write;
use std::path::Path;

use branchstat_base::error::listed;
use branchstat_base::files::extension;
use branchstat_base::invalid;
use branchstat_base::whole_file::write_whole;
use polars::prelude::*;

use super::element;
use crate::analysis::unfinished::Unfinished;
use crate::phrases::headline;
use crate::report::html;
use crate::results::RunStatus;
use crate::{Manifest, Result, Results, Table};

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
        self.for_sharing()?.report_of_everything()
    }

    fn report_of_everything(&self) -> Result<String> {
        let runs = self.table(Table::Runs)?;
        let failed = runs.filter(&runs["status"].str()?.not_equal(RunStatus::Ok.name()))?;
        let sections = [
            (
                "Summary",
                html::overview(&self.summary_overview()?, MAX_ROWS),
            ),
            ("Plots", self.plots_section()?),
            ("Trends", self.trends_section()?),
            (
                "Worst runs",
                html::overview(&self.worst_runs(WORST_RUNS)?.overview, MAX_ROWS),
            ),
            ("Failed runs", table_section(&failed)),
            ("Witnesses", self.witnesses_section()?),
            ("Sites", table_section(&self.sites())),
            ("What was run", manifest_section(self.manifest())?),
        ];
        let headline = headline(self, &Unfinished::of(self)?);
        Ok(page(&self.manifest().name, &headline, &sections))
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

    fn plots_section(&self) -> Result<String> {
        let figures = self.plots()?.into_iter().map(|(_, figure)| {
            let title = html_escape::encode_double_quoted_attribute(figure.shown_title());
            Ok(format!(
                "<figure aria-label=\"{title}\">{}</figure>",
                figure.to_svg()?
            ))
        });
        figures.collect()
    }

    /// For each site, its first hits with a column for each value.
    fn witnesses_section(&self) -> Result<String> {
        let kept = self.witnesses_kept()?;
        let mut section = table_section(&kept);
        for site in kept["site"].str()?.iter().flatten().take(WITNESSED_SITES) {
            let first = self.witnesses_at(site)?.head(Some(WITNESSES));
            section += &(element("h3", site) + &table_section(&first));
        }
        if !section.is_empty() {
            section += &html::paragraph(&format!(
                "Shown are up to {WITNESSES} hits each of up to {WITNESSED_SITES} sites. \
                 `branchstat export PATH witnesses` gives all that were kept, with every digit."
            ));
        }
        Ok(section)
    }

    fn trends_section(&self) -> Result<String> {
        let mut section = String::new();
        for (name, _) in self.keys_worth_plotting()? {
            if !self.is_text(name) {
                let trends = self.trend(name)?.overview;
                section +=
                    &(element("h3", &format!("Along {name}")) + &html::overview(&trends, MAX_ROWS));
            }
        }
        Ok(section)
    }
}

/// Nothing for a table with no rows, and no column that is empty throughout.
fn table_section(table: &DataFrame) -> String {
    let filled = table
        .columns()
        .iter()
        .filter(|column| column.null_count() < column.len());
    match table.select(filled.map(|column| column.name().as_str())) {
        Ok(filled) if table.height() > 0 => html::frame(&filled, MAX_ROWS),
        _ => String::new(),
    }
}

pub(crate) fn manifest_section(manifest: &Manifest) -> Result<String> {
    if !manifest.origins.is_empty() {
        let origins = manifest.origins.iter();
        return origins
            .map(|(name, own)| Ok(element("h3", name) + &manifest_section(own)?))
            .collect();
    }
    let Some(device) = &manifest.device else {
        return Ok(element(
            "p",
            "These counts come from a file that does not say what was run.",
        ));
    };
    let mut facts = Vec::new();
    let mut add = |name: &str, value: String| facts.push((name.to_owned(), value));
    add("device", format!("{} ({})", device.kind, device.name));
    add(
        "compiler",
        format!("{} {}", device.compiler, device.compiler_options.join(" ")),
    );
    if !manifest.command.is_empty() {
        add("command", manifest.command.join(" "));
    }
    add("seed", manifest.seed.to_string());
    add(
        if manifest.until.is_some() {
            "most repeats"
        } else {
            "repeats"
        },
        manifest.repeats.to_string(),
    );
    for (name, value) in &manifest.fixed {
        add(name, value.to_string());
    }
    for (name, values) in &manifest.swept {
        add(
            name,
            format!("swept over {}", listed(values).replace('`', "")),
        );
    }
    if let Some(samples) = &manifest.samples {
        add(
            &samples.columns.join(", "),
            format!("{} samples, BLAKE3 {}", samples.rows, samples.hash),
        );
    }
    for source in &manifest.sources {
        source
            .defines
            .iter()
            .for_each(|define| add("macro", define.clone()));
        let options = source.environment.iter().flat_map(|it| &it.options);
        options.for_each(|option| add("compiler option", option.clone()));
    }
    let files = manifest.sources.iter().flat_map(|source| &source.files);
    let environments = manifest.sources.iter().flat_map(|it| &it.environment);
    let files = files.chain(environments.flat_map(|it| &it.headers));
    for (name, hash) in files.chain(&manifest.inputs) {
        add(name, format!("BLAKE3 {hash}"));
    }
    manifest
        .filters
        .iter()
        .for_each(|filter| add("runs chosen by", filter.clone()));
    let (names, values): (Vec<_>, Vec<_>) = facts.into_iter().unzip();
    Ok(html::frame(
        &df!("what" => names, "value" => values)?,
        MAX_ROWS,
    ))
}

/// A section with nothing in it is left out.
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
