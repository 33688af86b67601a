//! `branchstat plot`, and the settings of a figure.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, ensure};
use branchstat::{Figure, Results};

use crate::input::Input;
use crate::output::remark;

pub const CANNOT_KEEP: &str = "cannot keep the settings of a figure (--reset replaces it)";

#[derive(clap::Args)]
pub struct PlotArgs {
    #[command(flatten)]
    input: Input,
    /// The folder for the plots. A figure that is already there keeps its settings.
    #[arg(short, long, value_name = "DIR", required_unless_present = "redraw")]
    out: Option<PathBuf>,
    /// The kind of image.
    #[arg(long, default_value = "svg", value_parser = ["svg", "png"])]
    format: String,
    /// Draw only these of the usual plots, by their file names, as in rates,convergence.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Draw only the rate against this key, which may be any that --by takes.
    #[arg(long, value_name = "KEY", conflicts_with = "only")]
    against: Option<String>,
    /// Draw only a heat map over these two keys.
    #[arg(long, value_name = "X,Y", value_parser = pair::<String>, conflicts_with_all = ["only", "against"])]
    heat_map: Option<(String, String)>,
    /// Draw these saved figures again, in place.
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["out", "only", "against", "heat_map", "reset"])]
    redraw: Vec<PathBuf>,
    #[command(flatten)]
    style: StyleArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings, which a saved figure keeps")]
pub struct StyleArgs {
    /// The title.
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// The name of the horizontal axis.
    #[arg(long, value_name = "TEXT")]
    x_label: Option<String>,
    /// The name of the vertical axis.
    #[arg(long, value_name = "TEXT")]
    y_label: Option<String>,
    /// The ends of the horizontal axis.
    #[arg(long, value_name = "LOW,HIGH", value_parser = pair::<f64>, allow_hyphen_values = true)]
    x_limits: Option<(f64, f64)>,
    /// The ends of the vertical axis.
    #[arg(long, value_name = "LOW,HIGH", value_parser = pair::<f64>, allow_hyphen_values = true)]
    y_limits: Option<(f64, f64)>,
    /// The scale of the rates.
    #[arg(long, value_parser = ["log", "linear"])]
    scale: Option<String>,
    /// The colours of the series, as in 0072b2,d55e00.
    #[arg(
        long,
        visible_alias = "colors",
        value_name = "HEX,...",
        value_delimiter = ','
    )]
    colours: Vec<String>,
    /// The size in pixels.
    #[arg(long, value_name = "WIDTH,HEIGHT", value_parser = pair::<u32>)]
    size: Option<(u32, u32)>,
    /// Show only this site. Can be repeated.
    #[arg(long = "site", value_name = "NAME")]
    sites: Vec<String>,
    /// Forget the settings of figures that are already there.
    #[arg(long)]
    reset: bool,
}

pub fn plot(args: PlotArgs) -> anyhow::Result<()> {
    let results = args.input.load_aloud()?;
    for file in &args.redraw {
        args.style.save(results.redraw(file)?, file)?;
    }
    let Some(folder) = &args.out else {
        return Ok(());
    };
    // What is asked for now comes before what a saved figure showed.
    let is_specified =
        args.against.is_some() || args.heat_map.is_some() || args.input.grouping.is_chosen();
    for (name, figure) in args.figures(&results)? {
        let prefix = if args.input.grouping.divergence {
            "warps_"
        } else {
            ""
        };
        let file = folder.join(format!("{prefix}{name}.{}", args.format));
        let figure = match args.style.keeps(&file) {
            true if is_specified => figure.styled_like(&file).context(CANNOT_KEEP)?,
            true => results.redraw(&file).context(CANNOT_KEEP)?,
            false => figure,
        };
        args.style.save(figure, &file)?;
    }
    Ok(())
}

impl PlotArgs {
    fn figures(&self, results: &Results) -> anyhow::Result<Vec<(String, Figure)>> {
        let named = |name: String| name.replace(|c: char| !c.is_alphanumeric(), "_");
        if let Some(key) = &self.against {
            return Ok(vec![(
                named(format!("rate_by_{key}")),
                results.plot_against(key)?,
            )]);
        } else if let Some((x, y)) = &self.heat_map {
            return Ok(vec![(
                named(format!("heat_map_{x}_{y}")),
                results.plot_heat_map(x, y)?,
            )]);
        }
        let mut plots = results.plots()?;
        let names: Vec<_> = plots.iter().map(|(name, _)| name.as_str()).collect();
        for name in &self.only {
            ensure!(
                names.contains(&name.as_str()),
                "there is no plot `{name}`. The plots: {}",
                names.join(", ")
            );
        }
        plots.retain(|(name, _)| self.only.is_empty() || self.only.contains(name));
        Ok(plots)
    }
}

impl StyleArgs {
    /// Whether there is a figure in this file whose settings should stay.
    pub fn keeps(&self, file: &Path) -> bool {
        !self.reset && file.exists()
    }

    /// Saves the figure with these settings on top of its own.
    pub fn save(&self, mut figure: Figure, file: &Path) -> anyhow::Result<()> {
        if !self.sites.is_empty() {
            figure = figure.sites(&self.sites)?;
        }
        if !self.colours.is_empty() {
            figure = figure.colours(&self.colours)?;
        }
        figure = self.title.iter().fold(figure, Figure::title);
        figure = self.x_label.iter().fold(figure, Figure::x_label);
        figure = self.y_label.iter().fold(figure, Figure::y_label);
        if let Some((low, high)) = self.x_limits {
            figure = figure.x_limits(low, high)?;
        }
        if let Some((low, high)) = self.y_limits {
            figure = figure.y_limits(low, high)?;
        }
        if let Some(scale) = &self.scale {
            figure = figure.log(scale == "log");
        }
        if let Some((width, height)) = self.size {
            figure = figure.size(width, height);
        }
        figure.save(file)?;
        remark(format_args!("Drew {}", file.display()));
        Ok(())
    }
}

fn pair<T: FromStr>(text: &str) -> Result<(T, T), &'static str> {
    let parts = text.split_once(',');
    let pair =
        parts.and_then(|(first, second)| first.trim().parse().ok().zip(second.trim().parse().ok()));
    pair.ok_or("write two values with a comma between them")
}
