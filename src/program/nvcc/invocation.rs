//! What an nvcc command line asks for. Whatever is not understood here is nvcc's business.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use branchstat_base::files::{extension, read_text};
use branchstat_base::invalid;

use crate::Result;

/// The options that take a value and matter here, or whose value could pass for a source file.
const VALUED: [(&str, &str); 24] = [
    ("-o", "--output-file"),
    ("-odir", "--output-directory"),
    ("-x", "--x"),
    ("-I", "--include-path"),
    ("-D", "--define-macro"),
    ("-O", "--optimize"),
    ("-std", "--std"),
    ("-optf", "--options-file"),
    ("-include", "--pre-include"),
    ("-MF", "--dependency-output"),
    ("-MT", "--dependency-target-name"),
    ("-Xcompiler", "--compiler-options"),
    ("-Xlinker", "--linker-options"),
    ("-Xptxas", "--ptxas-options"),
    ("-Xnvlink", "--nvlink-options"),
    ("-Xcudafe", "--cudafe-options"),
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
const FLAGS: [(&str, &str); 12] = [
    ("-E", "--preprocess"),
    ("-M", "--generate-dependencies"),
    ("-MM", "--generate-nonsystem-dependencies"),
    ("-MD", "--generate-dependencies-with-compile"),
    ("-MMD", "--generate-nonsystem-dependencies-with-compile"),
    ("-ptx", "--ptx"),
    ("-cubin", "--cubin"),
    ("-fatbin", "--fatbin"),
    ("-optix-ir", "--optix-ir"),
    ("-G", "--device-debug"),
    ("-dc", "--device-c"),
    ("-use_fast_math", "--use_fast_math"),
];

/// The options that results record.
const RECORDED: &str =
    "-O -G -std -arch -code -gencode -rdc -dc -use_fast_math -fmad -ftz -prec-div -prec-sqrt";
const MAX_OPTIONS_FILES: usize = 100;

/// What nvcc makes of its CUDA sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Product {
    /// Objects, libraries and programs, which can hold a recorder.
    HostCode,
    /// PTX and the like, which the program loads through the driver.
    DeviceCode,
    /// Preprocessed source, or a list of dependencies.
    Text,
}

#[derive(Default)]
pub(super) struct Invocation {
    /// Each option under its short name, with its value.
    options: Vec<(&'static str, String)>,
    inputs: Vec<PathBuf>,
}

impl Invocation {
    pub fn read(arguments: &[OsString]) -> Result<Self> {
        let mut invocation = Self::default();
        let mut unread: Vec<_> = arguments.iter().rev().cloned().collect();
        while let Some(argument) = unread.pop() {
            let word = argument.to_string_lossy();
            let next = || unread.pop().unwrap_or_default().to_string_lossy().into();
            match option(&word, next) {
                Some(option) => {
                    if option.0 == "-optf" {
                        unread.extend(invocation.open(&option.1)?.into_iter().rev());
                    }
                    invocation.options.push(option);
                }
                None if word.starts_with('-') => {}
                None => invocation.inputs.push(argument.into()),
            }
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

    fn has_any(&self, names: &[&str]) -> bool {
        self.options.iter().any(|(own, _)| names.contains(own))
    }

    /// The files that are compiled as CUDA. One that is missing is left for nvcc to name.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let is_cuda = |input: &&Path| match self.value("-x") {
            Some(language) => language == "cu",
            None => extension(input) == "cu",
        };
        let inputs = self.inputs.iter().map(PathBuf::as_path);
        inputs.filter(is_cuda).filter(|source| source.is_file())
    }

    pub fn product(&self) -> Product {
        if self.has_any(&["-E", "-M", "-MM"]) {
            Product::Text
        } else if self.has_any(&["-ptx", "-cubin", "-fatbin", "-optix-ir"]) {
            Product::DeviceCode
        } else {
            Product::HostCode
        }
    }

    pub fn include_dirs(&self) -> impl Iterator<Item = &Path> {
        let folders = self.values("-I").flat_map(|list| list.split(','));
        folders.map(|folder| Path::new(folder.trim_matches('"')))
    }

    /// Each macro, with its value.
    pub fn defines(&self) -> impl Iterator<Item = (&str, &str)> {
        let defines = self.values("-D");
        defines.map(|define| define.split_once('=').unwrap_or((define, "1")))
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

    /// Whether nvcc prints a list of dependencies.
    pub fn prints_dependencies(&self) -> bool {
        self.has_any(&["-M", "-MM"]) && !self.has_any(&["-MF", "-o"])
    }

    /// The files that nvcc may write lists of dependencies to.
    pub fn dependency_files(&self) -> Vec<PathBuf> {
        let output = self.value("-o").map(Path::new);
        let files: Vec<_> = if let Some(file) = self.value("-MF") {
            vec![file.into()]
        } else if self.has_any(&["-M", "-MM"]) {
            Vec::from_iter(output.map(Path::to_owned))
        } else if self.has_any(&["-MD", "-MMD"]) {
            let inputs = self.inputs.iter().filter_map(|input| input.file_name());
            let named = output.into_iter().chain(inputs.map(Path::new));
            named.map(|file| file.with_extension("d")).collect()
        } else {
            Vec::new()
        };
        let folder = Path::new(self.value("-odir").unwrap_or_default());
        let in_folder = files.iter().map(|file| folder.join(file));
        in_folder.chain(files.iter().cloned()).collect()
    }
}

/// Reads `-I dir`, `-I=dir`, `-Idir` and `--include-path=dir` alike.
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
    let mut joinable = ["-I", "-D", "-O"].into_iter();
    let (name, value) =
        equated.or_else(|| joinable.find_map(|name| Some((name, word.strip_prefix(name)?))))?;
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
        let invocation = read("-Ia -I b -I=c --include-path=d,e -DX=1=2 -D Y -O3 -arch sm_90 -G");
        let folders: Vec<_> = invocation.include_dirs().collect();
        assert_eq!(folders, ["a", "b", "c", "d", "e"].map(Path::new));
        let defines: Vec<_> = invocation.defines().collect();
        assert_eq!(defines, [("X", "1=2"), ("Y", "1")]);
        assert_eq!(invocation.recorded_options(), ["-O3", "-arch=sm_90", "-G"]);
    }

    #[test]
    fn the_value_of_an_option_is_neither_a_source_nor_an_option() {
        let invocation = read("-MT kernels/heston.cu -Xcompiler -E kernels/quadratic.cu lib.o");
        let sources: Vec<_> = invocation.sources().collect();
        assert_eq!(sources, [Path::new("kernels/quadratic.cu")]);
        assert_eq!(invocation.product(), Product::HostCode);
    }
}
