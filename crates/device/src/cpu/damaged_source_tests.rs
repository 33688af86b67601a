//! The reading and rewriting of source, on text that no compiler would take.

use branchstat_source::{Auto, DeviceCode, Source, TranslationUnit};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::rewrite::for_host_compiler;

const MUTANTS: u64 = 300;
const DEPTH: usize = 250;
const ORIGINALS: [&str; 5] = [
    include_str!("../../../../tests/kernels/unedited/program.cu"),
    include_str!("../../../../tests/kernels/groups.cu"),
    include_str!("../../../../tests/kernels/order.cu"),
    include_str!("../../../../tests/kernels/ptx.cu"),
    include_str!("../../../../tests/kernels/structs.cu"),
];
const PIECES: &str = "|{|}|(|)|[|]|;|,|:|\"|'|R\"(|/*|/|<|>|?|é|\r|\n|\\\n|\n#else\n|\n#if 0\n|\n#endif\n|\
    \n#define |\n#define F(x) f(x++, x++)|\n#include |\n#include <|operator|template <|struct |enum |\
    namespace | __device__ | volatile | extern __shared__ int\nx[]|COUNT_IF(|texture<int> x;|if (";

/// A valid file, with a few stretches replaced by a piece of syntax or by another stretch.
fn mutant(seed: u64) -> String {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let pieces: Vec<_> = PIECES.split('|').collect();
    let mut text = ORIGINALS.choose(random).unwrap().to_string();
    for _ in 0..random.random_range(1..8) {
        let mut stretch = || {
            let start = text.floor_char_boundary(random.random_range(0..=text.len()));
            start..text.floor_char_boundary(start + [0, 1, 20, 500].choose(random).unwrap())
        };
        let (replaced, copied) = (stretch(), stretch());
        let replacement = match random.random_ratio(1, 4) {
            true => text[copied].to_owned(),
            false => pieces.choose(random).unwrap().to_string(),
        };
        text.replace_range(replaced, &replacement);
    }
    text
}

/// Takes damaged and deeply nested source through the reader and the rewriting. None may panic,
/// or move a line.
#[test]
fn damaged_source_is_read_and_rewritten() {
    let nests = [
        ("(", ")"),
        ("{", "}"),
        ("f\n(n++, ", ")"),
        ("struct S {", "};"),
        ("- ", ""),
        ("n / n + ", ""),
        ("n ? n : ", ""),
        ("if (n) n = 1; else ", ""),
    ];
    let nests = nests.map(|(opening, closing)| {
        let nest = format!("{} n {}", opening.repeat(DEPTH), closing.repeat(DEPTH));
        format!("__global__ void k(int n) {{ {nest}; }}\n{nest}")
    });
    for text in (0..MUTANTS).map(mutant).chain(nests) {
        let unit = TranslationUnit::read(&Source::code(&text).auto(Auto::all())).unwrap();
        if let Ok(code) = DeviceCode::of(&unit, &[]) {
            // Two lines go in front, and one ending after.
            let lines = |text: &str| text.matches('\n').count();
            let rewritten = for_host_compiler(&code.files[0].1, unit.declarations());
            assert_eq!(lines(&rewritten), lines(&unit.files[0].text) + 3, "{text}");
        }
    }
}
