//! The few things on an nvcc command line that its [script](super::script) does not show.

use std::ffi::OsString;
use std::path::Path;

use branchstat_base::files::read_text;
use branchstat_base::{Result, invalid};

/// The options that take a value and matter here, or whose value could pass for an option.
const VALUED: [(&str, &str); 21] = [
    ("-o", "--output-file"),
    ("-odir", "--output-directory"),
    ("-O", "--optimize"),
    ("-std", "--std"),
    ("-optf", "--options-file"),
    ("-MT", "--dependency-target-name"),
    ("-Xarchive", "--archive-options"),
    ("-Xcompiler", "--compiler-options"),
    ("-Xcudafe", "--cudafe-options"),
    ("-Xfatbin", "--fatbin-options"),
    ("-Xlinker", "--linker-options"),
    ("-Xnvlink", "--nvlink-options"),
    ("-Xptxas", "--ptxas-options"),
    ("-arch", "--gpu-architecture"),
    ("-code", "--gpu-code"),
    ("-gencode", "--generate-code"),
    ("-rdc", "--relocatable-device-code"),
    ("-fmad", "--fmad"),
    ("-ftz", "--ftz"),
    ("-prec-div", "--prec-div"),
    ("-prec-sqrt", "--prec-sqrt"),
];

/// The options without a value that matter here.
const FLAGS: [(&str, &str); 13] = [
    ("-E", "--preprocess"),
    ("-M", "--generate-dependencies"),
    ("-MM", "--generate-nonsystem-dependencies"),
    ("-MMD", "--generate-nonsystem-dependencies-with-compile"),
    ("-MP", "--generate-dependency-targets"),
    ("-G", "--device-debug"),
    ("-dc", "--device-c"),
    ("-dlto", "--dlink-time-opt"),
    ("-lto", "--lto"),
    ("-dryrun", "--dryrun"),
    ("-optix-ir", "--optix-ir"),
    ("-use_fast_math", "--use_fast_math"),
    ("-v", "--verbose"),
];

/// The options that results record.
const RECORDED: &str =
    "-O -G -std -arch -code -gencode -rdc -dc -use_fast_math -fmad -ftz -prec-div -prec-sqrt";
const MAX_OPTIONS_FILES: usize = 100;

#[derive(Default)]
pub(super) struct Invocation {
    /// Each option under its short name, with its value.
    options: Vec<(&'static str, String)>,
    /// The arguments with options files spelt out, and with machine code in place of link-time optimisation.
    pub without_lto: Vec<OsString>,
}

impl Invocation {
    pub fn read(arguments: &[OsString]) -> Result<Self> {
        let mut invocation = Self::default();
        let mut unread: Vec<_> = arguments.iter().rev().cloned().collect();
        while let Some(argument) = unread.pop() {
            let mut words = vec![argument.clone()];
            let next = || {
                words.push(unread.pop().unwrap_or_default());
                words[1].to_string_lossy().into()
            };
            let option = option(&argument.to_string_lossy(), next);
            match &option {
                Some(("-optf", files)) => unread.extend(invocation.open(files)?.into_iter().rev()),
                Some(("-dlto" | "-lto", _)) => {}
                Some((name @ ("-arch" | "-code" | "-gencode"), value)) => {
                    let option = format!("{name}={}", value.replace("lto_", "sm_"));
                    invocation.without_lto.push(option.into());
                }
                _ => invocation.without_lto.extend(words),
            }
            invocation.options.extend(option);
        }
        Ok(invocation)
    }

    /// The words in a list of options files.
    fn open(&self, files: &str) -> Result<Vec<OsString>> {
        if self.values("-optf").count() >= MAX_OPTIONS_FILES {
            return Err(invalid!(
                "there are over {MAX_OPTIONS_FILES} options files; does {files} name itself?"
            ));
        }
        let mut words = Vec::new();
        for file in files.split(',') {
            let own = shlex::split(&read_text(Path::new(file))?);
            words.extend(own.ok_or_else(|| invalid!("{file} has a quote that is not closed"))?);
        }
        Ok(words.into_iter().map(OsString::from).collect())
    }

    fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let given = self.options.iter().filter(move |(own, _)| *own == name);
        given.map(|(_, value)| value.as_str())
    }

    pub fn value(&self, name: &'static str) -> Option<&str> {
        self.values(name).last()
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        self.options.iter().any(|(own, _)| names.contains(own))
    }

    pub fn recorded_options(&self) -> Vec<String> {
        let options = self.options.iter();
        options
            .filter(|(name, _)| RECORDED.split(' ').any(|recorded| recorded == *name))
            .map(|(name, value)| match (*name, value.as_str()) {
                ("-O", _) | (_, "") => format!("{name}{value}"),
                _ => format!("{name}={value}"),
            })
            .collect()
    }
}

/// Reads `-O 3`, `-O=3`, `-O3` and `--optimize=3` alike.
fn option(word: &str, next: impl FnOnce() -> String) -> Option<(&'static str, String)> {
    let find = |table: &[(&'static str, &str)], name: &str| {
        let mut options = table.iter();
        options.find_map(|&(short, long)| (name == short || name == long).then_some(short))
    };
    if let Some(flag) = find(&FLAGS, word) {
        return Some((flag, String::new()));
    } else if let Some(name) = find(&VALUED, word) {
        return Some((name, next()));
    }
    let equated = word.split_once('=');
    let equated = equated.and_then(|(name, value)| Some((find(&VALUED, name)?, value)));
    let (name, value) = equated.or_else(|| Some(("-O", word.strip_prefix("-O")?)))?;
    Some((name, value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Invocation {
        Invocation::read(&Vec::from_iter(line.split(' ').map(OsString::from))).unwrap()
    }

    #[test]
    fn every_spelling_of_an_option_is_read() {
        let invocation = read("-O3 -arch sm_90 --fmad=false -Xcompiler -G -Xptxas -v a.cu -dc");
        let recorded = invocation.recorded_options();
        assert_eq!(recorded, ["-O3", "-arch=sm_90", "-fmad=false", "-dc"]);
        assert!(!invocation.has_any(&["-G", "-v"]));
    }

    #[test]
    fn machine_code_takes_the_place_of_link_time_optimisation() {
        let invocation = read("-dlto -gencode arch=compute_90,code=lto_90 -o lto_a.o a.cu");
        let expected = [
            "-gencode=arch=compute_90,code=sm_90",
            "-o",
            "lto_a.o",
            "a.cu",
        ];
        assert_eq!(invocation.without_lto, expected);
    }
}
