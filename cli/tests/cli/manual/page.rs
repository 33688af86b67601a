//! The code blocks of a Markdown page.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{ROOT, skipped};

pub struct Page {
    pub name: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub page: String,
    /// Of its opening fence.
    pub line: usize,
    pub language: String,
    pub is_no_run: bool,
    pub text: String,
}

impl Block {
    pub fn place(&self) -> String {
        format!("{}.md:{}", self.page, self.line)
    }
}

impl Page {
    pub fn all() -> Result<Vec<Self>> {
        let mut files = vec![Path::new(ROOT).join("README.md")];
        for entry in fs::read_dir(Path::new(ROOT).join("docs"))? {
            files.push(entry?.path());
        }
        files.retain(|file| file.extension().is_some_and(|kind| kind == "md"));
        files.sort();
        files.iter().map(|file| Self::read(file)).collect()
    }

    fn read(file: &Path) -> Result<Self> {
        let name = file.file_stem().unwrap_or_default().display().to_string();
        let text = fs::read_to_string(file)?;
        let (mut lines, mut blocks) = (text.lines().zip(1..), Vec::new());
        while let Some((opening, line)) = lines.next() {
            let Some(info) = opening.trim_start().strip_prefix("```") else {
                continue;
            };
            let info = Vec::from_iter(info.split([' ', ',']));
            let inside = lines.by_ref().take_while(|(line, _)| line.trim() != "```");
            let mut text: String = inside.flat_map(|(line, _)| [line, "\n"]).collect();
            if text.contains("branchstat exec") || text.contains("Executable") {
                // Each of these runs is a process.
                text = text.replace("000", "0");
            }
            let block = Block {
                page: name.clone(),
                line,
                language: info[0].to_owned(),
                is_no_run: info.contains(&"no_run"),
                text,
            };
            match info.contains(&"ignore") {
                true => skipped(&block, "it is marked `ignore`"),
                false => blocks.push(block),
            }
        }
        Ok(Self { name, blocks })
    }
}
