//! The commands that nvcc would run, as `--dryrun` prints them.

use std::path::Path;

use branchstat_base::{Result, invalid};
use indexmap::IndexMap;

const PREFIX: &str = "#$ ";
/// The headers need C++14, so these give way to it.
const OLDER_STANDARDS: [&str; 2] = ["c++03", "c++11"];

pub(super) struct Script {
    pub environment: Vec<(String, String)>,
    pub steps: Vec<Step>,
}

/// A line for the shell, or one that nvcc carries out itself.
#[derive(Clone)]
pub(super) struct Step {
    pub line: String,
    pub words: Vec<String>,
}

impl Script {
    /// Takes the commands out of a dry run's log, unless they are to be shown. Its warnings stay.
    pub fn take_from(log: &mut Vec<u8>, is_shown: bool) -> Result<Self> {
        let text = String::from_utf8(log.clone());
        let text = text.map_err(|_| invalid!("nvcc's paths and options must be valid UTF-8"))?;
        let (mut commands, mut messages) = (Vec::<String>::new(), String::new());
        for line in text.split_inclusive('\n') {
            match (line.strip_prefix(PREFIX), commands.last_mut()) {
                (Some(command), _) => commands.push(command.to_owned()),
                // An argument may hold a line break.
                (None, Some(open)) if shlex::split(open).is_none() => *open += line,
                (None, _) => messages += line,
            }
        }
        if !is_shown {
            *log = messages.into_bytes();
        }
        let (mut environment, mut steps) = (Vec::new(), Vec::new());
        for command in &commands {
            let command = command.trim_end_matches('\n');
            let is_name = |name: &str| {
                name.bytes()
                    .all(|it| it == b'_' || it.is_ascii_alphanumeric())
            };
            match command.split_once('=').filter(|(name, _)| is_name(name)) {
                Some((name, value)) => environment.push((name.to_owned(), value.to_owned())),
                None => steps.push(Step::new(command.trim_end())),
            }
        }
        let mut script = Self { environment, steps };
        if script.compilations().next().is_some() {
            script.steps.iter_mut().for_each(Step::raise_standard);
        }
        Ok(script)
    }

    /// The steps that make PTX: one for each CUDA file and virtual architecture.
    pub fn compilations(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.tool() == "cicc")
    }

    /// The step that writes a compilation's input.
    pub fn preprocessing_for(&self, compilation: &Step) -> Option<&Step> {
        let is_input = |file: &str| compilation.has(file);
        let mut steps = self.steps.iter();
        steps.find(|step| step.preprocesses_cuda() && step.output().is_some_and(is_input))
    }

    /// Each CUDA file, with the options of its compilers. One that is missing is left for those to name.
    pub fn sources(&self) -> impl Iterator<Item = (&Path, Vec<String>)> {
        let sources = self.compilations().filter_map(|step| {
            let options = [&self.preprocessing_for(step)?.words[..], &step.words].concat();
            Some((Path::new(step.source()?), options))
        });
        IndexMap::<_, _>::from_iter(sources)
            .into_iter()
            .filter(|(file, _)| file.is_file())
    }

    /// Whether some code would be made only by the linker, where the pass cannot reach it.
    pub fn defers_code_generation(&self) -> bool {
        self.compilations()
            .any(|step| step.has("-lto") || step.has("-olto"))
    }

    /// The compiler's name and version.
    pub fn compiler(&self) -> String {
        let part = |name| {
            let start = format!("-D__CUDACC_VER_{name}__=");
            let mut words = self.steps.iter().flat_map(|step| &step.words);
            words
                .find_map(|word| word.strip_prefix(&start))
                .unwrap_or("?")
        };
        format!("nvcc {}", ["MAJOR", "MINOR", "BUILD"].map(part).join("."))
    }
}

impl Step {
    pub fn new(line: &str) -> Self {
        Self {
            line: line.to_owned(),
            words: shlex::split(line).unwrap_or_default(),
        }
    }

    pub fn tool(&self) -> &str {
        self.words
            .first()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or_default()
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    /// The word after an option.
    pub fn value(&self, option: &str) -> Option<&str> {
        let position = self.words.iter().rposition(|own| own == option)?;
        self.words.get(position + 1).map(String::as_str)
    }

    pub fn output(&self) -> Option<&str> {
        self.value("-o")
    }

    /// The CUDA file of a compilation.
    pub fn source(&self) -> Option<&str> {
        self.value("--orig_src_file_name")
    }

    pub fn preprocesses_cuda(&self) -> bool {
        self.has("-E") && self.has("-D__CUDACC__")
    }

    /// The same command with more words.
    pub fn with(&self, words: &[&str]) -> Self {
        let quoted = shlex::try_join(words.iter().copied()).unwrap_or_default();
        Self::new(&format!("{} {quoted}", self.line))
    }

    /// The same preprocessing with a header that goes ahead of any that the user includes by an option.
    pub fn beginning_with(&self, header: &Path) -> Self {
        let header = header.to_string_lossy();
        let option = format!(
            " -include {} -E ",
            shlex::try_quote(&header).unwrap_or_default()
        );
        Self::new(&self.line.replacen(" -E ", &option, 1))
    }

    /// The same command with other files in place of some. nvcc puts each path in quotes.
    pub fn redirected(&self, files: &[(&str, &str)]) -> Self {
        let replace = |line: String, &(old, new): &(&str, &str)| {
            line.replace(
                &format!("\"{old}\""),
                &shlex::try_quote(new).unwrap_or_default(),
            )
        };
        Self::new(&files.iter().fold(self.line.clone(), replace))
    }

    fn raise_standard(&mut self) {
        let options = self.words.iter().filter(|word| word.starts_with('-'));
        let raised = options.filter_map(|old| Some((old, newer_standard(old)?)));
        let replace =
            |line: String, (old, new)| line.replace(&format!(" {old} "), &format!(" {new} "));
        *self = Self::new(&raised.fold(self.line.clone(), replace));
    }
}

/// The option that is to replace one that names too old a standard.
fn newer_standard(option: &str) -> Option<String> {
    let start = OLDER_STANDARDS
        .iter()
        .find_map(|older| option.strip_suffix(older))?;
    matches!(start, "--" | "-std=" | "--std=").then(|| format!("{start}c++14"))
}
