//! The first page of help, which groups the verbs by task.

use std::fmt::Write;

/// Each heading, after the first verb that it covers. The verbs keep their order in `Command`.
const GROUPS: [(&str, &str); 5] = [
    ("new", "Start"),
    ("run", "Run experiments"),
    ("summary", "Read results"),
    ("plot", "Draw and export results"),
    ("check", "Judge and combine results"),
];

/// Replaces clap's list of verbs, which can have only one heading.
pub fn grouped_by_task(command: clap::Command) -> clap::Command {
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut page = String::from("{about}\n\n{usage-heading} {usage}\n");
    for verb in command.get_subcommands() {
        let (name, about) = (verb.get_name(), verb.get_about().unwrap_or_default());
        if let Some((_, heading)) = GROUPS.iter().find(|(first, _)| *first == name) {
            _ = writeln!(page, "\n{header}{heading}:{header:#}");
        }
        _ = writeln!(page, "  {literal}{name:<10}{literal:#}{about}");
    }
    _ = write!(page, "\n{header}Options:{header:#}\n{{options}}");
    command.help_template(page)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use clap::{Arg, CommandFactory};

    use super::*;
    use crate::flags::meaning;

    /// Each flag that one verb has twice, or that differs between two verbs.
    fn ambiguous_flags(command: &clap::Command) -> Vec<String> {
        let (mut first_uses, mut ambiguous) = (BTreeMap::new(), Vec::new());
        for verb in command.get_subcommands() {
            let mut own = Vec::new();
            for flag in verb.get_arguments().filter(|flag| !flag.is_hide_set()) {
                let (long, short) = (flag.get_long(), flag.get_short());
                let kind = (flag.get_action(), flag.get_value_parser().type_id());
                let definition = format!("{long:?} {short:?} {kind:?} {}", meaning(flag));
                let longs = long
                    .into_iter()
                    .chain(flag.get_all_aliases().unwrap_or_default());
                let longs = longs.map(|name| format!("--{name}"));
                for spelling in longs.chain(short.map(|letter| format!("-{letter}"))) {
                    let first = first_uses.entry(spelling.clone());
                    if *first.or_insert(definition.clone()) != definition || own.contains(&spelling)
                    {
                        ambiguous.push(format!("{} {spelling}", verb.get_name()));
                    }
                    own.push(spelling);
                }
            }
        }
        ambiguous
    }

    #[test]
    fn a_flag_means_the_same_under_every_verb() {
        assert_eq!(ambiguous_flags(&crate::Command::command()), [""; 0]);
    }

    #[test]
    fn a_second_meaning_of_a_long_or_a_short_flag_is_found() {
        let verb = clap::Command::new("added")
            .arg(Arg::new("runs").long("runs").help("The length of a list"))
            .arg(Arg::new("order").long("order").short('o'));
        let command = crate::Command::command().subcommand(verb);
        assert_eq!(ambiguous_flags(&command), ["added --runs", "added -o"]);
    }

    #[test]
    fn every_verb_is_listed_under_a_heading() {
        let command = crate::Command::command();
        let page = grouped_by_task(command.clone()).render_help().to_string();
        for (first, heading) in GROUPS {
            assert!(page.contains(&format!("{heading}:\n  {first} ")), "{page}");
        }
        let verbs = &page[page.find(GROUPS[0].1).unwrap()..];
        for verb in command.get_subcommands() {
            assert!(
                verbs.contains(&format!("\n  {} ", verb.get_name())),
                "{page}"
            );
        }
    }
}
