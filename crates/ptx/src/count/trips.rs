//! Finds how often a loop such as `for (int k = 0; k < 40; ++k)` can go round.

use crate::ir::flow::{Flow, Loop};
use crate::ir::syntax::Instruction;

/// A bound above this would not fit a counter's field anyway.
const MAX_TRIPS: usize = 2048;

/// The most times that a loop's header runs each time that the loop is entered, if constants settle that.
pub(crate) fn most_trips(flow: &Flow, around: &Loop) -> Option<usize> {
    let predecessors = flow.predecessors();
    let is_inside = |block: &usize| around.blocks.contains(block);
    let sources = around.blocks.iter().flat_map(|&to| &predecessors[to]);
    let entry = *only(sources.filter(|from| !is_inside(from)))?;
    let into_header = predecessors[around.header].iter();
    let latch = *only(into_header.filter(|from| is_inside(from)))?;

    // The latch must do nothing but go round or leave, so that it runs once in each trip.
    let [taken, not_taken] = &flow.blocks[latch].edges[..] else {
        return None;
    };
    let targets = [taken.to, not_taken.to].into_iter().flatten();
    only(targets.filter(is_inside))?;
    let guard = taken.guard.as_deref()?;
    let needed = (taken.to == Some(around.header)) != guard.starts_with('!');
    Definitions { flow, entry, latch }.bound(guard.trim_start_matches('!'), needed)
}

struct Definitions<'a> {
    flow: &'a Flow,
    entry: usize,
    latch: usize,
}

impl<'a> Definitions<'a> {
    /// The trips for which `predicate` can keep the value that the loop needs to go round.
    fn bound(&self, predicate: &str, needed: bool) -> Option<usize> {
        let (block, tested_at, test) = only(self.of(predicate))?;
        let operands: Vec<_> = test.operands.split(", ").collect();
        let (&[_, left, right], true) =
            (&operands[..], block == self.latch && test.guard.is_none())
        else {
            return None;
        };
        if test.opcode == if needed { "and.pred" } else { "or.pred" } {
            let is_earlier = |part: &&str| self.of(part).all(|(_, at, _)| at < tested_at);
            let parts = [left, right].into_iter().filter(is_earlier);
            return parts.filter_map(|part| self.bound(part, needed)).min();
        }
        let (comparison, width) = test.opcode.strip_prefix("setp.")?.split_once('.')?;
        let limit: i64 = right.parse().ok()?;
        let (start, step, stepped_at) = self.progression(left)?;

        // Within these values the signed and unsigned comparisons agree, and nothing wraps.
        let is_signed = width.starts_with('s');
        let plain = if is_signed { -(1 << 30) } else { 0 }..1 << 30;
        let first = start + if stepped_at < tested_at { step } else { 0 };
        let values = (0..MAX_TRIPS as i64).map(|trip| first + trip * step);
        let mut values = values.take_while(|value| plain.contains(value) && plain.contains(&limit));
        let holds = |value: i64| match comparison {
            "eq" => Some(value == limit),
            "ne" => Some(value != limit),
            "lt" => Some(value < limit),
            "le" => Some(value <= limit),
            "gt" => Some(value > limit),
            "ge" => Some(value >= limit),
            _ => None,
        };
        Some(values.position(|value| holds(value) == Some(!needed))? + 1)
    }

    /// The start and the step of a register that is set on entry and stepped in the latch,
    /// and the position of that step in the latch.
    fn progression(&self, register: &str) -> Option<(i64, i64, usize)> {
        let [a, b] = self.of(register).collect::<Vec<_>>()[..] else {
            return None;
        };
        let ((set_in, _, set), (stepped_in, stepped_at, step)) =
            if a.2.is("mov") { (a, b) } else { (b, a) };
        let is_plain = |instruction: Instruction, opcodes: [&str; 2]| {
            instruction.guard.is_none() && opcodes.contains(&instruction.opcode)
        };
        let is_counter = (set_in, stepped_in) == (self.entry, self.latch)
            && is_plain(set, ["mov.u32", "mov.b32"])
            && is_plain(step, ["add.s32", "add.u32"])
            && step.operand(1) == Some(register);
        let number = |operand: Option<&str>| Some(i64::from(operand?.parse::<i32>().ok()?));
        let (start, step) = (number(set.operand(1))?, number(step.operand(2))?);
        is_counter.then_some((start, step, stepped_at))
    }

    /// Each instruction that may write a register, with its block and its position there.
    fn of(&self, register: &str) -> impl Iterator<Item = (usize, usize, Instruction<'a>)> {
        let blocks = self.flow.blocks.iter().enumerate();
        let all = blocks.flat_map(|(block, code)| {
            code.instructions()
                .enumerate()
                .map(move |(position, instruction)| (block, position, instruction))
        });
        all.filter(move |(_, _, instruction)| instruction.targets().any(|own| own == register))
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.next().is_none().then_some(first)
}
