//! The lines that a program's recorder writes. Each starts with the recorder's own id.

use branchstat_stats::Tally;

#[derive(Debug, PartialEq)]
pub(super) enum Message<'line> {
    /// A piece of a translation unit's table of sites.
    Unit(&'line str),
    /// The symbol of a probe's counter, whether or not it is ever reached.
    Place(&'line str),
    /// A kernel was launched in a context that had nothing left to read.
    Launch,
    /// The GPU that the next counts are from.
    Device(&'line str),
    /// The running total of a counter, which is named by its context and address.
    Count {
        counter: &'line str,
        total: Tally,
        symbol: &'line str,
    },
    /// CUDA's words for why the counters cannot be read.
    Fault(&'line str),
    /// A context with unread counts is gone.
    Lost,
    /// A kernel was launched, but CUDA could not start.
    Unavailable,
    /// Everything counted so far has been reported.
    Collected,
    /// The program called `next_step`.
    Step,
    /// The program called `next_run`, and waits for an answer.
    Run,
    /// The program is exiting.
    End,
}

impl<'line> Message<'line> {
    /// The recorder's id, and what it said.
    pub fn parse(line: &'line str) -> Option<(&'line str, Self)> {
        let (recorder, said) = line.split_once(' ')?;
        let (verb, rest) = said.split_once(' ').unwrap_or((said, ""));
        let message = match verb {
            "unit" => Self::Unit(rest),
            "place" => Self::Place(rest),
            "launch" => Self::Launch,
            "device" => Self::Device(rest),
            "count" => {
                let mut words = rest.split(' ');
                Self::Count {
                    counter: words.next()?,
                    total: Tally {
                        hits: words.next()?.parse().ok()?,
                        visits: words.next()?.parse().ok()?,
                    },
                    symbol: words.next()?,
                }
            }
            "fault" => Self::Fault(rest),
            "lost" => Self::Lost,
            "unavailable" => Self::Unavailable,
            "collected" => Self::Collected,
            "step" => Self::Step,
            "run" => Self::Run,
            "end" => Self::End,
            _ => return None,
        };
        Some((recorder, message))
    }
}
