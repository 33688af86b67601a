//! Reads a main file and every header of the user's that it may include.

mod computed;
pub(crate) mod includes;
pub(crate) mod known_headers;
mod limits;
mod source;

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use branchstat_base::Result;
use branchstat_base::error::AtPath;
use branchstat_base::files::folder_of;
use includes::{Include, inquiries, is_toolkit, search_path};
use indexmap::IndexMap;
pub use known_headers::is_known;
use source::SourceText;
pub use source::{Source, former_hashes, source_hash};

use crate::declarations::declarator::ItemKind;
use crate::declarations::macros::Macros;
use crate::device_code::conditions::tested_words;
use crate::device_code::selection::Selection;
use crate::syntax::tokens::{Directive, Tokens, extent};
use crate::unit::{SourceFile, unique_file_name};
use crate::{DeclarationIndex, TranslationUnit};

impl TranslationUnit {
    /// Reads the source's files, and adds the automatic probes that it asks for.
    pub fn read(source: &Source) -> Result<Self> {
        let mut unit = Self {
            defines: source.defines.clone(),
            may_fuse: source.may_fuse,
            limits: source.limits.checked()?,
            ..Self::default()
        };
        FileReader::read(source, &mut unit)?;
        let mut defines = source.defines.iter();
        let is_off = defines.any(|define| define.starts_with("BRANCHSTAT_OFF="));
        if let Some(choice) = source.auto.as_ref().filter(|_| !is_off) {
            choice.check_names(&unit)?;
            unit.add_automatic_probes(choice)?;
        }
        Ok(unit)
    }
}

struct FileReader<'a> {
    unit: &'a mut TranslationUnit,
    /// The main file's folder, which names are relative to.
    root: PathBuf,
    include_dirs: Vec<&'a Path>,
    search_path: Vec<PathBuf>,
    /// Each of the unit's files by its canonical path, with the number of includes that lead to it.
    depths: IndexMap<PathBuf, usize>,
}

impl<'a> FileReader<'a> {
    /// Fills in the files of a unit that has its `defines` already.
    fn read(source: &'a Source, unit: &'a mut TranslationUnit) -> Result<()> {
        let (text, folder) = (source.text()?, folder_of(&source.path));
        let folders = source.include_dirs.iter().map(PathBuf::as_path);
        let mut reader = Self {
            unit,
            root: folder.canonicalize().at("read", folder)?,
            include_dirs: folders.filter(|folder| !is_toolkit(folder)).collect(),
            search_path: search_path(),
            depths: IndexMap::new(),
        };
        let main = reader
            .root
            .join(source.path.file_name().unwrap_or_default());
        reader.add(main, source.path.clone(), text, 0, false)?;

        // The source's own folders come first, so that a file in them is named from there.
        reader.follow_includes(|_, _| false)?;
        // A further header may define macros that name yet another.
        loop {
            let known = reader.depths.len();
            reader.expand_names();
            let needed = reader.needed_from_search_path();
            reader.follow_includes(|file, include| {
                let is_surely_own = include.is_quoted || file.is_external;
                (is_surely_own && !is_known(&include.name)) || needed.contains(&include.name)
            })?;
            if reader.depths.len() == known {
                return Ok(());
            }
        }
    }

    fn add(
        &mut self,
        real: PathBuf,
        path: PathBuf,
        text: SourceText,
        depth: usize,
        is_external: bool,
    ) -> Result<()> {
        let files = &mut self.unit.files;
        let name = match is_external {
            true => unique_file_name(&path, |name| files.iter().any(|file| file.name == name)),
            false => relative_name(&real, &self.root),
        };
        let mut file = SourceFile {
            spellings: vec![name.clone()],
            name,
            path,
            text: text.clean,
            raw_hash: text.raw_hash,
            is_external,
            ..SourceFile::default()
        };
        let tokens = Tokens::of(&file.text);
        limits::check_brackets(&file, &tokens)?;
        for Directive {
            range, operands, ..
        } in tokens.directives_named("include")
        {
            let name = extent(operands);
            match Include::named(&file.text[name.clone()], range.clone(), name) {
                Some(include) => file.includes.push(include),
                None => file.computed.push(range.clone()),
            }
        }
        self.depths.insert(real, depth);
        files.push(file);
        Ok(())
    }

    /// Reads the headers that can be found. `may_search` allows one to come from the search path.
    fn follow_includes(
        &mut self,
        may_search: impl Fn(&SourceFile, &Include) -> bool,
    ) -> Result<()> {
        let mut number = 0;
        while number < self.depths.len() {
            for position in 0..self.unit.files[number].includes.len() {
                let file = &self.unit.files[number];
                let include = &file.includes[position];
                if include.file.is_some() || include.is_probe_header() {
                    continue;
                }
                let may_search = may_search(file, include);
                let Some((path, is_external)) = self.find(file, include, may_search) else {
                    continue;
                };
                let real = path.canonicalize().at("read", &path)?;
                if !self.depths.contains_key(&real) {
                    let depth = self.depths[number] + 1;
                    limits::check_include_depth(file, include, depth)?;
                    let text = SourceText::read(&path)?;
                    self.add(real.clone(), path, text, depth, is_external)?;
                }
                self.unit.files[number].includes[position].file = self.depths.get_index_of(&real);
            }
            number += 1;
        }
        Ok(())
    }

    /// The path of a header, and whether it is [external](SourceFile::is_external).
    fn find(
        &self,
        file: &SourceFile,
        include: &Include,
        may_search: bool,
    ) -> Option<(PathBuf, bool)> {
        let name = Path::new(&include.name);
        if name.is_absolute() {
            let is_external = include.condition.is_some() || file.is_external;
            return name.is_file().then(|| (name.to_owned(), is_external));
        }
        let beside = file.path.parent().filter(|_| include.is_quoted);
        let beside = beside.map(|folder| (folder.join(name), file.is_external));
        let given = self.include_dirs.iter().map(|it| (it.join(name), false));
        let searched = self.search_path.iter().filter(|_| may_search);
        let searched = searched.map(|folder| (folder.join(name), true));
        let mut paths = beside.into_iter().chain(given).chain(searched);
        paths.find(|(path, _)| path.is_file())
    }

    /// Works out what each `#include MACRO` may name, and answers each `__has_include`.
    fn expand_names(&mut self) {
        let has_work =
            |file: &SourceFile| !file.computed.is_empty() || file.text.contains("__has_include");
        if !self.unit.files.iter().any(has_work) {
            return;
        }
        let TranslationUnit { files, defines, .. } = self.unit.clone();
        let tokens = Vec::from_iter(files.iter().map(|file| Tokens::of(&file.text)));
        let macros = Macros::of(&defines, &tokens);
        for file in &mut self.unit.files {
            file.includes.retain(|include| include.condition.is_none());
            file.tags.clear();
        }
        for (number, (file, tokens)) in files.iter().zip(&tokens).enumerate() {
            let directives = tokens.directives.iter();
            for directive in directives.filter(|it| file.computed.contains(&it.range)) {
                for header in macros.header_names(&directive.operands) {
                    let (range, name) = (directive.range.clone(), extent(&directive.operands));
                    let include = Include::named(&header.text, range, name);
                    let condition = Some(header.condition);
                    let include = include.map(|it| Include { condition, ..it });
                    self.unit.files[number].includes.extend(include);
                    for (definer, range, setting) in header.tags {
                        self.unit.files[definer].tags.push((range, setting));
                    }
                }
            }
            let asked = tokens.directives.iter().flat_map(inquiries);
            let answered = asked.filter_map(|(range, operand)| {
                let name = extent(operand);
                let named = |text: &str| Include::named(text, range.clone(), name.clone());
                let include = named(&file.text[name.clone()]).or_else(|| {
                    let [only] = &macros.header_names(operand)[..] else {
                        return None;
                    };
                    named(&only.text)
                })?;
                let is_found = self.find(file, &include, true).is_some();
                Some((include, is_found))
            });
            self.unit.files[number].inquiries = answered.collect();
        }
    }

    /// The unread headers on the search path that pack structs, or that define a name which device
    /// code or a condition uses. The others are left unread, since most are large host libraries.
    fn needed_from_search_path(&self) -> HashSet<String> {
        if self.search_path.is_empty() {
            return HashSet::new();
        }
        let is_unread = |it: &&Include| it.file.is_none() && (it.is_quoted || !is_known(&it.name));
        let mut found = Vec::new();
        for file in &self.unit.files {
            for include in file.includes.iter().filter(is_unread) {
                let header = self.find(file, include, true);
                let text = header.and_then(|(path, _)| SourceText::read(&path).ok());
                found.extend(text.map(|text| (include.name.clone(), text.clean)));
            }
        }
        if found.is_empty() {
            return HashSet::new();
        }
        // Files are still being added, so this index must not become the unit's own.
        let declarations = DeclarationIndex::of(&self.unit.files, &self.unit.defines);
        let mut used = Selection::of(self.unit, &declarations, &[]).mentions;
        for file in &self.unit.files {
            let directives = Tokens::of(&file.text).directives;
            let tested = directives.iter().flat_map(tested_words);
            used.extend(declarations.macros.expand(tested));
        }
        found.retain(|(_, text)| matters_to(text, &used));
        found.into_iter().map(|(name, _)| name).collect()
    }
}

/// Whether a header packs structs, or declares or defines one of these names.
fn matters_to(header: &str, names: &HashSet<&str>) -> bool {
    let file = SourceFile {
        text: header.to_owned(),
        ..SourceFile::default()
    };
    let declarations = DeclarationIndex::of(&[file], &[]);
    let items = declarations.items.iter();
    let items = items.filter(|item| item.parent.is_none() && item.kind() != ItemKind::Expansion);
    let mut declared = items.flat_map(|item| &item.declarator.names);
    let packs = |pragma: &Directive| pragma.operands.first().is_some_and(|it| it.text == "pack");
    declared.any(|name| names.contains(name.as_str()))
        || names.iter().any(|it| declarations.macros.has(it))
        || Tokens::of(header).directives_named("pragma").any(packs)
}

/// The path from the folder `root` to `path`, where both are absolute.
pub fn relative_name(path: &Path, root: &Path) -> String {
    let pairs = path.components().zip(root.components());
    let shared = pairs.take_while(|(ours, roots)| ours == roots).count();
    let up = root.components().skip(shared).map(|_| Component::ParentDir);
    let parts = up.chain(path.components().skip(shared));
    let parts: Vec<_> = parts
        .map(|part| part.as_os_str().to_string_lossy())
        .collect();
    parts.join("/")
}
