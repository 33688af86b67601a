//! Mistakes that no compiler can place: an unmatched bracket, which it blames on whatever file
//! comes next, and a broken declaration, which is blanked as host code before it is seen.

use std::fmt::Display;

use crate::TranslationUnit;
use crate::declarations::items::Item;
use crate::syntax::base_name;
use crate::syntax::brackets::Unmatched;
use crate::syntax::tokens::{Token, Tokens, outermost, spelled, within};
use crate::unit::SourceFile;

impl TranslationUnit {
    /// Says where a kernel or a device variable went, if the text has one that was not taken for
    /// such. `marks` are the words of which it needs one.
    pub fn why_missing(&self, name: &str, marks: &[&str]) -> Option<String> {
        let mut items = self.declarations().items.iter();
        let is_written = items.any(|item| item.mentions.contains(base_name(name)));
        (is_written.then(|| self.unmatched_bracket())?)
            .or_else(|| self.run_on(name))
            .or_else(|| self.unmarked(name, marks))
    }

    /// The first bracket without a partner, unless a macro or another file may supply one.
    pub(crate) fn unmatched_bracket(&self) -> Option<String> {
        let (macros, mut depths) = (&self.declarations().macros, Vec::new());
        let mut first = None;
        for file in &self.files {
            let code = Tokens::of(&file.text).code;
            let Some(unmatched) = Unmatched::among(&code, &file.text) else {
                continue;
            };
            let mut words = macros.expand(code.iter().map(|it| it.text)).into_iter();
            if !words.any(|word| macros.any(word, |it| !it.is_balanced)) {
                depths.push(code.iter().map(Token::nesting).sum::<isize>());
                first.get_or_insert_with(|| describe(file, &unmatched));
            }
        }
        first.filter(|_| depths.len() == 1 || depths.iter().sum::<isize>() != 0)
    }

    /// A declaration that does not end, and so has swallowed the device's declaration of `name`.
    pub(crate) fn run_on(&self, name: &str) -> Option<String> {
        let name = base_name(name);
        let is_suspect = |item: &&Item| !item.is_device() && item.mentions.contains(name);
        let items = self.declarations().items.iter();
        items.filter(is_suspect).find_map(|item| {
            let file = &self.files[item.file];
            let tokens = Tokens::of(&file.text);
            let own = outermost(within(&tokens.code, &item.range)).map(|(_, token)| token);
            let mut marked = own.skip_while(|it| !Item::DEVICE_MARKS.contains(&it.text));
            let line = file.line_at(marked.find(|it| it.text == name)?.start);
            let text = format_args!(
                "error: this declaration runs on into `{name}` on line {line}. Is a `;` missing?"
            );
            Some(at(file, item.range.start, text))
        })
    }

    /// A declaration of `name` that has none of the marks, and is no constant.
    pub(crate) fn unmarked(&self, name: &str, marks: &[&str]) -> Option<String> {
        let name = base_name(name);
        let takes_marks =
            |item: &&Item| item.is_function() || (item.is_variable() && item.parent.is_none());
        let all = self.declarations().items.iter().filter(takes_marks);
        let all = Vec::from_iter(all.filter(|item| item.declares(name)));
        let is_usable = |item: &&Item| {
            item.is_device() || item.is("constexpr") || (item.is_variable() && item.is("const"))
        };
        let item = all.last().filter(|_| !all.iter().any(is_usable))?;
        let file = &self.files[item.file];
        let tokens = Tokens::of(&file.text);
        let head = within(&tokens.code, &item.declarator.specifiers);
        let misspelt = head.iter().find(|token| token.text.starts_with('_'));
        let marks = Vec::from_iter(marks.iter().map(|mark| format!("`{mark}`"))).join(" or ");
        let head_text = spelled(head);
        let text = format_args!("error: `{name}` is host code, since `{head_text}` lacks {marks}");
        Some(at(file, misspelt.or(head.last())?.start, text))
    }
}

fn describe(file: &SourceFile, unmatched: &Unmatched) -> String {
    let Token { text, start } = unmatched.bracket;
    let fault = match unmatched.bracket.nesting() {
        1 => "is never closed",
        _ => "closes nothing",
    };
    let mut message = at(file, start, format_args!("error: this `{text}` {fault}"));
    if let Some([opening, closing]) = unmatched.misaligned {
        let line = file.line_at(closing.start);
        let note =
            format_args!("note: this `{{` is closed on line {line}, which is indented differently");
        message += &format!("\n{}", at(file, opening.start, note));
    }
    message
}

/// A message about a byte of a file, in the form of a compiler's.
fn at(file: &SourceFile, byte: usize, text: impl Display) -> String {
    let line = file.line_at(byte);
    let code = file.line(line).unwrap_or_default().trim();
    format!("{}:{line}: {text}\n    {code}", file.name)
}
