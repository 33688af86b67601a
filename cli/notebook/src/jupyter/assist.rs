//! Tab and Shift+Tab.

use std::ops::Range;

use ra_ap_syntax::{AstNode, SyntaxKind, T, ast};
use serde_json::{Value, json};

use crate::cell::function::in_file;
use crate::cell::syntax::Syntax;
use crate::cell::words;
use crate::session::{IMPL_KEY, Session};

/// A name that could stand at the cursor.
struct Candidate {
    name: String,
    /// What is inserted. It has no placeholders, which Jupyter would leave in the code.
    text: String,
    /// In Jupyter's words: `function`, `class`, `module`, `instance` and so on.
    kind: &'static str,
}

pub fn no_completions(cursor: usize) -> Value {
    json!({"status": "ok", "matches": [], "cursor_start": cursor, "cursor_end": cursor, "metadata": {}})
}

pub fn complete(session: &mut Session, code: &str, cursor: usize) -> Option<Value> {
    let offset = byte_offset(code, cursor);
    let before = &code[..offset];
    let syntax = Syntax::parse(before);
    let is_in_command = syntax
        .commands
        .last()
        .is_some_and(|line| line.end == offset);
    // evcxr would carry out the commands, such as `:restart`.
    let harmless = match is_in_command {
        true => before.to_owned(),
        false => format!("{}{};", syntax.code(), closers(&syntax)),
    };
    let found = session.context.completions(&harmless, offset).ok()?;
    let (start, rest) = (found.start_offset, &code[offset..]);
    let is_called = rest.trim_start().starts_with(['(', '!']);
    let stale = Vec::from_iter(session.context.variables_and_types().map(|(name, _)| name));
    let is_member = before[..start].trim_end().ends_with(['.', ':']);

    let mut candidates: Vec<Candidate> = Vec::new();
    for completion in found.completions {
        let (code, kind) = (completion.code, completion.kind);
        let name = code
            .split(['(', '!', '<', ' ', '[', '{', ';'])
            .next()?
            .trim_end_matches(':');
        // The others are whole phrases, such as `iter().map` or `if x {}`.
        let is_name =
            words(name).eq([name.trim_start_matches(':')]) && completion.label.starts_with(name);
        let is_phrase = completion.label.contains('.') || kind == "snippet";
        let is_ours = name.starts_with(IMPL_KEY) || name.to_lowercase().starts_with("evcxr");
        let is_gone = !is_member
            && stale.contains(&name)
            && !session
                .variables
                .names()
                .chain(words(&before[..start]))
                .any(|it| it == name);
        let ending = ["()", "!"]
            .into_iter()
            .find(|it| code[name.len()..].starts_with(it));
        let text = format!(
            "{name}{}",
            ending.filter(|_| !is_called).unwrap_or_default()
        );
        let is_repeat = candidates
            .iter()
            .any(|it| it.text == text && it.kind == kind);
        if is_name && !(is_phrase || is_ours || is_gone || is_repeat) {
            let name = name.to_owned();
            candidates.push(Candidate { name, text, kind });
        }
    }
    let is_import = syntax.top_level().last().and_then(ast::Use::cast).is_some();
    if (is_member || is_import) && !is_in_command && !candidates.is_empty() {
        remove_private(session, &before[..start], &mut candidates);
    }

    let start = before[..start].chars().count();
    let described = candidates
        .iter()
        .map(|it| json!({"text": it.text, "type": it.kind, "start": start, "end": cursor}));
    Some(json!({
        "status": "ok",
        "matches": Vec::from_iter(candidates.iter().map(|it| &it.text)),
        "cursor_start": start,
        "cursor_end": cursor,
        "metadata": {"_jupyter_types_experimental": Vec::from_iter(described)},
    }))
}

/// evcxr has rust-analyzer offer private members too, and does not say which they are. So rustc is
/// given a use of each, in place of the expression that `before` ends in.
fn remove_private(
    session: &mut Session,
    before: &str,
    candidates: &mut Vec<Candidate>,
) -> Option<()> {
    const PRIVATE: [&str; 3] = ["E0603", "E0616", "E0624"];
    let finished = format!("{before}x");
    let syntax = Syntax::parse(&finished);
    let (last, _) = syntax.tokens().last()?;
    let mut code = syntax.code();
    let field = last
        .parent_ancestors()
        .nth(1)
        .and_then(ast::FieldExpr::cast);
    let owner = match &field {
        Some(field) => {
            let receiver = field.expr()?;
            code.truncate(syntax.range(receiver.syntax().text_range()).start);
            code += &format!("{{ let owner = &({receiver});");
            String::new()
        }
        None => {
            let path = last.parent_ancestors().find_map(ast::Path::cast)?;
            let outer = path
                .syntax()
                .ancestors()
                .skip(1)
                .filter_map(ast::UseTree::cast)
                .skip(1);
            let mut owners =
                Vec::from_iter(outer.filter_map(|tree| Some(tree.path()?.to_string())));
            owners.reverse();
            owners.extend(path.qualifier().map(|it| it.to_string()));
            // A path does not depend on the statement that it is in.
            code.truncate(syntax.range(syntax.top_level().last()?.text_range()).start);
            code += "{";
            Some(owners.join("::")).filter(|owner| !owner.is_empty())?
        }
    };
    let uses = Vec::from_iter(candidates.iter().map(|Candidate { name, kind, .. }| {
        let start = code.len();
        code += &match (field.is_some(), *kind) {
            (true, "function") => format!("owner.{name}();\n"),
            (true, _) => format!("owner.{name};\n"),
            (false, "class" | "module") => format!("use {owner}::{name} as _;\n"),
            (false, _) => format!("{owner}::{name};\n"),
        };
        start..code.len()
    }));
    code += "loop {}";
    let code = format!("{code}{};", closers(&Syntax::parse(&code)));

    let build = session.try_compiling(&code);
    let errors = build.draft.errors.iter();
    let refusals = errors.filter(|it| {
        it.code
            .as_ref()
            .is_some_and(|it| PRIVATE.contains(&&*it.code))
    });
    let spans = refusals
        .flat_map(|it| &it.spans)
        .filter(|span| span.is_primary);
    let offsets = spans.filter_map(|span| {
        build
            .draft
            .origin(in_file(span, &build.file)?.byte_start as usize)
    });
    let refused = Vec::from_iter(offsets);
    let mut uses = uses.iter();
    candidates.retain(|_| {
        uses.next()
            .is_some_and(|own| !refused.iter().any(|at| own.contains(at)))
    });
    Some(())
}

/// The brackets that close those which are open at the end of the code.
fn closers(syntax: &Syntax) -> String {
    let open = syntax
        .open_brackets(syntax.source.len())
        .unwrap_or_default();
    open.iter().rev().map(|&at| syntax.closer(at)).collect()
}

pub fn no_documentation() -> Value {
    json!({"status": "ok", "found": false, "data": {}, "metadata": {}})
}

pub fn inspect(session: &mut Session, code: &str, cursor: usize) -> Option<Value> {
    const NOTHING: &str = "No documentation found";
    let syntax = Syntax::parse(code);
    let (text, html) = subjects(&syntax, byte_offset(code, cursor))
        .into_iter()
        .find_map(|(end, is_called)| {
            // evcxr looks at the end of the code, and knows a method only by its bracket.
            let code = format!(
                "{}{}",
                &syntax.code()[..end],
                if is_called { "(" } else { "" }
            );
            let found = session.context.hover_at(&code, code.len()).ok();
            found.filter(|(text, _)| text != NOTHING)
        })?;
    let data = json!({"text/plain": text, "text/html": html});
    Some(json!({"status": "ok", "found": true, "data": data, "metadata": {}}))
}

/// Where the names end that the user may be asking about, the likeliest first, and whether each is
/// called. As in Python, the call around the cursor comes before an argument under it.
fn subjects(syntax: &Syntax, offset: usize) -> Vec<(usize, bool)> {
    let tokens = Vec::from_iter(syntax.tokens().map(|(token, range)| (token.kind(), range)));
    let kind = |index: usize| tokens.get(index).map(|(kind, _)| *kind);
    let callee_of = |bracket: usize| -> Option<usize> {
        let (mut index, mut depth) = (bracket.checked_sub(1)?, 0);
        // A turbofish or a `!` may stand between the name and its bracket.
        while depth > 0 || matches!(kind(index)?, T![>] | T![::] | T![!]) {
            depth += i32::from(kind(index)? == T![>]) - i32::from(kind(index)? == T![<]);
            index = index.checked_sub(1)?;
        }
        (kind(index)? == SyntaxKind::IDENT).then_some(index)
    };
    let subject = |name: usize| {
        let is_macro = kind(name + 1) == Some(T![!]);
        let mut brackets = (name..tokens.len()).filter(|&it| kind(it) == Some(T!['(']));
        let is_called = is_macro || brackets.any(|bracket| callee_of(bracket) == Some(name));
        (tokens[name + usize::from(is_macro)].1.end, is_called)
    };
    let touches = |range: &Range<usize>| (range.start..=range.end).contains(&offset);
    let own = tokens
        .iter()
        .position(|(kind, range)| *kind == SyntaxKind::IDENT && touches(range));
    let own = own.map(subject);

    let open = syntax.open_brackets(offset).unwrap_or_default();
    let open = open
        .iter()
        .rev()
        .filter_map(|&at| tokens.iter().position(|(_, it)| it.start == at));
    let just_closed = tokens
        .iter()
        .rposition(|(_, it)| it.end <= offset)
        .filter(|&it| kind(it) == Some(T![')']));
    let just_closed = just_closed.and_then(|last| {
        let start = syntax.open_brackets(tokens[last].1.start).ok()?.pop()?;
        tokens.iter().position(|(_, it)| it.start == start)
    });
    let is_in_block = open.clone().next().and_then(kind) == Some(T!['{']);
    let calls = open
        .filter(|&it| kind(it) == Some(T!['(']))
        .chain(just_closed);
    let mut all = Vec::from_iter(calls.filter_map(callee_of).map(subject));
    match own {
        Some(own @ (_, is_called)) if is_called || is_in_block => all.insert(0, own),
        other => all.extend(other),
    }
    all
}

fn byte_offset(code: &str, cursor: usize) -> usize {
    code.char_indices()
        .nth(cursor)
        .map_or(code.len(), |(offset, _)| offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_is_the_name_that_is_called_or_the_call_around_the_cursor() {
        for (marked, expected) in [
            ("device.lo^ad(\"é\")", "device.load"),
            ("e.sweep(\"x\", ^", "e.sweep"),
            ("e.sweep(\"x\", [1, le^vels[0]])", "e.sweep"),
            ("f(sim.zeros::<Vec<f32>>(^n))", "f(sim.zeros"),
            ("e.run(&d, |sim| { si^m })", "e.run(&d, |sim| { sim"),
            ("results.summary()^", "results.summary"),
            ("res^ults", "results"),
        ] {
            let code = marked.replace('^', "");
            let all = subjects(&Syntax::parse(&code), marked.find('^').unwrap());
            assert_eq!(&code[..all[0].0], expected, "{marked}");
        }
    }
}
