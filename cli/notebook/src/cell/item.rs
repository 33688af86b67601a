//! What outlasts a cell as code: a function, type, `use` or the like.

use std::ops::Range;

use ra_ap_syntax::{AstNode, SyntaxKind, SyntaxNode, ast};
use serde::{Deserialize, Serialize};

use super::syntax::Syntax;
use super::words;

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub range: Range<usize>,
    pub definitions: Vec<Definition>,
    pub implements: Option<Impl>,
    /// Where each `static` in it starts.
    pub statics: Vec<usize>,
}

/// Something on which the layout of a value can depend.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    /// A later definition with the same key replaces it.
    pub key: String,
    /// The names whose meaning changes with it.
    pub names: Vec<String>,
    /// Its code, less comments and derives.
    pub shape: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Impl {
    /// The trait, if there is one, and the type.
    header: String,
    /// The name of the type.
    pub owner: Option<String>,
    /// It is `None` for the `impl` of a trait.
    members: Option<Vec<String>>,
}

impl Item {
    /// The item that a node is, if it is one. An attribute of the crate counts too.
    pub fn of(node: &SyntaxNode, syntax: &Syntax) -> Option<Self> {
        let kind = node.kind();
        if ast::Expr::can_cast(kind) || !(ast::Item::can_cast(kind) || ast::Attr::can_cast(kind)) {
            return None;
        }
        let statics = node.descendants().filter_map(ast::Static::cast);
        let defined = statics.filter(|it| it.body().is_some());
        let implements = ast::Impl::cast(node.clone()).map(|block| Impl::of(&block));
        Some(Self {
            range: syntax.range_of_item(node),
            definitions: definitions(node, implements.as_ref()),
            implements,
            statics: defined
                .map(|it| syntax.range(it.syntax().text_range()).start)
                .collect(),
        })
    }
}

impl Impl {
    fn of(block: &ast::Impl) -> Self {
        let types = [block.trait_(), block.self_ty()].into_iter().flatten();
        let names = members(block.syntax()).filter_map(|member| name_of(&member));
        Self {
            header: types.map(|it| shape(it.syntax())).collect(),
            owner: (block.self_ty()).and_then(|it| Some(words(&it.to_string()).next()?.to_owned())),
            members: block.trait_().is_none().then(|| names.collect()),
        }
    }

    /// Whether Rust would refuse to have both.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let both = self.members.as_ref().zip(other.members.as_ref());
        self.header == other.header && both.is_none_or(|(a, b)| a.iter().any(|it| b.contains(it)))
    }
}

fn definitions(node: &SyntaxNode, implements: Option<&Impl>) -> Vec<Definition> {
    let named = |name: String, shape| Definition {
        names: vec![name.clone()],
        key: name,
        shape,
    };
    if let Some(Impl { header, .. }) = implements {
        let decisive = members(node).filter(decides_layout);
        let each = decisive.map(|member| Definition {
            key: format!("{header}{}", name_of(&member).unwrap_or_default()),
            names: words(header).map(Into::into).collect(),
            shape: shape(&member),
        });
        return each.collect();
    } else if node.kind() == SyntaxKind::USE {
        let imports = node.descendants().filter_map(ast::UseTree::cast);
        let each = imports
            .filter(|it| it.use_tree_list().is_none())
            .filter_map(|import| {
                let trees = import.syntax().ancestors().filter_map(ast::UseTree::cast);
                let mut path =
                    Vec::from_iter(trees.filter_map(|tree| Some(tree.path()?.to_string())));
                path.reverse();
                let path = path.join("::");
                let alias = import.rename().and_then(|it| name_of(it.syntax()));
                Some(named(alias.or(words(&path).last().map(Into::into))?, path))
            });
        return each.collect();
    }
    let Some(name) = name_of(node).filter(|_| decides_layout(node)) else {
        return Vec::new();
    };
    let mut definition = named(name, shape(node));
    if node.kind() == SyntaxKind::MODULE {
        // An import with `*` brings these in under their own names.
        let inner = node.descendants().filter(decides_layout);
        definition.names.extend(inner.filter_map(|it| name_of(&it)));
    }
    vec![definition]
}

fn decides_layout(node: &SyntaxNode) -> bool {
    match ast::Item::cast(node.clone()) {
        Some(ast::Item::Fn(function)) => function.const_token().is_some(),
        Some(ast::Item::Static(_)) | None => false,
        Some(_) => true,
    }
}

fn members(block: &SyntaxNode) -> impl Iterator<Item = SyntaxNode> + use<> {
    let lists = block.children().filter_map(ast::AssocItemList::cast);
    lists.flat_map(|list| list.syntax().children())
}

fn name_of(node: &SyntaxNode) -> Option<String> {
    Some(node.children().find_map(ast::Name::cast)?.to_string())
}

fn shape(node: &SyntaxNode) -> String {
    let is_derive = |node: SyntaxNode| {
        ast::Attr::cast(node).is_some_and(|attribute| attribute.to_string().starts_with("#[derive"))
    };
    let tokens = node
        .descendants_with_tokens()
        .filter_map(|it| it.into_token());
    let code = tokens.filter(|it| !it.kind().is_trivia() && !it.parent_ancestors().any(is_derive));
    code.map(|token| format!("{token} ")).collect()
}
