//! What becomes of each `#include` in the source that a back end's compiler is given.
//!
//! No directive that is left can reach a file of the user's: those are all in the snapshot.

use indexmap::IndexSet;

use super::conditions::LeftOut;
use super::selection::Selection;
use crate::declarations::items::Item;
use crate::read::includes::{Include, PROBE_HEADER};
use crate::read::known_headers::{self, Family};
use crate::syntax::tokens::Tokens;
use crate::unit::SourceFile;
use crate::{Edit, TranslationUnit};

#[derive(Default)]
pub(super) struct Inclusion {
    /// Headers to include in front of the unit, instead of a host library's.
    pub implied: IndexSet<&'static str>,
    /// The headers of CUDA's device libraries that are kept.
    pub libraries: IndexSet<String>,
    /// Other names that the compiler may look for in its own folders.
    pub sought: IndexSet<String>,
    pub left_out: LeftOut,
    /// The name and text of each header that stands for one directive.
    pub generated: Vec<(String, String)>,
}

impl Inclusion {
    /// The edits to a file's directives.
    pub fn edits(
        &mut self,
        file: &SourceFile,
        host_code: &[&Item],
        selection: &Selection,
        tokens: &[Tokens],
    ) -> Vec<Edit> {
        let mut edits = Vec::new();
        let mut choices = Vec::from_iter(file.computed.iter().map(|it| (it, "#if 0".to_owned())));
        for include in &file.includes {
            let is_for_host = host_code
                .iter()
                .any(|it| it.range.contains(&include.range.start));
            let directive = self.directive(include, is_for_host, selection, tokens);
            let choice = choices
                .iter_mut()
                .find(|(range, _)| **range == include.range);
            match include.condition.as_ref().zip(choice) {
                Some((condition, (_, text))) => {
                    *text += &format!("\n#elif {condition}\n{directive}")
                }
                None => edits.push((include.range.clone(), directive)),
            }
        }
        for (range, choice) in choices {
            let start = file.line_directive(range.start);
            let refusal =
                "#error cannot tell which header this names; define its macros, or spell it out";
            let text = format!("{choice}\n#else\n{start}\n{refusal}\n#endif");
            edits.push((range.clone(), self.generate(text)));
        }
        for (range, setting) in IndexSet::<_>::from_iter(&file.tags) {
            let text = format!("{}\n{setting}", &file.text[range.clone()]);
            edits.push((range.clone(), self.generate(text)));
        }
        for (inquiry, is_found) in &file.inquiries {
            let answer = match is_found {
                true => "1".to_owned(),
                false => format!("__has_include({})", self.seek(inquiry)),
            };
            edits.push((inquiry.range.clone(), answer));
        }
        for (range, text) in &mut edits {
            *text += &"\\\n".repeat(file.text[range.clone()].matches('\n').count());
        }
        edits
    }

    /// The directive that replaces an `#include`. A standard header is left out, since each back
    /// end supplies what device code can use of it.
    fn directive(
        &mut self,
        include: &Include,
        is_for_host: bool,
        selection: &Selection,
        tokens: &[Tokens],
    ) -> String {
        let (name, mentions) = (&include.name, &selection.mentions);
        let families = Vec::from_iter(Family::all_of(name));
        if include.file.is_none() {
            self.implied.extend(known_headers::implied(name, mentions));
        }
        let header = match include.file {
            _ if include.is_probe_header() => (!is_for_host).then(|| format!("<{PROBE_HEADER}>")),
            _ if is_for_host => None,
            Some(number) => Some(format!("\"{}\"", TranslationUnit::snapshot_name(number))),
            None if families.iter().any(|family| family.is_used(mentions)) => {
                self.libraries.insert(name.clone());
                Some(format!("<{name}>"))
            }
            // The compiler will say that it is missing, unless the preprocessor passes it by.
            None if include.is_quoted && families.is_empty() && !include.is_installed() => {
                Some(self.seek(include))
            }
            None => None,
        };
        match header {
            Some(header) => format!("#include {header}"),
            None if include.is_probe_header() => String::new(),
            None => self.left_out.add(include, tokens),
        }
    }

    /// The header's name in angle brackets, which keep a compiler out of the working folder.
    fn seek(&mut self, include: &Include) -> String {
        self.sought.insert(include.name.clone());
        format!("<{}>", include.name)
    }

    /// Puts text in a header of its own, and gives the directive that includes it. Several lines
    /// in place of one would renumber the rest of the file.
    fn generate(&mut self, text: String) -> String {
        let name = format!("branchstat_directive_{}.h", self.generated.len());
        let directive = format!("#include \"{name}\"");
        self.generated.push((name, text + "\n"));
        directive
    }
}
