//! A kernel's name as its source has it.

use cpp_demangle::{DemangleOptions, Symbol};

/// The name with its namespaces and template arguments, such as `flux<float, 4>`.
pub(super) fn of_symbol(symbol: &str) -> String {
    let symbol = without_file(symbol).unwrap_or(symbol);
    let options = DemangleOptions::new()
        .no_params()
        .no_return_type()
        .hide_expression_literal_types();
    let parsed = symbol
        .starts_with("_Z")
        .then(|| Symbol::new(symbol).ok())
        .flatten();
    match parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()) {
        Some(name) => name.replace("(anonymous namespace)::", ""),
        None => symbol.to_owned(),
    }
}

/// Under `-rdc`, the symbol of a static kernel begins with the length of its file's id, and that id.
fn without_file(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse::<usize>().ok()? + 1..)
}

/// Whether a user means this kernel, who may leave out its namespaces and its template arguments.
pub(super) fn is_meant(name: &str, given: &str) -> bool {
    let [name, given] = [name, given].map(|text| text.replace(' ', ""));
    let template = name.split('<').next().unwrap_or_default();
    let mut starts = template
        .match_indices("::")
        .map(|(at, _)| at + 2)
        .chain([0]);
    starts.any(|start| name[start..] == given || template[start..] == given)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_gives_the_name_in_the_source() {
        for (symbol, name) in [
            ("i", "i"),
            ("_Z5solvePfi", "solve"),
            ("_ZN5euler4fluxIfLi4EEEvPT_", "euler::flux<float, 4>"),
            (
                "__nv_static_22__d06b8fc5_4_b_cu__Z1gf__ZN33_GLOBAL__N__d06b8fc5_4_b_cu__Z1gf1kIfEEvPT_",
                "k<float>",
            ),
        ] {
            assert_eq!(of_symbol(symbol), name);
        }
    }

    #[test]
    fn namespaces_and_template_arguments_may_be_left_out() {
        let is_it = |given| is_meant("euler::flux<a::b, 4>", given);
        assert!(
            ["flux", "euler::flux", "flux<a::b,4>"]
                .into_iter()
                .all(is_it)
        );
        assert!(
            !["lux", "euler", "b", "flux<a::b, 2>"]
                .into_iter()
                .any(is_it)
        );
    }
}
