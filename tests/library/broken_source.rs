//! A typo that hides a declaration, or unbalances a file, is blamed on its own line.

use branchstat::prelude::*;

use crate::support::*;

on_both!(
    a_broken_declaration_is_named_with_its_line,
    an_unmatched_bracket_leads_the_message,
    a_bracket_that_a_macro_or_a_header_matches_is_no_mistake,
);

/// Loads a file, and launches its kernel `k`.
fn launch(device: &Device, text: &str) -> branchstat::Result<DataFrame> {
    device.launch(&device.load(Source::code(text))?, "k", 1, ())
}

fn a_broken_declaration_is_named_with_its_line(device: &Device) -> Outcome {
    let runs_on = "code.cu:1: error: this declaration runs on into `k` on line 2";
    for (text, blame) in [
        (
            "\n__globl__ void k() {}",
            "code.cu:2: error: `k` is host code, since `__globl__ void k` lacks `__global__`",
        ),
        (
            "extern \"C\"\n_global_ void\nk() {}",
            "code.cu:2: error: `k` is host code",
        ),
        (
            "\n\nvoid k() {}\n__global__ void other() {}",
            "code.cu:3: error: `k` is host code",
        ),
        ("int n = 3\n__global__ void k() {}", runs_on),
        ("void host()\n__global__ void k() {}", runs_on),
        ("using namespace std\n__global__ void k() {}", "code.cu:"),
        ("struct S { int x; }\n__global__ void k() {}", "code.cu:"),
        ("template <class T\n__global__ void k() {}", "code.cu:"),
        ("\n__global__ void k {}", "code.cu:2:"),
        ("\n__global__ k() {}", "code.cu:2:"),
        (
            "__devce__ int f() { return 1; }\n__global__ void k() { f(); }",
            "code.cu:1: error: `f` is host code",
        ),
        (
            "__constnt__ int c[2];\n__global__ void k() { int i = c[0]; }",
            "code.cu:1: error: `c` is host code",
        ),
        (
            "int n = 3\n__device__ void k() {}\n__global__ void j() { k(); }",
            runs_on,
        ),
    ] {
        let error = launch(device, text).expect_err(text).to_string();
        assert!(
            error.contains(blame) && !error.contains("no kernel"),
            "{text}\n{error}"
        );
    }
    let module = device.load(Source::code("\n__constnt__ float scale;"))?;
    assert_refused(
        device.write_variable(&module, "scale", 1),
        &["code.cu:2: error: `scale` is host code"],
    );
    Ok(())
}

fn an_unmatched_bracket_leads_the_message(device: &Device) -> Outcome {
    let starter = std::fs::read_to_string("cli/starter/kernels/variance.cu")?;
    let edited = |from, to| starter.replace(from, to);
    let (open, stray) = ("this `{` is never closed", "this `}` closes nothing");
    for (text, line, blame, suspect) in [
        (edited("= v;\n}", "= v;"), 10, open, None),
        (edited("reading;\n  }", "reading;"), 10, open, Some(16)),
        (edited("0.5f;\n}", "0.5f;"), 5, open, None),
        (edited("= v;\n}", "= v;\n}\n}"), 30, stray, None),
        (edited("k++) {", "k++)"), 29, stray, None),
        (
            edited("mean)) v", "mean) v"),
            25,
            "this `(` is never closed",
            None,
        ),
        (
            edited("sum / 32", "sum / 32)"),
            21,
            "this `)` closes nothing",
            None,
        ),
        (format!("void host() {{\n{starter}"), 1, open, None),
        (format!("struct Open {{\n{starter}"), 1, open, None),
        (format!("namespace open {{\n{starter}"), 1, open, None),
    ] {
        let text = text.replace("void variance(", "void k(");
        let error = launch(device, &text).expect_err(&text).to_string();
        let is_finding = |it: &&str| it.contains(" error: ") || it.contains(" note: ");
        let findings = Vec::from_iter(error.lines().filter(is_finding));
        assert_eq!(
            findings[0],
            format!("code.cu:{line}: error: {blame}"),
            "{error}"
        );
        assert!(
            findings.iter().all(|it| it.starts_with("code.cu:")),
            "{error}"
        );
        if let Some(line) = suspect {
            assert!(
                findings[1].starts_with(&format!("code.cu:{line}: note:")),
                "{error}"
            );
        }
    }
    let scratch = Scratch::new();
    scratch.write("open.cuh", "\n__device__ void f() {");
    let main = scratch.write("main.cu", "#include \"open.cuh\"\n__global__ void k() {}");
    assert_refused(
        device.load(main),
        &[&format!(":\nopen.cuh:2: error: {open}")],
    );
    Ok(())
}

fn a_bracket_that_a_macro_or_a_header_matches_is_no_mistake(device: &Device) -> Outcome {
    let scratch = Scratch::new();
    scratch.write("begin.h", "namespace n {");
    scratch.write("end.h", "}");
    for text in [
        "#define EACH(i) for (int i = 0; i < 2; i++) {\n__global__ void k() { EACH(i) absent; } }",
        "#include \"begin.h\"\n__global__ void k() { absent; }\n#include \"end.h\"",
    ] {
        let error = device
            .load(scratch.write("main.cu", text))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("absent") && !error.contains("error: this"),
            "{error}"
        );
    }
    Ok(())
}
