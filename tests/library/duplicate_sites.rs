//! Automatic sites with the same text, through edits that renumber them.

use branchstat::prelude::*;

use crate::support::*;

const FLOOR: &str = "if (p < 0) p = 0;";
const SITE: &str = "k.cu:step: if (p < 0)";

/// `p` starts from 0 to 1, so a floor after `p -= 0.1f` hits in a tenth of its visits.
fn run(lines: &[&str]) -> branchstat::Result<Results> {
    let (scratch, device) = (Scratch::new(), Device::cpu()?);
    let start = "float p = (seed + threadIdx.x * 2654435761u) / 4294967296.f;";
    let code = format!(
        "__global__ void step(float* out, unsigned seed) {{\n{start}\n{}\n*out = p;\n}}",
        lines.join("\n")
    );
    let module =
        device.load(Source::file(scratch.write("k.cu", code)).auto(Auto::all().kinds(["if"])))?;
    Experiment::new("duplicates").runs(40).run(&device, |sim| {
        sim.launch(
            &module,
            "step",
            (1, 100),
            (&sim.zeros::<f32>(1)?, sim.seed()),
        )
    })
}

#[test]
fn a_comparison_follows_a_site_past_new_duplicates_or_says_that_it_cannot() -> Outcome {
    let one = run(&["p -= 0.1f;", FLOOR])?;
    let two = run(&[FLOOR, "p -= 0.1f;", FLOOR])?;
    let moved = run(&[
        "p -= 0.1f;",
        FLOOR,
        "*out = p;",
        "p += 1;",
        FLOOR,
        "p += 2;",
    ])?;
    for (a, b) in [
        (&one, &two),
        (&two, &one),
        (&two, &two),
        (&two, &moved),
        (&moved, &two),
    ] {
        let comparison = a.compare(b)?;
        assert_eq!(reals(&comparison.table(), "ratio"), [1.0], "{comparison}");
    }
    let comparison = one.compare(&run(&["p -= 0.1f;", FLOOR, FLOOR])?)?;
    assert_eq!(texts(&comparison.table(), "status"), ["ambiguous"; 3]);
    assert_eq!(comparison.verdict(), Verdict::Undecided);
    Ok(())
}

#[test]
fn a_budget_on_a_duplicate_is_never_moved_to_another() -> Outcome {
    let results = run(&[FLOOR, "p -= 0.1f;", FLOOR])?;
    let check = |name: &str, limit| {
        results.check(&[Budget::rate(format!("{SITE}{name}"), limit).rarest(0.1)])
    };
    for name in ["", " #2"] {
        let ambiguous = check(name, 0.01)?;
        assert_eq!(ambiguous.verdict(), Verdict::Undecided);
        assert!(
            ambiguous
                .to_string()
                .contains(&format!("line 5 (exceeded), name `{SITE} #2 of 2`"))
        );
        assert_eq!(check(name, 0.5)?.verdict(), Verdict::Held);
    }
    assert_eq!(check(" #1 of 2", 0.01)?.verdict(), Verdict::Held);
    assert_eq!(check(" #2 of 2", 0.01)?.verdict(), Verdict::Exceeded);
    assert_refused(check(" #2 of 3", 0.01), &["ambiguous", "line 3, 5"]);
    Ok(())
}

#[test]
fn stages_that_were_copied_are_not_taken_for_one_another() -> Outcome {
    let stages = |shifts: [&str; 2]| {
        let starts = shifts.map(|shift| format!("p = (seed + threadIdx.x) % 100 - {shift};"));
        let stage = |start| [start, "p *= 2;", FLOOR, "*out += p;"];
        run(&[stage(&starts[0]), stage(&starts[1])].concat())
    };
    let original = stages(["20.f", "1.f"])?;
    for edited in [["1.f", "0.5f"], ["1.f", "20.f"], ["30.f", "20.f"]] {
        let comparison = original.compare(&stages(edited)?)?;
        assert!(
            reals(&comparison.table(), "ratio")
                .iter()
                .all(|&ratio| ratio == 1.0),
            "{comparison}"
        );
        assert_ne!(comparison.verdict(), Verdict::Exceeded);
    }
    Ok(())
}
