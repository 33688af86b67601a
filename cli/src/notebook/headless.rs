//! `branchstat notebook`: runs notebooks with no browser and stores their outputs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cell::Cell;
use super::document::Document;
use super::session::Session;

/// Where a project keeps its notebooks.
pub const DEFAULT_FOLDER: &str = "notebooks";

/// The arguments of `branchstat notebook`.
#[derive(clap::Args, Debug)]
pub struct NotebookArgs {
    /// The notebooks to run [default: every .ipynb in notebooks/, in name order]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Write the finished notebooks into this folder, and leave the originals alone
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Runs the notebooks in turn, and stops at the first that fails. Call before any thread starts.
pub fn run(args: NotebookArgs) -> Result<()> {
    let files = if args.files.is_empty() {
        default_notebooks()?
    } else {
        args.files
    };
    let documents: Vec<Document> = (files.iter())
        .map(|file| Document::read(file))
        .collect::<Result<_>>()?;
    let destinations = destinations(&documents, args.out.as_deref())?;

    let mut session = Session::start()?;
    for (mut document, destination) in documents.into_iter().zip(destinations) {
        let started = Instant::now();
        run_cells(&mut session, &mut document)?;
        (document.write(&destination))
            .with_context(|| format!("cannot write {}", destination.display()))?;
        let seconds = started.elapsed().as_secs_f64();
        eprintln!("Wrote {} after {seconds:.1} s", destination.display());
    }
    Ok(())
}

fn run_cells(session: &mut Session, document: &mut Document) -> Result<()> {
    session.begin_notebook(document.folder())?;
    let name = document.name.display().to_string();
    let cells = document.code_cells();
    for (count, (position, source)) in (1..).zip(&cells) {
        let first_line = source.trim().lines().next().unwrap_or_default();
        eprintln!("{name} [{count}/{}] {first_line}", cells.len());
        let outputs = session.run(&Cell { source }).map_err(|cause| {
            anyhow!(
                "{name} is unchanged, because code cell {count} (`{first_line}`) failed: {cause:#}"
            )
        })?;
        document.set_outputs(*position, count, &outputs);
    }
    Ok(())
}

fn default_notebooks() -> Result<Vec<PathBuf>> {
    const FIX: &str = "Name the notebooks to run, or start from the folder that holds notebooks/";
    let entries = fs::read_dir(DEFAULT_FOLDER)
        .map_err(|error| anyhow!("cannot read {DEFAULT_FOLDER}/: {error}. {FIX}"))?;
    let mut files = Vec::new();
    for entry in entries {
        let path = entry?.path();
        if path.extension().is_some_and(|kind| kind == "ipynb") {
            files.push(path);
        }
    }
    ensure!(
        !files.is_empty(),
        "there is no .ipynb file in {DEFAULT_FOLDER}/. {FIX}"
    );
    files.sort();
    Ok(files)
}

/// Where each notebook will go, checked now rather than after the build.
fn destinations(documents: &[Document], out: Option<&Path>) -> Result<Vec<PathBuf>> {
    let create = |folder: &Path| {
        fs::create_dir_all(folder)
            .and_then(|()| folder.canonicalize())
            .with_context(|| format!("cannot create the --out folder {}", folder.display()))
    };
    let out = out.map(create).transpose()?;

    let mut destinations = Vec::new();
    for document in documents {
        let destination = match (&out, document.name.file_name()) {
            (Some(folder), Some(name)) => folder.join(name),
            _ => document.path.clone(),
        };
        if destinations.contains(&destination) {
            bail!(
                "two of the notebooks would be written to {}. Run them separately",
                destination.display()
            );
        }
        Document::check_writable(&destination).map_err(|cause| {
            anyhow!(
                "cannot write {}: {cause:#}. Choose another folder with --out",
                destination.display()
            )
        })?;
        destinations.push(destination);
    }
    Ok(destinations)
}
