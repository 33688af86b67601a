//! Turns what a gather took from the slots into the counts and witnesses of kernels.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use branchstat_base::Result;
use branchstat_device::{CountedKernel, Fallback, ProbeOptions, Probes, Witness};
use branchstat_ptx::Term;
use branchstat_ptx::abi::RECORD_HEADER_WORDS;
use branchstat_ptx::resident::{Layout, Slot};
use branchstat_source::{ProbeId, Role, TranslationUnit};

use super::{Gathered, kernel_name};
use crate::description::{Description, Making};

/// The `kernel` of counts in a function that several kernels of one graph may have called.
const SEVERAL: &str = "(several kernels)";

/// A translation unit as one compilation left it.
pub(super) struct Unit {
    pub made: Making,
    source: Arc<TranslationUnit>,
    layout: Layout,
    positions: HashMap<ProbeId, usize>,
    options: ProbeOptions,
    /// The views that have been needed: of each kernel's slot, by number.
    of_slots: RefCell<HashMap<usize, Rc<View>>>,
    /// Likewise of each variable of the shared slot, by position and the kernel that counted there.
    of_shared: RefCell<HashMap<(usize, String), Rc<View>>>,
}

/// Some of a unit's probes, as one kernel has them.
struct View {
    kernel: Arc<CountedKernel>,
    /// The position in the unit of each of the kernel's probes, in ascending order.
    positions: Vec<usize>,
    /// These give the kernel's own words.
    terms: Vec<Term>,
}

impl Unit {
    pub fn new(description: &[u8], options: ProbeOptions) -> Result<Self> {
        let Description { made, unit, layout } = Description::decode(description)?;
        Ok(Self {
            made,
            source: Arc::new(unit),
            positions: layout.probes.iter().cloned().zip(0..).collect(),
            layout,
            options,
            of_slots: RefCell::default(),
            of_shared: RefCell::default(),
        })
    }

    fn view_of_slot(&self, number: usize) -> Result<Rc<View>> {
        if let Some(known) = self.of_slots.borrow().get(&number) {
            return Ok(known.clone());
        }
        let slot = &self.layout.slots[number];
        let name = kernel_name::of_symbol(slot.kernel.as_deref().unwrap_or_default());
        let counted = slot.terms.iter().map(|term| term.word / 2);
        let view = self.view(
            name,
            slot,
            counted.chain(slot.witness_slots.iter().copied()),
        )?;
        self.of_slots.borrow_mut().insert(number, view.clone());
        Ok(view)
    }

    fn view_of_shared(&self, slot: &Slot, position: usize, kernel: &str) -> Result<Rc<View>> {
        let key = (position, kernel.to_owned());
        if let Some(known) = self.of_shared.borrow().get(&key) {
            return Ok(known.clone());
        }
        let mut view = self.view(kernel.to_owned(), slot, [position].into_iter())?;
        // The probe that came along with this variable is counted through a view of its own.
        let own = Rc::get_mut(&mut view).expect("it is new");
        own.terms
            .retain(|term| own.positions[term.word / 2] == position);
        self.of_shared.borrow_mut().insert(key, view.clone());
        Ok(view)
    }

    /// A view of these variables, if they are wanted, and of the probes that they belong to.
    fn view(
        &self,
        name: String,
        slot: &Slot,
        variables: impl Iterator<Item = usize>,
    ) -> Result<Rc<View>> {
        let ids = &self.layout.probes;
        let wanted = variables.filter(|&position| match Role::of(&ids[position]) {
            Role::Counts => true,
            Role::Warps => self.options.divergence,
            Role::WitnessSlot(_) => self.options.witnesses > 0,
        });
        let with_probe = |position: usize| {
            Some([
                position,
                *self.positions.get(&Role::probe_of(&ids[position]))?,
            ])
        };
        let positions =
            Vec::from_iter(BTreeSet::from_iter(wanted.filter_map(with_probe).flatten()));
        let mut probes = Probes::decode(positions.iter().map(|&at| &ids[at]), &self.source)?;
        for probe in &mut probes.witnesses {
            probe.slot.limit = self.options.witnesses as usize;
        }
        let terms = slot.terms.iter().filter_map(|term| {
            let word = 2 * positions.binary_search(&(term.word / 2)).ok()? + term.word % 2;
            Some(Term { word, ..*term })
        });
        let sites = probes
            .site_names()
            .map(|(site, own)| (site, positions[own]));
        let kernel = CountedKernel {
            fallbacks: Fallback::all_of(&name, &slot.declines, sites),
            name,
            unit: self.source.clone(),
            probes: Arc::new(probes),
            note: None,
        };
        Ok(Rc::new(View {
            kernel: Arc::new(kernel),
            terms: terms.collect(),
            positions,
        }))
    }
}

/// What a gather took from one slot.
pub(super) struct Taken<'a> {
    unit: Rc<Unit>,
    number: usize,
    /// The address of its counters.
    address: u64,
    threads: u64,
    sums: &'a [u64],
}

impl<'a> Taken<'a> {
    /// `None` unless the unit has such a slot.
    pub fn new(
        unit: Rc<Unit>,
        number: usize,
        address: u64,
        threads: u64,
        sums: &'a [u64],
    ) -> Option<Self> {
        let fits = unit.layout.slots.get(number)?.counters == sums.len();
        fits.then_some(Self {
            unit,
            number,
            address,
            threads,
            sums,
        })
    }

    fn slot(&self) -> &Slot {
        &self.unit.layout.slots[self.number]
    }

    /// The witness slot whose capture count has this address.
    fn witness_slot_at(&self, address: u64) -> Option<usize> {
        let word = address.checked_sub(self.address)? as usize / 8;
        let slot = self.slot();
        slot.witness_slots
            .get(word.checked_sub(slot.counters)?)
            .copied()
    }

    fn through(&self, view: &View, step: u32, witnesses: &[Witness]) -> Gathered {
        let mut counts = vec![0; 2 * view.positions.len()];
        Term::apply_all(&view.terms, self.sums, self.threads, &mut counts);
        let witnesses = witnesses.iter().filter_map(|witness| {
            let position = view.positions.binary_search(&witness.position).ok()?;
            Some(Witness {
                position,
                ..witness.clone()
            })
        });
        Gathered {
            step,
            kernel: view.kernel.clone(),
            counts,
            witnesses: witnesses.collect(),
        }
    }
}

/// All that one gather took.
#[derive(Default)]
pub(super) struct Gather<'a> {
    pub step: u32,
    pub slots: Vec<Taken<'a>>,
    /// The used part of the witness buffer.
    pub witnesses: &'a [u64],
}

impl Gather<'_> {
    pub fn add_to(mut self, gathered: &mut Vec<Gathered>) -> Result<()> {
        // The GPU lists them in no fixed order.
        self.slots.sort_by(|a, b| {
            let key = |own: &Taken| (own.slot().kernel.is_none(), own.number);
            (key(a), a.unit.source.name()).cmp(&(key(b), b.unit.source.name()))
        });
        let mut witnesses = Vec::from_iter(std::iter::from_fn(|| self.next_witness()));
        witnesses.sort_by_key(|own| (own.slot, own.block, own.thread));
        let mut rest = &witnesses[..];
        for (number, taken) in self.slots.iter().enumerate() {
            let witnesses;
            (witnesses, rest) = rest.split_at(rest.partition_point(|own| own.slot == number));
            let (unit, slot) = (&taken.unit, taken.slot());
            if slot.kernel.is_some() {
                gathered.push(taken.through(
                    &*unit.view_of_slot(taken.number)?,
                    self.step,
                    witnesses,
                ));
                continue;
            }
            let is_used =
                |term: &&Term| term.counter.is_some_and(|counter| taken.sums[counter] > 0);
            let counted = slot.terms.iter().filter(is_used).map(|term| term.word / 2);
            for position in
                BTreeSet::from_iter(counted.chain(witnesses.iter().map(|own| own.position)))
            {
                let view = unit.view_of_shared(slot, position, &self.caller(unit, position)?)?;
                gathered.push(taken.through(&view, self.step, witnesses));
            }
        }
        Ok(())
    }

    /// The kernel that reached a variable of a unit's shared slot. The watcher gathers between kernels
    /// that could be mistaken for each other, unless they are in one graph or launch each other.
    fn caller(&self, unit: &Rc<Unit>, position: usize) -> Result<String> {
        let may_reach = |own: &&Taken| {
            own.slot().calls_outside
                || (Rc::ptr_eq(&own.unit, unit) && own.slot().shared.contains(&position))
        };
        let name = |own: &Taken| Ok(own.unit.view_of_slot(own.number)?.kernel.name.clone());
        let mut names: BTreeSet<_> = self
            .slots
            .iter()
            .filter(may_reach)
            .map(name)
            .collect::<Result<_>>()?;
        Ok(names
            .pop_first()
            .filter(|_| names.is_empty())
            .unwrap_or(SEVERAL.to_owned()))
    }

    /// Takes a record off the witness buffer. Zeros follow the last one if the buffer overflowed.
    fn next_witness(&mut self) -> Option<Witness> {
        let [address, block, thread] = *self.witnesses.split_off(..RECORD_HEADER_WORDS)? else {
            return None;
        };
        let mut slots = self.slots.iter().enumerate();
        let (slot, position) =
            slots.find_map(|(number, own)| Some((number, own.witness_slot_at(address)?)))?;
        let values = Role::of(&self.slots[slot].unit.layout.probes[position])
            .witness_slot()?
            .values();
        Some(Witness {
            slot,
            position,
            block,
            thread: thread as u32,
            values: self.witnesses.split_off(..values)?.to_vec(),
        })
    }
}
