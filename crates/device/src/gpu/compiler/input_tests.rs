//! What NVRTC makes of missing and edited headers, and what its diagnostics blame. No GPU is needed.

use std::fs;

use branchstat_source::{Auto, Source, compile_withdrawing_probes};

use super::tests::compilers;
use super::*;

fn ptx(compiler: &Compiler, source: &Source) -> Result<Image> {
    compiler.compile(
        &TranslationUnit::read(source)?,
        &["k".into()],
        ImageKind::MarkedPtx,
    )
}

/// One for each release.
fn releases() -> impl Iterator<Item = Compiler> {
    compilers().into_iter().step_by(2)
}

#[test]
fn a_header_that_is_left_out_decides_no_condition() {
    let code = "\n#ifndef N\n#define N 7001\n#endif\n__global__ void k(int* out) { *out = N; }";
    let source = |header| Source::code(format!("#include {header}{code}"));
    for compiler in releases() {
        let error = |header| ptx(&compiler, &source(header)).err().unwrap();
        assert!(error("<config.h>").kind() == ErrorKind::Unsupported);
        let missing = error("\"device_config.h\"");
        assert_eq!(
            missing.diagnostics()[0].missing_header(),
            Some("device_config.h")
        );
        for source in [source("<mpi.h>"), source("<config.h>").define("N", 7001)] {
            assert!(ptx(&compiler, &source).unwrap().text().contains("7001"));
        }
    }
}

#[test]
fn an_edited_header_is_compiled_again() {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("inner.h");
    fs::write(folder.path().join("outer.h"), "#include \"inner.h\"").unwrap();
    let kernel = "__global__ void k(int* out) { *out = N; }";
    let by_macro = format!("#ifndef H\n#define H \"absent.h\"\n#endif\n#include H\n{kernel}");
    let by_macro = Source::code(by_macro).define("H", format!("{inner:?}"));
    let among_cudas = Source::code(format!("#include \"outer.h\"\n{kernel}"));
    for mut compiler in releases() {
        compiler.include_folders.push(folder.path().to_owned());
        for value in ["7001", "7002"] {
            fs::write(&inner, format!("#define N {value}")).unwrap();
            assert!(ptx(&compiler, &by_macro).unwrap().text().contains(value));
            let image = ptx(&compiler, &among_cudas).unwrap();
            assert!(image.text().contains(value));
            assert!(image.environment.headers.keys().eq(["outer.h", "inner.h"]));
        }
    }
}

#[test]
fn an_error_blames_the_probe_that_caused_it() {
    let text = "struct Bits { unsigned low : 5; };
        template <class T> __device__ int halve(T bits, int x) {
            bits.low /= x;
            return bits.low;
        }
        __global__ void k(int* x) { if (*x) *x = halve(Bits{20}, *x); }";
    for compiler in releases() {
        let source = Source::code(text).define("B", 1).auto(Auto::all());
        let mut units = [TranslationUnit::read(&source).unwrap()];
        let compile =
            |units: &[_]| compiler.compile(&units[0], &["k".into()], ImageKind::MarkedPtx);
        compile_withdrawing_probes(&mut units, compile).unwrap();
        let candidates = units[0].automatic.as_ref().unwrap().candidates();
        let withdrawn = candidates.filter(|it| it.obstacle.is_some());
        assert_eq!(Vec::from_iter(withdrawn.map(|it| it.line)), [3]);
    }
}

#[test]
fn an_error_is_shown_ahead_of_warnings() {
    let redefinitions = String::from_iter((0..50).map(|n| format!("#define A {n}\n")));
    let text = redefinitions + "#warning early\n__global__ void k(int* x) { *x = missing; }";
    for compiler in releases() {
        let error = ptx(&compiler, &Source::code(&text)).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Compile);
        let message = error.to_string();
        let first = message.lines().nth(1).unwrap();
        assert!(first.starts_with("code.cu:52: error:"), "{message}");
    }
}

#[test]
fn an_unmatched_brace_is_blamed_on_its_own_line() {
    let cases = [
        (
            "\n__global__ void k() {\n  if (1) {}",
            "2: error: this `{` is never closed",
        ),
        (
            "__global__ void k() {\n}\n}",
            "3: error: this `}` closes nothing",
        ),
    ];
    for compiler in releases() {
        for (text, blame) in cases {
            let error = ptx(&compiler, &Source::code(text))
                .err()
                .unwrap()
                .to_string();
            let mut lines = error.lines().skip(1).filter(|it| !it.starts_with(' '));
            assert_eq!(lines.next().unwrap(), format!("code.cu:{blame}"));
            assert!(lines.all(|line| line.starts_with("code.cu:")), "{error}");
        }
    }
}
