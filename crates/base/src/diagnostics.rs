//! A compiler's log, read once into diagnostics.
//!
//! One reader serves g++, clang, NVRTC and nvcc, since nvcc's log has its host compiler's mixed in.

use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

/// A report starts no further diagnostic once it has this many lines.
const MAX_LINES: usize = 40;
const MAX_NOTES: usize = 10;
const MAX_WARNINGS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    /// The file as the compiler names it.
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    /// The line at fault. Linkers and `ptxas` name none.
    pub at: Option<SourceLine>,
    pub text: String,
    /// The macro expansions and template instantiations that led here, innermost first.
    trace: Vec<Diagnostic>,
    /// Whatever else the compiler adds, such as the candidates for a call.
    notes: Vec<Diagnostic>,
}

macro_rules! pattern {
    ($pattern:expr) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));
        &*PATTERN
    }};
}

impl Diagnostic {
    /// The errors and warnings of a log, in its order.
    pub fn all(log: &str) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        // g++ prints instantiations ahead of an error, and only once for all errors in them.
        let mut instantiations = Vec::new();
        for (line, next) in lines_with_next(log) {
            let last = all.last_mut();
            match (Line::read(line, next, last.as_deref()), last) {
                (Line::Heading(template), _) => instantiations = Vec::from_iter(template),
                (Line::RequiredFrom(step), _) => instantiations.push(step),
                (Line::Trace(step), Some(last)) => {
                    let inner = last.trace.len().saturating_sub(instantiations.len());
                    last.trace.insert(inner, step);
                }
                (Line::Note(note), Some(last)) => last.notes.push(note),
                (Line::Own(mut diagnostic), _) => {
                    diagnostic.trace.clone_from(&instantiations);
                    all.push(diagnostic);
                }
                (Line::Trace(_) | Line::Note(_), None) => {}
                (Line::IncludedFrom | Line::Other, _) => {}
            }
        }
        all
    }

    fn new(severity: Severity, at: Option<SourceLine>, text: &str) -> Self {
        Self {
            severity,
            at,
            text: text.trim().to_owned(),
            trace: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// This diagnostic, and then all that explains it.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.trace).chain(&self.notes)
    }

    /// The lines that this diagnostic names, the likeliest cause first.
    pub fn lines(&self) -> impl Iterator<Item = &SourceLine> {
        self.parts().filter_map(|part| part.at.as_ref())
    }

    /// This diagnostic without what it says of other lines, or `None` if it is at one of those.
    pub fn within(&self, is_wanted: impl Fn(&SourceLine) -> bool) -> Option<Self> {
        let is_kept = |part: &Self| part.at.as_ref().is_some_and(&is_wanted);
        let mut kept = is_kept(self).then(|| self.clone())?;
        kept.trace.retain(is_kept);
        kept.notes.retain(is_kept);
        Some(kept)
    }

    /// The identifiers that the text has in quotes.
    pub fn quoted_names(&self) -> impl Iterator<Item = &str> {
        let quoted = pattern!(r#"["'‘](\w+)["'’]"#).captures_iter(&self.text);
        quoted.map(|found| found.extract::<1>().1[0])
    }

    /// The header that the compiler could not find, if that is the complaint.
    pub fn missing_header(&self) -> Option<&str> {
        let forms = pattern!(
            r#"^(?:(.+): No such file or directory|'(.+)' file not found|(?:cannot|could not) open source file "(.+?)")"#
        );
        let found = forms.captures(&self.text).filter(|_| self.at.is_some())?;
        let name = found.iter().skip(1).flatten().next()?;
        Some(name.as_str())
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        match (&self.at, self.severity) {
            (Some(SourceLine { file, line }), _) => write!(f, "{file}:{line}: {severity}: ")?,
            (None, Severity::Note) => write!(f, "  ")?,
            (None, _) => {}
        }
        f.write_str(&self.text)
    }
}

/// The errors and then the first few warnings, each with the line of code that `code_at` gives.
pub fn report<'a>(
    diagnostics: &[Diagnostic],
    code_at: impl Fn(&SourceLine) -> Option<&'a str>,
) -> String {
    let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.iter().partition(|it| it.is_error());
    let (mut lines, mut unshown) = (Vec::new(), diagnostics.len());
    for diagnostic in errors.iter().chain(warnings.iter().take(MAX_WARNINGS)) {
        if lines.len() >= MAX_LINES {
            break;
        }
        for (number, part) in diagnostic.parts().enumerate() {
            let code = part.at.as_ref().and_then(&code_at);
            // However deep in a library an error lies, the user's own line that led there is shown.
            if number <= MAX_NOTES || (code.is_some() && number <= diagnostic.trace.len()) {
                lines.push(part.to_string());
                lines.extend(code.map(|code| format!("    {}", code.trim())));
            }
        }
        unshown -= 1;
    }
    lines.extend((unshown > 0).then(|| format!("({unshown} more from the compiler)")));
    lines.join("\n")
}

/// A log of nvcc that quotes the user's own line wherever it had that line with its probes spelt out.
pub fn with_lines_as_written(log: &str, code_at: impl Fn(&SourceLine) -> Option<String>) -> String {
    let quotation = pattern!(
        r"(?m)^(?<message>(?<file>\S.*)\((?<line>\d+)\): .*\n(?: .*\n)*?) .*::branchstat::.*\n *\^\n"
    );
    let as_written = |found: &Captures| {
        let at = SourceLine {
            file: found["file"].to_owned(),
            line: found["line"].parse().ok()?,
        };
        Some(format!("{}  {}\n", &found["message"], code_at(&at)?))
    };
    let replace = |found: &Captures| as_written(found).unwrap_or_else(|| found[0].to_owned());
    quotation.replace_all(log, replace).into_owned()
}

/// A log in the compiler's own words, but with each warning moved behind the errors.
pub fn with_warnings_last(log: &str) -> String {
    let (mut errors, mut warnings, mut lead_in) = (String::new(), String::new(), String::new());
    let mut section = &mut errors;
    for (line, next) in lines_with_next(log) {
        lead_in.extend([line, "\n"]);
        match Line::read(line, next, None) {
            Line::Heading(_) | Line::RequiredFrom(_) | Line::IncludedFrom => continue,
            Line::Own(diagnostic) if diagnostic.is_error() => section = &mut errors,
            Line::Own(_) => section = &mut warnings,
            Line::Trace(_) | Line::Note(_) | Line::Other => {}
        }
        *section += &std::mem::take(&mut lead_in);
    }
    errors + &warnings + &lead_in
}

/// What one line of a log is.
enum Line {
    /// The start of an error or a warning.
    Own(Diagnostic),
    /// g++ has moved on to another function, which may be an instance of a template.
    Heading(Option<Diagnostic>),
    /// A step that leads to the diagnostics that follow.
    RequiredFrom(Diagnostic),
    /// A step that led to the last diagnostic.
    Trace(Diagnostic),
    Note(Diagnostic),
    /// A link in the chain of includes that leads to the next diagnostic.
    IncludedFrom,
    /// Quoted code, a blank line or a summary.
    Other,
}

impl Line {
    fn read(line: &str, next: &str, last: Option<&Diagnostic>) -> Self {
        // g++ quotes code behind a bar, and the others above a caret.
        if pattern!(r"^(?:[\s\d+]*\||[\s~^]*$)").is_match(line)
            || pattern!(r"^[\s~]*\^[\s~]*$").is_match(next)
        {
            return Self::Other;
        } else if pattern!(r"^(?:In file included from |\s+from .*[,:]$)").is_match(line) {
            return Self::IncludedFrom;
        }
        let located = pattern!(concat!(
            r"^(?<file>\S.*?)?(?::(?<line>\d+)(?::\d+)?|\((?<edg_line>\d+)\)): ",
            r"(?:(?<severity>[a-zA-Z, ]*?(?i:error|warning|remark|note|unimplemented))(?: #[\d\-D]+)?: )?",
            r"(?<text>.*)"
        ));
        let instantiated = pattern!(r"^\s.* at line (?<line>\d+)(?: of (?<file>.+?))?\s*$");
        let heading = pattern!(
            r"^\S.*?: (?:(In (?:instantiation|substitution) of .*):|In .*:|At global scope:)$"
        );
        let summary = pattern!(
            r"^\s*(?i:compilation terminated|(?:and )?\d+ (?:catastrophic )?(?:error|warning)s? |remark: )"
        );
        // NVRTC and nvcc leave out a file's name where it is that of the error.
        let at = |found: &Captures| {
            let number = found.name("line").or(found.name("edg_line"))?;
            let file = found.name("file").map(|file| file.as_str());
            Some(SourceLine {
                file: file.or_else(|| Some(&last?.at.as_ref()?.file))?.to_owned(),
                line: number.as_str().parse().ok()?,
            })
        };
        let note = |at, text| Diagnostic::new(Severity::Note, at, text);

        if let Some(found) = located.captures(line) {
            let (at, text) = (at(&found), found.name("text").map_or("", |it| it.as_str()));
            let is_expansion =
                pattern!(r"^(?:here$|expanded from|in (?:expansion|instantiation) of)");
            match found.name("severity").map(|it| it.as_str()) {
                None if text.starts_with(' ') => Self::RequiredFrom(note(at, text)),
                None | Some("note") if is_expansion.is_match(text) => Self::Trace(note(at, text)),
                Some("note") => Self::Note(note(at, text)),
                Some("warning" | "Warning" | "remark") => {
                    Self::Own(Diagnostic::new(Severity::Warning, at, text))
                }
                _ => Self::Own(Diagnostic::new(Severity::Error, at, text)),
            }
        } else if let Some(found) = heading.captures(line) {
            Self::Heading(found.get(1).map(|template| note(None, template.as_str())))
        } else if let Some(found) = instantiated.captures(line) {
            let text = line.rsplit_once(" at line ").map_or(line, |(text, _)| text);
            Self::Trace(note(at(&found), text))
        } else if summary.is_match(line) {
            Self::Other
        } else if line.starts_with(char::is_whitespace)
            || pattern!("^(?:Note #|[^:]*: note: )").is_match(line)
        {
            Self::Note(note(None, line))
        } else if pattern!(r"^[^:]*:? warning\s*:").is_match(line) {
            Self::Own(Diagnostic::new(Severity::Warning, None, line))
        } else {
            Self::Own(Diagnostic::new(Severity::Error, None, line))
        }
    }
}

fn lines_with_next(log: &str) -> impl Iterator<Item = (&str, &str)> {
    log.lines().zip(log.lines().skip(1).chain([""]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines that each error names.
    fn blamed(log: &str) -> Vec<String> {
        let errors = Diagnostic::all(log)
            .into_iter()
            .filter(Diagnostic::is_error);
        let lines = |error: Diagnostic| {
            let lines = error.lines().map(|at| format!("{}@{}", at.file, at.line));
            Vec::from_iter(lines).join(" ")
        };
        errors.map(lines).collect()
    }

    #[test]
    fn the_log_of_gcc() {
        let log = "\
In file included from a.h:1,
                 from main.cpp:2:
k.cu:1: warning: \"A\" redefined
float.h:9: note: this is the location of the previous definition
my k.cu: In instantiation of 'T g(T) [with T = int]':
my k.cu:5:36:   required from 'T f(T) [with T = int]'
my k.cu:6:11:   required from here
m.h:3:16: error: request for member 'y' in 't'
    3 | #define M(x) x.y // k.cu:9: error: quoted
      |                ^
my k.cu:4:35: note: in expansion of macro 'M'
my k.cu:2:1: note: declared here
my k.cu: In function 'void k()':
my k.cu:7:10: fatal error: a/b.h: No such file or directory
compilation terminated.
collect2: error: ld returned 1 exit status";
        let first = "m.h@3 my k.cu@4 my k.cu@5 my k.cu@6 my k.cu@2";
        assert_eq!(blamed(log), [first, "my k.cu@7", ""]);
        assert_eq!(Diagnostic::all(log)[2].missing_header(), Some("a/b.h"));
    }

    #[test]
    fn the_logs_of_nvrtc_and_nvcc() {
        let log = "\
k.cu(2): warning #177-D: variable \"error\" was declared but never referenced

Remark: The warnings can be suppressed with \"-diag-suppress <warning-number>\"

k (1).cu(8): error: expression must have class type
  puts(\"x.cu(3): error: quoted\");
  ^
          detected during:
            instantiation of \"T g(T) [with T=int]\" at line 9
            instantiation of \"T f(T) [with T=int]\" at line 4 of b.cu

a.h(1): error: expression must have class type
          detected during instantiation of \"T g(T) [with T=int]\" 
b.cu(5): here

b.cu(6): catastrophic error: cannot open source file \"a/b.h\"

2 errors and 1 catastrophic error detected in the compilation of \"main.cu\".
Compilation terminated.
ptxas warning : Stack size cannot be determined";
        let first = "k (1).cu@8 k (1).cu@9 b.cu@4";
        assert_eq!(blamed(log), [first, "a.h@1 b.cu@5", "b.cu@6"]);
        assert_eq!(Diagnostic::all(log)[3].missing_header(), Some("a/b.h"));
    }

    #[test]
    fn the_log_of_clang() {
        let log = "\
k.cu:3:5: error: use of undeclared identifier 'x'
x = 1;
^
m.h:1:9: note: expanded from macro 'M'
k.cu:4:10: fatal error: 'a.h' file not found
2 errors generated.";
        assert_eq!(blamed(log), ["k.cu@3 m.h@1", "k.cu@4"]);
        assert_eq!(Diagnostic::all(log)[1].missing_header(), Some("a.h"));
    }

    #[test]
    fn a_warning_moves_behind_the_errors_with_all_its_lines() {
        let warning =
            "In file included from k.cu:1:\na.h:2:2: warning: odd\n    2 | #warning odd\n";
        let error = "k.cu(8): error: undefined\n  x(\"k.cu(3): warning: quoted\");\n  ^\n\n";
        let sorted = with_warnings_last(&[warning, error, warning].concat());
        assert_eq!(sorted, [error, warning, warning].concat());
    }

    #[test]
    fn errors_are_reported_ahead_of_warnings() {
        let log = "k.cu:1: warning: redefined\n".repeat(50) + "k.cu:2:7: error: not declared";
        let report = report(&Diagnostic::all(&log), |at| (at.line == 2).then_some(" x;"));
        assert!(report.starts_with("k.cu:2: error: not declared\n    x;\nk.cu:1: warning:"));
        assert!(report.ends_with("(47 more from the compiler)"));
    }
}
