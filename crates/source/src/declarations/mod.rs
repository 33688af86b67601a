//! What can be read off a unit's text: its declarations, what they mention, and its named probes.
//!
//! The preprocessor has not run, so the index only guides a compile and words its messages. The
//! compiler has the last word on which kernels and sites exist.

pub(crate) mod declarator;
mod effects;
pub(crate) mod items;
pub(crate) mod macros;

use std::collections::{HashMap, HashSet};

use declarator::ItemKind;
pub use effects::Effects;
use indexmap::IndexSet;
use items::{Item, Splitter};
use macros::Macros;

use crate::site::named::NamedProbe;
use crate::syntax::tokens::{Token, Tokens, spelled, within};
use crate::syntax::{EXTERN_SHARED, base_name};
use crate::unit::SourceFile;

/// What [`TranslationUnit::declarations`](crate::TranslationUnit::declarations) gives.
#[derive(Debug, Default)]
pub struct DeclarationIndex {
    pub(crate) items: Vec<Item>,
    pub macros: Macros,
    function_names: HashSet<String>,
    /// The parameter list of each kernel, as written.
    parameters: HashMap<String, String>,
    /// Functions, types, macros and arrays that are, or lead to, `extern __shared__` memory.
    dynamic_shared: HashSet<String>,
    /// Device functions that may change something other than their own variables.
    with_effects: HashSet<String>,
    /// The named probes of each file.
    probes: Vec<Vec<NamedProbe>>,
}

impl DeclarationIndex {
    pub(crate) fn of(files: &[SourceFile], defines: &[String]) -> Self {
        let tokens = Vec::from_iter(files.iter().map(|file| Tokens::of(&file.text)));
        let mut index = Self {
            macros: Macros::of(defines, &tokens),
            ..Self::default()
        };
        for (number, tokens) in tokens.iter().enumerate() {
            index.add(files, number, tokens);
        }
        index.function_names = index.functions().map(|f| f.name().to_owned()).collect();
        let is_mutable = |item: &&Item| !item.is("const") && !item.is("__constant__");
        let variables = index.device_variables().filter(is_mutable);
        let variables = Vec::from_iter(variables.flat_map(|item| item.declarator.names.clone()));
        index.with_effects.extend(variables);
        index.with_effects = index.with_users(&index.with_effects);
        index.dynamic_shared = index.with_users(&index.dynamic_shared);
        index
    }

    fn add(&mut self, files: &[SourceFile], number: usize, tokens: &Tokens) {
        let (file, first) = (&files[number], self.items.len());
        let encloses = |item: &Item| {
            let mut includes = files[item.file].includes.iter();
            includes.any(|i| i.file == Some(number) && item.range.contains(&i.name_range.start))
        };
        let whole = self.items.iter().rposition(encloses);
        let mut splitter = Splitter {
            file: number,
            tokens,
            macros: &self.macros,
            items: &mut self.items,
        };
        match whole {
            Some(whole) => splitter.take_as_fragment(whole),
            None => splitter.split_file(file.text.len()),
        }
        self.probes.push(NamedProbe::all(&tokens.code, &file.text));

        for item in self.items[first..].iter().filter(|item| item.is_device()) {
            let parameters = within(&tokens.code, &item.declarator.parameters);
            if item.is_kernel() {
                self.parameters
                    .entry(item.full_name())
                    .or_insert(spelled(parameters));
            }
            let own = within(&tokens.code, &item.range);
            if item.mentions.contains("__shared__") && EXTERN_SHARED.is_match(&spelled(own)) {
                self.dynamic_shared
                    .extend(item.declarator.names.iter().cloned());
            }
            if item.kind() == ItemKind::Function && has_own_effects(item, parameters, own) {
                self.with_effects.insert(item.name().to_owned());
            }
        }
        for definition in tokens.directives_named("define") {
            if EXTERN_SHARED.is_match(&spelled(&definition.operands)) {
                self.dynamic_shared
                    .insert(definition.operands[0].text.to_owned());
            }
        }
    }

    /// These names, and those of the device functions and types that lead to any of them.
    fn with_users(&self, names: &HashSet<String>) -> HashSet<String> {
        let mut found = names.clone();
        let mut unvisited = Vec::from_iter(names.iter().map(String::as_str));
        let users: Vec<_> = self.items.iter().filter(|item| item.is_device()).collect();
        while let Some(name) = unvisited.pop() {
            for user in users.iter().filter(|user| user.mentions.contains(name)) {
                // An operator has no name to be called by, so its struct stands for it.
                let owner = user.parent.filter(|_| user.name() == "operator");
                let owner = owner.map_or(*user, |owner| &self.items[owner]);
                let names = self.known_as(owner).into_iter();
                unvisited.extend(names.filter(|&name| found.insert(name.to_owned())));
            }
        }
        found
    }

    /// The names by which other code uses an item. A macro's expansion counts all its words as
    /// names, even `int`, so only the structs that it declares are taken.
    fn known_as<'a>(&'a self, item: &'a Item) -> Vec<&'a str> {
        if item.kind() != ItemKind::Expansion {
            return vec![item.name()];
        }
        let bodies = item
            .mentions
            .iter()
            .flat_map(|word| self.macros.named(word));
        let pairs = bodies.flat_map(|definition| definition.body.windows(2));
        let records = pairs.filter(|pair| matches!(pair[0].as_str(), "struct" | "class"));
        records.map(|pair| pair[1].as_str()).collect()
    }

    fn functions(&self) -> impl Iterator<Item = &Item> {
        self.items
            .iter()
            .filter(|item| item.kind() == ItemKind::Function)
    }

    fn kernels(&self) -> impl Iterator<Item = &Item> {
        self.functions().filter(|function| function.is_kernel())
    }

    /// Kernels that can probably be named as they stand: no templates and no overloads.
    pub fn plain_kernels(&self) -> Vec<String> {
        let definitions = |name: &str| self.kernels().filter(|k| k.full_name() == name).count();
        let plain = self.kernels().filter(|kernel| {
            kernel.declarator.template_parameters.is_none() && !self.macros.has(kernel.name())
        });
        plain
            .map(Item::full_name)
            .filter(|name| definitions(name) == 1)
            .collect()
    }

    /// Every kernel, as a message should list it.
    pub fn kernel_names(&self) -> impl Iterator<Item = String> {
        self.kernels()
            .map(|kernel| match kernel.declarator.template_parameters {
                Some(_) => format!("{}<...>", kernel.full_name()),
                None => kernel.full_name(),
            })
    }

    /// The parameter list of a kernel, as written.
    pub fn parameters(&self, kernel: &str) -> Option<&str> {
        self.parameters
            .get(kernel.split('<').next()?.trim())
            .map(String::as_str)
    }

    pub fn is_device_function(&self, name: &str) -> bool {
        let wanted = name.split('<').next().unwrap_or(name).trim();
        let mut named = self.functions().filter(|known| known.full_name() == wanted);
        self.parameters(name).is_none() && named.any(Item::is_device)
    }

    /// Whether a function of this name may take an argument by reference.
    pub fn may_take_references(&self, name: &str) -> bool {
        self.functions()
            .any(|f| f.name() == name && f.mentions.contains("&"))
    }

    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.function_names.contains(name)
    }

    pub fn has_operators(&self) -> bool {
        self.functions()
            .any(|f| f.name() == "operator" && f.is_device())
    }

    pub fn uses_dynamic_shared(&self, kernel: &str) -> bool {
        self.dynamic_shared.contains(base_name(kernel))
    }

    /// Whether calling this function, or using this macro, may change something.
    pub fn has_effects(&self, name: &str) -> bool {
        let mut words = self.macros.expand([name]).into_iter();
        words.any(|word| {
            self.with_effects.contains(word) || is_effect(word) || matches!(word, "++" | "--")
        })
    }

    fn device_variables(&self) -> impl Iterator<Item = &Item> {
        let variables = self.items.iter().filter(|item| item.is_variable());
        variables.filter(|item| item.is_device() && item.parent.is_none())
    }

    /// The `__constant__` and `__device__` variables that can probably be named as they stand.
    pub fn variables(&self) -> Vec<String> {
        let plain = self.device_variables().filter(|item| {
            let unnamable = ["extern", "__shared__", "template", "constexpr"];
            !item.is_any(&unnamable)
        });
        let names: IndexSet<_> = plain.flat_map(full_names).collect();
        names.into_iter().collect()
    }

    /// Whether there may be a device variable of this name, perhaps one that a macro declares.
    pub fn may_be_variable(&self, name: &str) -> bool {
        let is_marked = |item: &&Item| item.is_device() && !item.is_function();
        let mut marked = self.items.iter().filter(is_marked);
        marked.any(|item| item.declares(base_name(name)))
    }

    pub fn is_constant_memory(&self, variable: &str) -> bool {
        let named = || {
            self.device_variables()
                .filter(|item| full_names(item).any(|name| name == variable))
        };
        named().next().is_some()
            && named().all(|item| item.is("__constant__") && !item.is("__managed__"))
    }

    pub fn is_macro(&self, name: &str) -> bool {
        self.macros.has(name)
            || name.starts_with("BRANCHSTAT_")
            || NamedProbe::MACROS.contains(&name)
    }

    /// The probe called `name` that spans `line`. Compilers differ on which line they report.
    pub(crate) fn probe(&self, file: usize, line: u32, name: &str) -> Option<&NamedProbe> {
        let literal = format!("{name:?}");
        let mut probes = self.probes.get(file)?.iter();
        probes.find(|probe| probe.lines.contains(&line) && probe.literal == literal)
    }
}

fn full_names(item: &Item) -> impl Iterator<Item = String> {
    let names = item.declarator.names.iter();
    names.map(|name| format!("{}{name}", item.scope))
}

fn is_effect(word: &str) -> bool {
    word.starts_with("curand") || word.starts_with("atomic") || matches!(word, "printf" | "asm")
}

/// Whether a function can reach anything to change: through a parameter, `this` or a static.
fn has_own_effects(function: &Item, parameters: &[Token], own: &[Token]) -> bool {
    let lends = parameters
        .split(|token| token.text == ",")
        .any(|parameter| {
            let has = |text| parameter.iter().any(|token| token.text == text);
            (has("*") || has("&")) && !has("const")
        });
    let after_parameters = own
        .iter()
        .find(|t| t.start >= function.declarator.parameters.end);
    let is_member = function.parent.is_some() || !function.declarator.qualifier.is_empty();
    let has_this =
        is_member && !function.is("static") && after_parameters.is_some_and(|t| t.text != "const");
    let has_static = function.mentions.contains("__shared__")
        || (function.mentions.contains("static") && !function.is("static"));
    lends || has_this || has_static || function.mentions.iter().any(|word| is_effect(word))
}
