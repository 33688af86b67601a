//! Builds again, with probes, what a program has compiled with NVRTC.

use std::cell::OnceCell;
use std::path::{Component, Path};

use branchstat_base::cleanup::Scratch;
use branchstat_base::{Error, Result};
use branchstat_device::{Nvrtc, NvrtcInput, headers};
use branchstat_ptx::resident::target;
use branchstat_source::{TranslationUnit, compile_withdrawing_probes};

use super::WatchOptions;
use crate::description::Making;
use crate::probing::{Probed, prelude, source_with};
use crate::registers::{self, Registers, allowance};

/// Each kernel that CuPy writes for its own operations includes this, and a raw kernel has no need to.
const CUPY_HEADER: &str = "cupy/carray.cuh";
/// Some probes use lambdas, which NVRTC otherwise takes for host code.
const DEFAULT_DEVICE: &str = "-default-device";
/// The options that results record begin with one of these, after their dashes.
const RECORDED: [&str; 8] = [
    "arch",
    "gpu-architecture",
    "std",
    "use_fast_math",
    "fmad",
    "ftz",
    "prec-",
    "device-debug",
];

pub(super) struct RuntimeBuild {
    library: String,
    /// What the program gave NVRTC.
    input: NvrtcInput,
    probed_ptx: OnceCell<Option<String>>,
}

impl RuntimeBuild {
    /// Takes the fields of [`Verb::Compiled`](crate::protocol::Verb), but for the last.
    pub fn new(fields: &[Vec<u8>]) -> Option<Self> {
        let texts = fields
            .iter()
            .map(|field| String::from_utf8_lossy(field).into_owned());
        let [library, name, main, options, kernels, header_names, headers] =
            Vec::from_iter(texts).try_into().ok()?;
        let list = |items: String| Vec::from_iter(items.split_terminator('\0').map(str::to_owned));
        let input = NvrtcInput {
            name,
            main,
            headers: list(header_names).into_iter().zip(list(headers)).collect(),
            options: list(options),
            kernels: list(kernels),
            variables: Vec::new(),
        };
        Some(Self {
            library,
            input,
            probed_ptx: OnceCell::new(),
        })
    }

    /// The PTX to load in place of the program's own build, if it has any probes.
    pub fn probed_ptx(&self, options: &WatchOptions) -> Result<Option<&str>> {
        if self.probed_ptx.get().is_none() {
            let built = self.build(options);
            let built = built
                .map_err(|it| it.within("cannot add probes to source that the program compiled"))?;
            _ = self.probed_ptx.set(built);
        }
        Ok(self.probed_ptx.get().and_then(Option::as_deref))
    }

    fn build(&self, options: &WatchOptions) -> Result<Option<String>> {
        let scratch = Scratch::new()?;
        let Some(unit) = self.read(options, &scratch)? else {
            return Ok(None);
        };
        let nvrtc = Nvrtc::open(Path::new(&self.library))?;
        let (major, minor) = nvrtc.version;
        let made = Making {
            compiler: format!("NVRTC {major}.{minor}"),
            options: self.recorded_options(),
            is_detailed: options.probes.divergence,
        };
        let mut units = [unit];
        let compile =
            |units: &[TranslationUnit]| nvrtc.compile(&self.marked(&units[0], made.is_detailed));
        let marked = compile_withdrawing_probes(&mut units, compile)?.ptx;
        let Some(probed) = Probed::of(&marked, &units[0], &made, false, None)? else {
            return Ok(None);
        };

        // The driver assembles the result, so the limits must be there before any need is known.
        let plain = self.plain_registers(&nvrtc, &marked)?;
        let caps = probed.resident.sensitive.iter().map(|kernel| {
            let renamed =
                || Error::other("probes change the symbol of a kernel in an anonymous namespace");
            let plain = plain.get(&kernel.symbol).ok_or_else(renamed)?;
            Ok((kernel.symbol.clone(), allowance(kernel, *plain)))
        });
        Ok(Some(probed.ptx(&caps.collect::<Result<_>>()?)))
    }

    /// The source and the user's headers, unless they are to have no probes.
    fn read(&self, options: &WatchOptions, scratch: &Scratch) -> Result<Option<TranslationUnit>> {
        let input = &self.input;
        let auto = options
            .auto
            .as_ref()
            .filter(|_| !input.main.contains(CUPY_HEADER));
        if options.is_plain {
            return Ok(None);
        }
        // A header that was given in memory is the user's, unless its name would lead out of the folder.
        let is_plain_name = |name: &str| {
            Path::new(name)
                .components()
                .all(|it| matches!(it, Component::Normal(_)))
        };
        for (name, text) in input.headers.iter().filter(|(name, _)| is_plain_name(name)) {
            scratch.write(name, text)?;
        }
        let main = scratch.write("branchstat_main.cu", &input.main)?;
        let folder = format!("-I{}", scratch.path().display());
        let is_own =
            |folder: &Path| !folder.join(CUPY_HEADER).exists() && !folder.join("cuda/std").exists();
        let mut unit = TranslationUnit::read(&source_with(
            &main,
            &[&[folder], &input.options[..]].concat(),
            is_own,
        ))?;
        if auto.is_none()
            && !unit
                .files
                .iter()
                .any(|file| file.text.contains("branchstat.cuh"))
        {
            return Ok(None);
        }

        // Sites must have the same names in every run, and on every machine.
        let first_kernel = unit
            .declarations()
            .kernel_names()
            .next()
            .map(|name| format!("{}.cu", name.trim_end_matches("<...>")));
        let is_given = is_plain_name(&input.name) && input.name.ends_with(".cu");
        let name = first_kernel
            .filter(|_| !is_given)
            .unwrap_or(input.name.clone());
        for (number, file) in unit.files.iter_mut().enumerate() {
            if number == 0 {
                file.name.clone_from(&name);
            } else if !file.path.starts_with(scratch.path()) {
                file.name = file
                    .path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned();
            }
            file.spellings = vec![file.name.clone()];
        }
        auto.map(|choice| unit.add_automatic_probes(choice))
            .transpose()?;
        Ok(Some(unit))
    }

    /// What to compile for PTX with markers.
    fn marked(&self, unit: &TranslationUnit, is_detailed: bool) -> NvrtcInput {
        let mut headers = unit.snapshots(Vec::new());
        let main = format!("{}#include \"{}\"\n", prelude(is_detailed), headers[0].0);
        headers
            .extend(headers::for_programs().map(|(name, text)| (name.to_owned(), text.to_owned())));
        let others = self
            .input
            .headers
            .iter()
            .filter(|(name, _)| headers.iter().all(|own| own.0 != *name));
        headers.extend(Vec::from_iter(others.cloned()));
        let kept = self.input.options.iter().filter(|it| !is_overridden(it));
        let options = kept.map(|option| match is_architecture(option) {
            true => option.replace("sm_", "compute_"),
            false => option.clone(),
        });
        NvrtcInput {
            main,
            headers,
            options: options.chain([DEFAULT_DEVICE.into()]).collect(),
            ..self.input.clone()
        }
    }

    fn plain_registers(&self, nvrtc: &Nvrtc, marked_ptx: &str) -> Result<Registers> {
        let mut input = self.input.clone();
        input.options.retain(|option| !is_architecture(option));
        let architecture = target(marked_ptx).map(|(own, _)| format!("-arch=sm_{own}"));
        input.options.extend(
            architecture
                .into_iter()
                .chain(["--ptxas-options=-v".into(), "-DBRANCHSTAT_OFF".into()]),
        );
        // A result from NVRTC's own cache comes with no log.
        if nvrtc.version >= (12, 9) {
            input.options.retain(|it| !it.ends_with("-no-cache"));
            input.options.push("--no-cache".into());
        }
        Ok(registers::reported(&nvrtc.compile(&input)?.log))
    }

    fn recorded_options(&self) -> Vec<String> {
        let names = self
            .input
            .options
            .iter()
            .map(|option| option.trim_start_matches('-'));
        let recorded = names.filter(|name| RECORDED.iter().any(|start| name.starts_with(start)));
        recorded.map(|name| format!("-{name}")).collect()
    }
}

/// Whether a word is the option that names an architecture, or its value.
fn is_architecture(word: &str) -> bool {
    ["-arch", "--gpu-architecture", "sm_", "compute_"]
        .iter()
        .any(|start| word.starts_with(start))
}

/// Under NVRTC the headers need C++17, which is its default, and it refuses an option that comes twice.
fn is_overridden(word: &str) -> bool {
    let older_standards = ["c++03", "c++11", "c++14"];
    older_standards.iter().any(|older| word.ends_with(older))
        || [DEFAULT_DEVICE, "--device-as-default-execution-space"].contains(&word)
}
