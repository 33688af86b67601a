//! Figures.

use branchstat::prelude::*;

use crate::support::*;

const MARKUP: &str = "<script>a & b</script>";

fn results() -> branchstat::Result<Results> {
    let samples = df!("x" => Vec::from_iter((0..40).map(f64::from)))?;
    let experiment = Experiment::new("plots")
        .sweep("../scheme", ["euler", "milstein"])
        .samples(samples);
    experiment.run(&Device::cpu()?, |sim| {
        for _ in 0..=sim.seed() % 4 {
            sim.add_counts(MARKUP, sim.seed() % 100, 1_000_000)?;
            sim.add_counts("never_true", 0, 1000)?;
            sim.add_counts("unreached", 0, 0)?;
            sim.add_events("event", sim.seed() % 2)?;
            sim.next_step();
        }
        Ok(())
    })
}

#[test]
fn every_plot_names_its_sites_as_text() -> Outcome {
    let plots = results()?.plots()?;
    let names: Vec<_> = plots.iter().map(|(name, _)| name).collect();
    assert_eq!(
        names,
        ["rates", "rate_by____scheme", "rate_by_x", "rate_by_step"]
    );
    for (name, figure) in &plots {
        let svg = figure.to_svg()?;
        assert!(
            svg.contains("&lt;script&gt;") && !svg.contains("<script"),
            "{name}"
        );
        assert!(
            svg.contains("never reached") && svg.contains("no hits: bound"),
            "{name}"
        );
        assert_eq!(
            svg.contains("runs that reach the step"),
            name == "rate_by_step"
        );
    }
    Ok(())
}

#[test]
fn a_figure_saves_as_svg_or_png() -> Outcome {
    let (scratch, results) = (Scratch::new(), results()?);
    let figure = results
        .plot_rates()?
        .title("Mine")
        .size(400, 300)
        .sites(&["event"])?;
    figure.save(scratch.path("new/rates.svg"))?;
    figure.save(scratch.path("new/rates.png"))?;
    let svg = std::fs::read_to_string(scratch.path("new/rates.svg"))?;
    assert!(svg.contains(r#"width="400""#) && svg.contains("Mine") && !svg.contains("never_true"));
    assert!(std::fs::read(scratch.path("new/rates.png"))?.starts_with(b"\x89PNG"));

    assert_refused(figure.save(scratch.path("rates.pdf")), &[".svg or .png"]);
    assert_refused(figure.sites(&["evnt"]), &["no site `evnt`"]);
    assert_refused(results.plot_against("y"), &["`y`", "`x`"]);
    Ok(())
}

#[test]
fn results_with_nothing_in_them_still_draw() -> Outcome {
    let empty = Experiment::new("empty")
        .sweep("x", [1])
        .run(&Device::cpu()?, |_| Ok(()))?;
    for results in [empty, results()?.filter(lit(false))?] {
        assert!(results.plot_steps()?.to_svg()?.contains("</svg>"));
        for (_, figure) in results.plots()? {
            assert!(figure.to_svg()?.contains("</svg>"));
        }
    }
    Ok(())
}
