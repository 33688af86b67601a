//! The slower paths that a kernel may take on a GPU, and how its user learns of them.

use std::fmt;

use branchstat_base::error::listed;
use branchstat_base::{Error, ErrorKind, Result, invalid};
use branchstat_ptx::{Counting, Declined, Declines};
use branchstat_source::TranslationUnit;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::compiler::{Compiler, Image, ImageKind};

pub(super) struct LoadedImage<Module> {
    pub image: Image,
    pub module: Module,
    /// How each of the image's kernels counts.
    pub countings: Vec<Counting>,
    /// Each use of the portable probe that the source has neither asked for nor allowed.
    pub warnings: Vec<Error>,
}

/// Gives the output of the pass to `load`. If the pass declines the module or `load` rejects it, the
/// module is compiled again with the portable probe. `caps` limits the first kernels' registers.
pub(super) fn load_or_fall_back<Module>(
    compiler: &Compiler,
    unit: &TranslationUnit,
    kernels: &[String],
    caps: &[Option<u32>],
    load: impl Fn(&[u8]) -> Result<Module>,
) -> Result<LoadedImage<Module>> {
    let mut image = compiler.compile(unit, kernels, ImageKind::MarkedPtx)?;
    let outcome = match compiler.lower(&image, unit.may_fuse, caps)? {
        Err(reason) => Err((reason, Error::other(reason).caused_by(reason))),
        Ok(lowered) => match load(lowered.ptx.as_bytes()) {
            Ok(module) => Ok((module, lowered.kernels)),
            Err(fault) if fault.kind() == ErrorKind::Fault => return Err(fault),
            Err(error) => Err((
                Declined::OutputRejected,
                error.within(Declined::OutputRejected),
            )),
        },
    };
    let (file, mut warnings) = (unit.name(), Vec::new());
    let (module, countings) = match outcome {
        Ok((module, countings)) => {
            for (kernel, counting) in kernels.iter().zip(&countings) {
                let reasons = counting.declines.portable.iter().map(|own| own.1);
                let reasons = reasons.filter(|&reason| reason != Declined::Requested);
                for reason in IndexSet::<_>::from_iter(reasons) {
                    let warning = invalid!(
                        "`{kernel}` of {file} counts some sites with the slower, portable probe, \
                         because of {reason}"
                    );
                    warnings.push(warning.caused_by(reason));
                }
            }
            (module, countings)
        }
        Err((_, cause)) if image.uses_heap => {
            let message = format!(
                "{file} uses `malloc` or `new`, and cannot give each run its own heap, because of \
                 {cause}. Pass the kernel a buffer instead"
            );
            return Err(Error::new(ErrorKind::Compile, message).caused_by(cause));
        }
        Err((reason, cause)) => {
            let warning = invalid!(
                "{file} needs the slower, portable probe for every site, and a launch for each \
                 run, because of {cause}"
            );
            warnings.push(warning.caused_by(cause));
            let cap = caps.iter().flatten().min().copied();
            image = compiler.compile(unit, kernels, ImageKind::MachineCode(cap))?;
            let (probes, kernels) = (&image.globals.probes, image.kernels.iter());
            let countings = kernels.map(|(_, own)| Counting::without_pass(probes, own, reason));
            (load(&image.code)?, countings.collect())
        }
    };
    warnings.retain(|_| !image.allows_portable());
    Ok(LoadedImage {
        image,
        module,
        countings,
        warnings,
    })
}

/// A slower path that a kernel takes on a GPU. Its counts are exact all the same. It prints as a
/// sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fallback {
    /// The kernel's name.
    pub kernel: String,
    /// Which slower path it is.
    pub kind: FallbackKind,
    /// The sites that have the portable probe for this reason. Other kinds have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<String>,
    /// What in the code ruled out the faster path.
    pub reason: Declined,
}

/// The slower paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FallbackKind {
    /// Some sites are counted with an atomic for each warp and visit, and not in registers.
    PortableProbe,
    /// Each run has a launch of its own, where many could have shared one grid.
    Unbatched,
    /// Listed values are captured in a branch at the probe, which costs time even with no hits.
    NotRetraced,
    /// A kind that a later version of branchstat stored.
    #[serde(other)]
    Other,
}

impl Fallback {
    /// The fallbacks of one kernel. `sites` has the name and the position of each probe.
    #[doc(hidden)]
    pub fn all_of<'a>(
        kernel: &str,
        declines: &Declines,
        sites: impl Iterator<Item = (&'a str, usize)>,
    ) -> Vec<Self> {
        let mut by_reason = IndexMap::<_, IndexSet<_>>::new();
        for (site, position) in sites {
            if let Some(&(_, reason)) = declines.portable.iter().find(|own| own.0 == position) {
                by_reason.entry(reason).or_default().insert(site.to_owned());
            }
        }
        let fallback = |kind, reason, sites| Self {
            kernel: kernel.to_owned(),
            kind,
            sites: Vec::from_iter(sites),
            reason,
        };
        let portable = by_reason.into_iter();
        let portable =
            portable.map(|(why, sites)| fallback(FallbackKind::PortableProbe, why, sites));
        let others = [
            (FallbackKind::Unbatched, declines.batching),
            (FallbackKind::NotRetraced, declines.retracing),
        ];
        let others = others.map(|(kind, why)| Some(fallback(kind, why?, IndexSet::new())));
        portable.chain(others.into_iter().flatten()).collect()
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            FallbackKind::PortableProbe => &format!(
                "counts {} with the slower, portable probe",
                listed(&self.sites)
            ),
            FallbackKind::Unbatched => "cannot do many runs in one grid",
            FallbackKind::NotRetraced => {
                "cannot be retraced, so its listed values cost time with no hits"
            }
            FallbackKind::Other => "takes a slower path",
        };
        write!(f, "`{}` {what}, because of {}.", self.kernel, self.reason)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use branchstat_base::unavailable;
    use branchstat_source::Source;

    use super::super::compiler::tests::{compilers, ptxas_accepts};
    use super::*;

    const RECURSIVE: &str = r#"__device__ int down(int n) { return COUNT_IF("a", n < 2) ? n : down(n - 1) + down(n - 2); }
        __global__ void k(int* x) { *x = down(*x); }"#;
    /// The pass declares a register of this name too.
    const CLASHING: &str = r#"__global__ void k(int* x) { asm volatile(".reg .b32 %packed_bits;"); COUNT_IF("a", *x); }"#;
    const UNREADABLE: &str = r#"__global__ void k(int* x) { asm volatile("// branchstat of another kind"); COUNT_IF("a", *x); }"#;

    /// The driver assembles PTX with the same code as `ptxas`, which stands in for it here.
    fn assembled(compiler: &Compiler, code: &str) -> Result<LoadedImage<()>> {
        let source = Source::code(format!("#include <branchstat.cuh>\n{code}"));
        let load = |image: &[u8]| match image.starts_with(b"\x7fELF") {
            true => Ok(()),
            false => ptxas_accepts(image, compiler).map_err(|log| unavailable!("{log}")),
        };
        let unit = TranslationUnit::read(&source)?;
        load_or_fall_back(compiler, &unit, &["k".into()], &[], load)
    }

    #[test]
    fn the_portable_probe_comes_with_a_warning_unless_the_source_allows_it() -> Result<()> {
        for compiler in compilers().iter().filter(|own| own.target >= 90) {
            for (code, reason) in [
                (RECURSIVE, Declined::Recursion),
                (UNREADABLE, Declined::UnreadablePtx),
                (CLASHING, Declined::OutputRejected),
            ] {
                if reason == Declined::OutputRejected && which::which("ptxas").is_err() {
                    continue;
                }
                let loaded = assembled(compiler, code)?;
                assert_eq!(loaded.countings[0].declines.portable, [(0, reason)]);
                let [warning] = &loaded.warnings[..] else {
                    panic!("{:?}", loaded.warnings);
                };
                assert!(warning.to_string().contains(&reason.to_string()));
                assert!(warning.source().is_some());

                let allowed = format!("#define BRANCHSTAT_ALLOW_PORTABLE\n{code}");
                let allowed = assembled(compiler, &allowed)?;
                assert_eq!(allowed.countings[0].declines.portable, [(0, reason)]);
                assert!(allowed.warnings.is_empty());
            }
        }
        Ok(())
    }

    #[test]
    fn a_declined_module_cannot_have_a_heap() {
        let code = format!("{UNREADABLE}\n__global__ void m(int** x) {{ *x = new int; }}");
        for compiler in compilers().iter().filter(|own| own.target >= 90) {
            let error = assembled(compiler, &code).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::Compile);
            let cause = error.source().and_then(|cause| cause.source()).unwrap();
            assert_eq!(cause.downcast_ref(), Some(&Declined::UnreadablePtx));
        }
    }

    #[test]
    fn sites_are_grouped_by_their_reason() {
        let declines = Declines {
            portable: vec![
                (0, Declined::Recursion),
                (2, Declined::JumpTable),
                (3, Declined::Recursion),
            ],
            batching: Some(Declined::PortableProbe),
            retracing: None,
        };
        let sites = ["a", "fast", "b", "c"].into_iter().zip(0..);
        let all = Fallback::all_of("k", &declines, sites);
        assert_eq!(
            Vec::from_iter(all.iter().map(Fallback::to_string)),
            [
                "`k` counts `a`, `c` with the slower, portable probe, because of recursion.",
                "`k` counts `b` with the slower, portable probe, because of a jump table.",
                "`k` cannot do many runs in one grid, because of the portable probe.",
            ]
        );
        assert_eq!(
            serde_json::to_string(&all[1]).unwrap(),
            r#"{"kernel":"k","kind":"portable_probe","sites":["b"],"reason":"jump_table"}"#
        );
        let sent = postcard::to_allocvec(&declines).unwrap();
        assert_eq!(postcard::from_bytes(&sent), Ok(declines));
    }

    #[test]
    fn what_a_later_version_stores_still_opens() {
        let stored = r#"{"kernel": "k", "kind": "new_kind", "reason": "new_reason"}"#;
        let read: Fallback = serde_json::from_str(stored).unwrap();
        assert_eq!(
            (read.kind, read.reason),
            (FallbackKind::Other, Declined::Other)
        );
    }
}
