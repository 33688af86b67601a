//! The pass declines damaged PTX or lowers it, and never panics.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{stored, try_lower};

const MUTATIONS: usize = 100;

#[test]
fn the_pass_survives_damaged_ptx() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    for name in ["branch", "loop", "witness", "call", "recursion", "mixed"] {
        let (whole, mut lowered) = (stored(name), 0);
        for _ in 0..MUTATIONS {
            let text = damaged(&whole, &mut random);
            lowered += usize::from(try_lower(&text).is_ok());
        }
        // Damage that is refused at once would try little of the pass.
        assert!(lowered > MUTATIONS / 2, "{name}");
    }
}

/// The text with a few lines, or parts of them, cut, copied or replaced.
fn damaged(text: &str, random: &mut impl RngExt) -> String {
    let oddities = [
        "",
        "{",
        "}",
        "(",
        ")",
        "[",
        ";",
        ":",
        ",",
        "@",
        "//",
        "/*",
        "é",
        "-1",
        "18446744073709551615",
    ];
    let lines = text.lines().filter(|line| !line.contains("inline asm"));
    let mut lines: Vec<_> = lines.map(str::to_owned).collect();
    for _ in 0..random.random_range(1..4) {
        let [at, other] = [(); 2].map(|()| random.random_range(0..lines.len()));
        match random.random_range(0..6) {
            0 => drop(lines.remove(at)),
            1 => lines.swap(at, other),
            2 => lines.insert(at, lines[other].clone()),
            _ => {
                let mut parts: Vec<_> = lines[at]
                    .split_inclusive(|c: char| !c.is_alphanumeric())
                    .collect();
                parts.push("");
                let part = random.random_range(0..parts.len());
                let end = parts[part].trim_start_matches(char::is_alphanumeric);
                let end = if random.random() { end } else { "" };
                let odd = format!("{}{end}", oddities[random.random_range(0..oddities.len())]);
                parts[part] = &odd;
                lines[at] = parts.concat();
            }
        }
    }
    lines.join("\n")
}
