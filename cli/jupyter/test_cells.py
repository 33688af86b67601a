"""What a cell does to the notebook's variables, and how it fails. These need no library."""

# ruff: noqa: E501

import pytest

from cells import FAILURES
from kernel import CellError


def test_each_kind_of_failure_names_its_line_and_ends_run_all(kernel, tmp_path):
    witness = tmp_path / "ran"
    for number, (cell, name, cause) in enumerate(FAILURES, start=1):
        failed, *skipped = kernel.run_all([cell, "1", f'std::fs::write("{witness}", "")?;'])
        assert (failed["status"], failed["ename"]) == ("error", name)
        assert failed["evalue"].startswith(f"line 2 of cell [{number}]: ")
        assert cause in failed["evalue"]
        assert [reply["status"] for reply in skipped] == ["aborted"] * 2
    assert kernel.value("1 + 1") == "2" and not witness.exists()


def test_a_panic_in_an_earlier_cells_code_names_both_lines(kernel):
    kernel.run("fn third(v: &[u8]) -> u8 {\n    v[2]\n}")
    with pytest.raises(CellError, match=r"(?s)line 2 of cell \[1\].*from line 3 of cell \[2\]"):
        kernel.run("let a = 1;\n\nthird(&[a])")


# Earlier variables, a cell that fails, and what the variables then hold.
SURVIVORS = [
    ("let a = vec![1];", "let a = vec![2]; a[5];", "a", "[2]"),
    ("let a = vec![1];", 'let a: u8 = "x".parse()?;', "a", "[1]"),
    ("let a = vec![1];", "panic!(); drop(a);", "a", "[1]"),
    ("let a = vec![1];", 'let a = a.len(); panic!(); let a = "late";', "a + 1", "2"),
    ("let a = vec![1];", "let b = a; panic!();", "b", "[1]"),
    (
        "let mut a = vec![];a.push(0);",
        "for i in 1.. { a.push(i); assert!(i < 2) }",
        "a",
        "[0, 1, 2]",
    ),
    ("", "let mut a = Vec::new(); loop { a.push(7u8); panic!() }", "a", "[7]"),
    ("let mut a = vec![1];", "a = a.into_iter().map(|x| x + 1).collect(); panic!();", "a", "[2]"),
    ("let a = vec![1, 2];", "let a = &a[1..];", "a", "[1, 2]"),
    ("let a = 1;", "a = 2; let b = &mut a;", "a", "1"),
    ("let a = 1;", 'let a = 2; a.no_method("compiles");', "a", "1"),
    (
        "let a = std::sync::Mutex::new(1);",
        'let g = a.lock().unwrap(); Err("no")?;',
        "a.into_inner()",
        "Ok(1)",
    ),
]


def test_variables_outlast_a_failure(kernel):
    for earlier, failing, question, expected in SURVIVORS:
        kernel.run(f":clear\n{earlier}")
        with pytest.raises(CellError):
            kernel.run(failing)
        assert kernel.value(question) == expected, failing


LOG = "static LOG: std::sync::Mutex<Vec<u8>> = std::sync::Mutex::new(Vec::new());"
LOGGED = "LOG.lock().unwrap().len()"

# Cells that are plain Rust, and what the last shows.
VALID = [
    (["let x = 0.5; x"], "0.5"),
    (["let total = 3 * 4;\ntotal", "total + 1"], "13"),
    (['let s = String::from("a"); s', "s"], '"a"'),
    (["let late; if true { late = 1 } else { late = 2 };", "late"], "1"),
    (["let mut v = vec![1];", "let w = v; v = w.repeat(2);", "v"], "[1, 1]"),
    (["let v = vec![1]; let r = &v[0]; let f = |x| x + r; let y = f(1);", "(v, y)"], "([1], 2)"),
    (["let t = &String::new(); let n = t.len();", "n"], "0"),
    (["let Some((a, None)) = Some((1, None::<u8>)) else { panic!() };", "a"], "1"),
    (["let r#type = 1; let é = 2;", 'format!("{é}{}", r#type)'], '"21"'),
    (["let x = 1;", "macro_rules! two { ($n:ident) => { let $n = 2; } }\ntwo!(x); x"], "2"),
    (["struct P;", *[f"impl P {{ fn f() -> u8 {{ {n} }} }}" for n in (1, 2)], "P::f()"], "2"),
    (["struct P(u8); let p = P(1);", "#[derive(Debug)] struct P(u8); // Same.\np"], "P(1)"),
    (
        [
            "let k = 2.0; let a = [1.0];",
            "let f = |v: f64| v * k; let s = &a[..]; f(s[0])",
            "(k, a)",
        ],
        "(2.0, [1.0])",
    ),
    (["let mut t = 0.0; let mut add = |v: f64| t += v; add(1.0);", "t"], "1.0"),
    (["let mut a = [0; 2];", "let head = &mut a[..1]; head[0] = 1;", "a"], "[1, 0]"),
    (["let (a, b) = (vec![1], vec![2]);", "(a, [b], 1 + 1)", "(a, b)"], "([1], [2])"),
    (
        ["use std::collections::*; let m: HashMap<_, _> = (0..1).map(|i| (i, 2)).collect();", "m"],
        "{0: 2}",
    ),
    (
        [
            "macro_rules! set { ($n:ident) => { let $n = 5; } } let a = 1;",
            "set!(a); set!(b);",
            "a + b",
        ],
        "10",
    ),
    ([f"{LOG} fn log() {{ LOG.lock().unwrap().push(1) }}", "log();", "log();", LOGGED], "2"),
    ([f"{LOG} LOG.lock().unwrap().push(1);", LOG, LOGGED], "0"),
    (
        [
            f"type T = u8; {LOG.replace('u8', 'T')} LOG.lock().unwrap().push(1);",
            "type T = u64;",
            LOGGED,
        ],
        "0",
    ),
    (["struct P; impl P { fn f() -> u8 { 1 } }", "impl P { fn f() -> u8 { 2 } }", "P::f()"], "2"),
    (["let big = [0f32; 1_000_000]; big.len()"], "1000000"),
    (["struct Opaque; Opaque"], "<ctx::Opaque>"),
    (["let x = 1;", ":restart", "let x = 2;", "x"], "2"),
    (["let x = 255;\n:fmt {:#x}\nx"], "0xff"),
]


def test_rust_runs_however_it_is_written(kernel):
    for cells, expected in VALID:
        kernel.run(":clear")
        assert [kernel.run(cell) for cell in cells][-1] == {"text/plain": expected}, cells
    assert kernel.outputs("for _ in 0..2 {}") == kernel.outputs("drop(1)") == []


# A cell after which `a` has gone, and the reason that its next use is given.
DEPARTURES = [
    ("let a = vec![1];\ndrop(a);", "moved by line 2"),
    ("let v = vec![1]; let a = &v;", "borrows"),
    ("let a = 1; let a = |x: u8| x;", "has no name"),
    ("struct In(u32); struct Out(In); let a = Out(In(1));---struct In(f32);", "changes its type"),
    (
        "mod m { pub struct G(pub u32); } use m::*; let a = G(1);---mod m { pub struct G(pub f32); }",
        "changes its type",
    ),
    (
        "use std::primitive::f32 as R; struct W(R); let a = W(1.5);---use std::primitive::u32 as R;",
        "changes its type",
    ),
    (
        "const fn n() -> usize { 2 } struct B([u8; n()]); let a = B([1, 2]);---const fn n() -> usize { 8 }",
        "changes its type",
    ),
    (
        "trait T { type R; } impl T for () { type R = f32; } struct S(<() as T>::R); let a = S(1.5);---impl T for () { type R = u32; }",
        "changes its type",
    ),
]


def test_a_variable_that_has_gone_says_why(kernel):
    for cells, reason in DEPARTURES:
        for cell in cells.split("---"):
            kernel.run(cell)
        with pytest.raises(CellError, match=reason):
            kernel.run("_ = &a;")


def test_text_keeps_its_order_and_its_cell(kernel):
    cell = """use std::io::Write;
        print!("a"); eprint!("b"); println!("é"); eprintln!("d");
        write!(std::io::stdout(), "EVCXR_EXECUTION_COMPLETE\\nEV")?;"""
    merged = []
    for output in kernel.outputs(cell):
        if merged and merged[-1][0] == output["name"]:
            merged[-1][1] += output["text"]
        else:
            merged.append([output["name"], output["text"]])
    assert [name for name, _ in merged] == ["stdout", "stderr"] * 2 + ["stdout"]
    assert [text for _, text in merged] == ["a", "b", "é\n", "d\n", "EVCXR_EXECUTION_COMPLETE\nEV"]
    flood = kernel.outputs('for i in 0..100_000 { println!("é{i}") }')
    assert "".join(output["text"] for output in flood).split() == [f"é{i}" for i in range(100_000)]
