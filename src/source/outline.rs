//! What can be read off a program's text: its functions, what they mention, and its probes.
//!
//! The preprocessor has not run, so this guides and words things. The compiler has the last word on
//! which kernels and sites exist.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use indexmap::{IndexMap, IndexSet};
use tree_sitter::Node;

use super::syntax::{self, Call, EXTERN_SHARED, base_name, descendants, on_one_line, words};
use super::{Program, SourceFile};

#[derive(Debug, Default)]
pub(crate) struct Outline {
    functions: Vec<Function>,
    macros: HashSet<String>,
    /// Each device variable, and whether it is `__constant__`.
    variables: IndexMap<String, bool>,
    fields: IndexSet<String>,
    /// Functions, types, macros and arrays that are, or lead to, `extern __shared__` memory.
    dynamic_shared: HashSet<String>,
    probes: HashMap<String, Vec<Probe>>,
}

#[derive(Debug)]
struct Function {
    /// With its namespaces.
    name: String,
    /// The parameter list, as written.
    parameters: String,
    is_kernel: bool,
    is_device: bool,
    is_template: bool,
}

#[derive(Debug)]
pub(crate) struct Probe {
    pub lines: RangeInclusive<u32>,
    /// Its name, in quotes.
    literal: String,
    /// The condition, or all of an event.
    pub text: String,
}

impl Outline {
    pub fn of(program: &Program) -> Self {
        let mut outline = Self::default();
        let mut mentioned_by = HashMap::new();
        for file in &program.files {
            outline.add(file, &mut mentioned_by);
        }
        let mut unvisited: Vec<_> = outline.dynamic_shared.iter().cloned().collect();
        while let Some(name) = unvisited.pop() {
            for user in mentioned_by.remove(&name).unwrap_or_default() {
                outline.dynamic_shared.insert(user.clone());
                unvisited.push(user);
            }
        }
        outline
    }

    fn add(&mut self, file: &SourceFile, mentioned_by: &mut HashMap<String, HashSet<String>>) {
        let tree = syntax::parse(&file.text);
        let mut code = file.text.clone();
        for comment in descendants(tree.root_node()).filter(|node| node.kind() == "comment") {
            let range = comment.byte_range();
            code.replace_range(range.clone(), &" ".repeat(range.len()));
        }
        let mut shared: Vec<_> = EXTERN_SHARED.captures_iter(&code).collect();

        for node in descendants(tree.root_node()) {
            if let Some(probe) = Call::at(node).and_then(|call| Probe::at(&call, &code)) {
                self.probes
                    .entry(file.name.clone())
                    .or_default()
                    .push(probe);
            }
            let Some(name) = self.define(node, &code) else {
                continue;
            };
            for word in words(&code[node.byte_range()]) {
                let users = mentioned_by.entry(word.to_owned()).or_default();
                users.insert(name.to_owned());
            }
            shared.retain(|array| {
                let inside = node.byte_range().contains(&array.get_match().start());
                if inside {
                    self.dynamic_shared.insert(name.to_owned());
                }
                !inside
            });
        }
        let at_file_scope = shared.iter().map(|array| array[3].to_owned());
        self.dynamic_shared.extend(at_file_scope);
    }

    /// Notes a definition of a function, type or macro, and gives its name.
    fn define<'code>(&mut self, node: Node, code: &'code str) -> Option<&'code str> {
        let field = |node: Node, name| Some(&code[node.child_by_field_name(name)?.byte_range()]);
        match node.kind() {
            "struct_specifier" | "class_specifier" => {
                field(node, "body").and(field(node, "name").map(base_name))
            }
            "field_identifier" => {
                self.fields.insert(code[node.byte_range()].to_owned());
                None
            }
            "declaration" => {
                self.declare(node, code);
                None
            }
            "preproc_def" | "preproc_function_def" => {
                field(node, "name").inspect(|&name| _ = self.macros.insert(name.to_owned()))
            }
            "function_definition" => {
                let declarator = descendants(node.child_by_field_name("declarator")?)
                    .find(|part| part.kind() == "function_declarator")?;
                let name = field(declarator, "declarator")?;
                let specifiers = &code[node.start_byte()..declarator.start_byte()];
                let outer: Vec<_> = std::iter::successors(node.parent(), Node::parent).collect();
                let namespaces = outer.iter().rev();
                let namespaces = namespaces.filter(|node| node.kind() == "namespace_definition");
                let path = namespaces
                    .filter_map(|&node| field(node, "name"))
                    .chain([name]);
                self.functions.push(Function {
                    name: path.collect::<Vec<_>>().join("::"),
                    parameters: on_one_line(field(declarator, "parameters")?),
                    is_kernel: words(specifiers).any(|word| word == "__global__"),
                    is_device: words(specifiers).any(|word| word == "__device__"),
                    is_template: outer
                        .iter()
                        .any(|node| node.kind() == "template_declaration"),
                });
                Some(base_name(name))
            }
            _ => None,
        }
    }

    fn declare(&mut self, node: Node, code: &str) {
        let has = |wanted| words(&code[node.byte_range()]).any(|word| word == wanted);
        let outer: Vec<_> = std::iter::successors(node.parent(), Node::parent).collect();
        let is_within = |kind| outer.iter().any(|node| node.kind() == kind);
        if !["__constant__", "__device__", "__managed__"]
            .into_iter()
            .any(has)
            || ["extern", "__shared__"].into_iter().any(has)
            || ["compound_statement", "template_declaration"]
                .into_iter()
                .any(is_within)
        {
            return;
        }
        let namespaces = outer.iter().rev();
        let namespaces = namespaces.filter(|node| node.kind() == "namespace_definition");
        let names = namespaces.filter_map(|node| node.child_by_field_name("name"));
        let scope: String = names
            .map(|name| code[name.byte_range()].to_owned() + "::")
            .collect();
        for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
            let is_telling =
                |part: &Node| ["identifier", "function_declarator"].contains(&part.kind());
            if let Some(name) = descendants(declarator)
                .find(is_telling)
                .filter(|n| n.kind() == "identifier")
            {
                let name = format!("{scope}{}", &code[name.byte_range()]);
                *self.variables.entry(name).or_insert(true) &= has("__constant__");
            }
        }
    }

    /// The `__constant__` and `__device__` variables that can probably be named as they stand.
    pub fn variables(&self) -> Vec<String> {
        self.variables.keys().cloned().collect()
    }

    pub fn may_be_variable(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    pub fn is_constant_memory(&self, variable: &str) -> bool {
        self.variables.get(variable) == Some(&true)
    }

    /// Every name that a field of a struct may have.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(String::as_str)
    }

    fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_kernel)
    }

    /// Kernels that can probably be named as they stand: no templates and no overloads.
    pub fn plain_kernels(&self) -> Vec<String> {
        let definitions = |name| self.kernels().filter(|other| &other.name == name).count();
        self.kernels()
            .filter(|kernel| !kernel.is_template && definitions(&kernel.name) == 1)
            .map(|kernel| kernel.name.clone())
            .collect()
    }

    /// Every kernel, as a message should list it.
    pub fn kernel_names(&self) -> impl Iterator<Item = String> {
        self.kernels().map(|kernel| match kernel.is_template {
            true => format!("{}<...>", kernel.name),
            false => kernel.name.clone(),
        })
    }

    /// The parameter list of a kernel, as written.
    pub fn parameters(&self, kernel: &str) -> Option<&str> {
        let wanted = kernel.split('<').next()?.trim();
        let found = self.kernels().find(|known| known.name == wanted);
        found.map(|kernel| kernel.parameters.as_str())
    }

    pub fn is_device_function(&self, name: &str) -> bool {
        let wanted = name.split('<').next().unwrap_or(name).trim();
        let mut named = self.functions.iter().filter(|known| known.name == wanted);
        self.parameters(name).is_none() && named.any(|function| function.is_device)
    }

    pub fn uses_dynamic_shared(&self, kernel: &str) -> bool {
        self.dynamic_shared.contains(base_name(kernel))
    }

    pub fn function_names(&self) -> HashSet<&str> {
        self.functions.iter().map(|f| base_name(&f.name)).collect()
    }

    pub fn is_macro(&self, name: &str) -> bool {
        self.macros.contains(name) || Probe::MACROS.contains(&name)
    }

    /// The probe called `name` that spans `line`. Compilers differ on which line they report.
    pub fn probe(&self, file: &str, line: u32, name: &str) -> Option<&Probe> {
        let literal = format!("{name:?}");
        let mut probes = self.probes.get(file)?.iter();
        probes.find(|probe| probe.lines.contains(&line) && probe.literal == literal)
    }
}

impl Probe {
    const MACROS: [&str; 2] = ["COUNT_IF", "COUNT_EVENT"];

    fn at(call: &Call, code: &str) -> Option<Self> {
        let text = |node: &Node| &code[node.byte_range()];
        let shown = match text(&call.callee) {
            "COUNT_IF" => call.arguments.get(1)?,
            "COUNT_EVENT" => &call.node,
            _ => return None,
        };
        let (start, end) = (call.node.start_position(), call.node.end_position());
        Some(Self {
            lines: start.row as u32 + 1..=end.row as u32 + 1,
            literal: text(call.arguments.first()?).to_owned(),
            text: on_one_line(text(shown)),
        })
    }
}
