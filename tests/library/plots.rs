//! Figures and the report.

use branchstat::plotters::prelude::{BitMapBackend, IntoDrawingArea};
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
        [
            "rates",
            "rate_by____scheme",
            "rate_by_x",
            "rate_by_step",
            "heat_map",
            "hits_per_run",
            "convergence"
        ]
    );
    for (name, figure) in &plots {
        let svg = figure.to_svg()?;
        assert!(
            svg.contains("&lt;script&gt;") && !svg.contains("<script"),
            "{name}"
        );
        assert!(
            svg.contains("never reached") && svg.contains("if visits were independent"),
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

#[test]
fn a_saved_figure_keeps_its_settings_when_it_is_redrawn() -> Outcome {
    let (scratch, results) = (Scratch::new(), results()?);
    let figure = results
        .by(&["x:2"])?
        .plot_steps()?
        .title("</metadata> & mine")
        .x_label("iteration")
        .y_label("share");
    let figure = figure
        .x_limits(0.0, 2.0)?
        .y_limits(1e-6, 1e-3)?
        .log(true)
        .size(500, 400);
    let figure = figure.colours(&["#123456", "abcdef"])?.sites(&[MARKUP])?;
    let svg = figure.to_svg()?;
    for set in [
        "iteration",
        "share",
        "#123456",
        "#ABCDEF",
        "1e-6",
        "x = 0 to 19",
    ] {
        assert!(svg.contains(set), "{set}");
    }
    for name in ["mine.svg", "mine.png"] {
        figure.save(scratch.path(name))?;
        assert_eq!(results.redraw(scratch.path(name))?.to_svg()?, svg);
    }
    let rates = results
        .plot_rates()?
        .styled_like(scratch.path("mine.svg"))?;
    assert!(rates.to_svg()?.contains("iteration"));

    let some = results.filter(col("x").lt(lit(9)))?;
    assert_refused(some.redraw(scratch.path("mine.svg")), &["another filter"]);
    assert_refused(
        results.redraw(scratch.write("other.svg", "<svg/>")),
        &["not saved by branchstat"],
    );
    assert_refused(rates.clone().colours(&["red"]), &["`red`", "#0072b2"]);
    assert_refused(rates.y_limits(1.0, f64::NAN), &["lower first"]);
    Ok(())
}

#[test]
fn a_figure_stays_inside_an_area_of_the_users() -> Outcome {
    let mut pixels = vec![7; 3 * 600 * 800];
    let page = BitMapBackend::with_buffer(&mut pixels, (600, 800)).into_drawing_area();
    results()?
        .plot_convergence()?
        .draw_on(&page.split_vertically(400).1)?;
    drop(page);
    let (above, below) = pixels.split_at(3 * 600 * 400);
    assert!(above.iter().all(|&channel| channel == 7));
    assert!(below.chunks(3).any(|pixel| pixel == [0x00, 0x72, 0xb2]));
    Ok(())
}

#[test]
fn a_site_that_only_some_steps_probe_is_one_curve() -> Outcome {
    let results = Experiment::new("sparse")
        .runs(30)
        .run(&Device::cpu()?, |sim| {
            for step in 0..6 {
                sim.add_counts("always", 1 + sim.seed() % 9, 1000)?;
                if step % 2 == 1 {
                    sim.add_counts("odd", step + sim.seed() % 9, 1000)?;
                }
                sim.next_step();
            }
            Ok(())
        })?;
    let svg = results.plot_steps()?.sites(&["odd"])?.to_svg()?;
    let curves = svg
        .lines()
        .filter(|line| line.starts_with("<polyline") && line.contains("#0072B2"));
    assert!(
        curves
            .map(|line| line.matches(',').count())
            .any(|points| points == 6),
        "{svg}"
    );
    assert_eq!(texts(&results.summary_by(&["step"])?, "site").len(), 6 + 3);
    Ok(())
}

#[test]
fn no_figure_exceeds_500_kb() -> Outcome {
    let experiment = Experiment::new("crowded")
        .runs(2)
        .sweep("x", 0..24)
        .sweep("y", 0..7);
    let results = experiment.run(&Device::cpu()?, |sim| {
        (0..200).try_for_each(|site| {
            sim.add_counts(&format!("site {site}"), sim.seed() % (site + 2), 10_000)
        })
    })?;
    for (name, figure) in results.plots()? {
        let svg = figure.to_svg()?;
        assert!(svg.len() < 500_000, "{name}: {}", svg.len());
        assert_eq!(svg.contains(" of 200 shown"), name != "rates", "{name}");
    }
    let file = Scratch::new();
    results.plot_rates()?.save(file.path("rates.png"))?;
    assert!(std::fs::metadata(file.path("rates.png"))?.len() < 500_000);
    Ok(())
}

#[test]
fn the_report_is_one_page_in_which_names_stay_text() -> Outcome {
    let results =
        Experiment::new(MARKUP)
            .runs(20)
            .sweep("x", [1, 2, 3])
            .run(&Device::cpu()?, |sim| {
                sim.add_counts(
                    MARKUP,
                    sim.seed() % 10 + 20 * sim.integer::<u64>("x")?,
                    1000,
                )?;
                if sim.run() == 9 {
                    Err(MARKUP.into())
                } else {
                    Ok(())
                }
            })?;
    let page = results.report()?;
    for part in [
        "Summary",
        "Plots",
        "Trends",
        "Worst runs",
        "Failed runs",
        "Sites",
        "What was run",
    ] {
        assert!(page.contains(&format!(">{part}</h2>")), "{part}");
    }
    assert!(page.contains("rising with x") && page.contains("swept over"));
    assert_eq!(page.matches("<svg").count(), results.plots()?.len());
    assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("href=\"http"));
    assert_refused(
        results.save_report(Scratch::new().path("counts.csv")),
        &[".html"],
    );
    Ok(())
}

#[test]
fn the_report_shows_the_first_witnesses_of_each_site_by_name() -> Outcome {
    let mut file = ExperimentFile::read("cli/starter/kernels/variance.toml")?;
    file.experiment = file.experiment.runs(2);
    let page = file.run(&Device::cpu()?)?.report()?;
    let (_, section) = page.split_once(">Witnesses</h2>").unwrap();
    let (section, _) = section.split_once("<h2").unwrap();
    assert!(section.contains("<h3>too_large</h3>") && section.contains(">mean</th>"));
    assert_eq!(section.matches("<tr>").count(), (1 + 2) + 2 * (1 + 10));
    Ok(())
}

#[test]
fn a_size_beyond_the_limits_is_refused() -> Outcome {
    let (figure, scratch) = (results()?.plot_rates()?, Scratch::new());
    for (width, height, file) in [(99_999, 500, "a.svg"), (500, 239, "a.png")] {
        let saved = figure.clone().size(width, height).save(scratch.path(file));
        assert_refused(saved, &[&format!("{width} by {height}"), "240 to 5000"]);
    }
    Ok(())
}
