//! The reading and rewriting of source, on text that no compiler would take.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;

#[test]
fn mutated_source_keeps_its_lines_and_causes_no_panic() {
    const PIECES: [&str; 16] = [
        "{",
        "}",
        "(",
        ")",
        ";",
        "\"",
        "/*",
        "<",
        "?",
        "é",
        "\n#else\n",
        "\n#define ",
        "operator",
        "template <",
        "struct ",
        " __device__ ",
    ];
    let original = include_str!("../../tests/kernels/unedited/program.cu");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..1000 {
        let mut text = original.to_owned();
        for _ in 0..random.random_range(1..8) {
            let start = text.floor_char_boundary(random.random_range(0..=text.len()));
            let length = [0, 1, 20, 2000][random.random_range(0..4)];
            let end = text.floor_char_boundary(start + length);
            text.replace_range(start..end, PIECES[random.random_range(0..PIECES.len())]);
        }
        let program = Program::read(&Source::code(&text).auto(Auto::all())).unwrap();
        if let Ok(code) = DeviceCode::of(&program, &Outline::of(&program), &[]) {
            // Two lines go in front, and one ending after.
            let lines = |text: &str| text.matches('\n').count();
            assert_eq!(lines(&code.files[0].1), lines(&text) + 3, "{text}");
        }
    }
}
