//! The cells that have been compiled: the way back to their lines from generated code.

use std::collections::BTreeSet;
use std::ops::Range;

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticSpan};

use super::trace::Location;
use crate::cell::function::{Draft, in_file};
use crate::cell::{Cell, cut_at, words};
use crate::failure::{Failure, Kind, Place};

/// The later errors of a cell mostly follow from the first.
const MAX_ERRORS: usize = 5;

/// A cell, with the code that was generated for it.
pub struct Build {
    pub number: usize,
    pub cell: Cell,
    pub file: String,
    pub draft: Draft,
    /// The types that it changed.
    pub changed: BTreeSet<String>,
}

impl Build {
    pub fn place(&self, range: Range<usize>) -> Place<'_> {
        Place {
            cell_number: self.number,
            source: &self.cell.source,
            range,
        }
    }

    pub fn statement(&self, index: usize) -> Option<Place<'_>> {
        Some(self.place(self.cell.statements.get(index)?.range.clone()))
    }
}

/// The builds that compiled, the oldest first.
#[derive(Default)]
pub struct History(pub Vec<Build>);

impl History {
    /// The place in a cell of a panic or a `?`, which may be in code that an earlier cell left.
    pub fn locate<'a>(&'a self, latest: &'a Build, location: &Location) -> Option<Place<'a>> {
        let build = self
            .with(latest)
            .find(|build| build.file == location.file)?;
        let mut lines = build.draft.source.split_inclusive('\n');
        let start: usize = lines.by_ref().take(location.line - 1).map(str::len).sum();
        let (column, _) = lines.next()?.char_indices().nth(location.column - 1)?;
        let mut place = self.origin(build, start + column..start + column)?;
        let rest = &place.source[place.range.start..];
        place.range.end = place.range.start + rest.lines().next().map_or(0, str::len);
        Some(place)
    }

    /// `latest`, and then the others from the newest.
    fn with<'a>(&'a self, latest: &'a Build) -> impl Iterator<Item = &'a Build> {
        [latest].into_iter().chain(self.0.iter().rev())
    }

    /// The part of a cell that a part of a build's generated code stands for.
    fn origin<'a>(&'a self, build: &'a Build, span: Range<usize>) -> Option<Place<'a>> {
        let source = &build.draft.source;
        let covers = |written: &Range<usize>| (written.start..=written.end).contains(&span.start);
        let within = |written: &Range<usize>, origin: &Range<usize>| {
            let moved = |offset: usize| origin.start + offset.min(written.end) - written.start;
            moved(span.start)..moved(span.end)
        };
        if let Some((written, origin)) = build.draft.origins.iter().find(|(it, _)| covers(it)) {
            let is_verbatim = source[written.clone()] == *build.cell.text(origin);
            let range = if is_verbatim {
                within(written, origin)
            } else {
                origin.clone()
            };
            return Some(build.place(range));
        }
        let items = |it: &'a Build| {
            let parts = it
                .cell
                .items
                .iter()
                .flat_map(|item| cut_at(&item.range, &item.statics));
            parts
                .filter(|part| !part.is_empty())
                .map(move |part| (it, part))
        };
        let verbatim = self.with(build).flat_map(items).find_map(|(owner, range)| {
            let copies = source.match_indices(owner.cell.text(&range));
            let written = copies
                .map(|(start, it)| start..start + it.len())
                .find(covers)?;
            Some(owner.place(within(&written, &range)))
        });
        // evcxr rewrites each `use` as one for each name.
        verbatim.or_else(|| {
            let line = source[..span.start].rsplit('\n').next()?;
            let name = words(&source[span.clone()]).last();
            let name = name.filter(|_| line.starts_with("use "))?;
            items(build).find_map(|(_, range)| {
                let text = Some(build.cell.text(&range)).filter(|text| text.contains("use "))?;
                let start = range.start + text.find(name)?;
                Some(build.place(start..start + name.len()))
            })
        })
    }

    /// Words rustc's errors. `why_missing` tells what became of a variable that it cannot find.
    pub fn compile_errors(
        &self,
        build: &Build,
        why_missing: impl Fn(&str) -> Option<String>,
    ) -> Option<Failure> {
        let errors = &build.draft.errors;
        let mut each = errors
            .iter()
            .map(|it| self.compile_error(build, it, &why_missing));
        let mut failure = each.next()?;
        each.take(MAX_ERRORS - 1)
            .for_each(|it| failure.add_next(it));
        if let Some(name) = &build.draft.lender {
            failure.add(format_args!(
                "note: the new `{name}` borrows from the old one, so later cells would have neither. \
                 Give it another name, or make it its own with `.to_owned()`"
            ));
        }
        if errors.len() > MAX_ERRORS {
            failure.add(format_args!("\nand {} more", errors.len() - MAX_ERRORS));
        }
        Some(failure)
    }

    fn compile_error(
        &self,
        build: &Build,
        error: &Diagnostic,
        why_missing: impl Fn(&str) -> Option<String>,
    ) -> Failure {
        const NOT_FOUND: &str = "E0425";
        let placed = |span: &DiagnosticSpan| {
            let own = in_file(span, &build.file)?;
            self.origin(build, own.byte_start as usize..own.byte_end as usize)
        };
        let spans = error.spans.iter();
        let mut places = Vec::from_iter(spans.filter_map(|span| Some((placed(span)?, span))));
        places.sort_by_key(|(_, span)| !span.is_primary);
        let first = places.first().map(|(place, _)| place);
        let message = error.message.replace(", found `branchstat_this`", "");
        let mut failure = Failure::new(Kind::CompileError, message, first);
        for (place, span) in &places {
            if first.is_some_and(|first| first.cell_number != place.cell_number) {
                failure.add(format_args!("In cell [{}]:", place.cell_number));
            }
            failure.add(place.excerpt(span.label.as_deref().unwrap_or_default()));
        }
        let is_missing = (error.code.as_ref()).is_some_and(|code| code.code == NOT_FOUND);
        if let Some(cause) = first
            .filter(|_| is_missing)
            .and_then(|it| why_missing(it.text()))
        {
            failure.add(format_args!("note: {cause}"));
            return failure;
        }
        for child in &error.children {
            let spans = child.spans.iter();
            let suggested = spans.filter_map(|span| span.suggested_replacement.as_deref());
            let suggested = Vec::from_iter(suggested.map(str::trim).filter(|it| !it.is_empty()));
            let level = format!("{:?}", child.level).to_lowercase();
            let line = match suggested.is_empty() {
                true => format!("{level}: {}", child.message),
                false => format!("{level}: {}: `{}`", child.message, suggested.join("`, `")),
            };
            // Advice on generated code is of no use.
            let is_generated =
                |span| in_file(span, &build.file).is_some() && placed(span).is_none();
            let is_import = suggested.iter().any(|text| text.starts_with("use "));
            if is_import || !child.spans.iter().any(is_generated) {
                failure.add(line);
            }
        }
        failure
    }
}
