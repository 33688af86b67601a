//! Notes that say where an experiment stood, and that later work outdates.
//!
//! Readers get all notes as plain text, in [`Manifest::notes`]. The manifest also lists which of
//! them are status notes, so that nothing depends on their wording.

use serde::{Deserialize, Serialize};

use super::Manifest;

/// What a status note is about. A manifest has at most one note of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StatusNote {
    /// Some of the planned runs are missing.
    Unfinished,
    /// These runs wait to replace a folder's results.
    Replacing,
    /// Newer runs wait to replace these.
    BeingReplaced,
    /// An error or the user ended the experiment early.
    Stopped,
    /// The precision that was asked for was reached, or was not.
    Precision,
}

impl Manifest {
    /// Puts this text in place of any note of the same kind.
    pub(crate) fn set_note(&mut self, kind: StatusNote, text: impl Into<Option<String>>) {
        if let Some(old) = self.status_notes.shift_remove(&kind) {
            self.notes.retain(|note| *note != old);
        }
        if let Some(text) = text.into() {
            self.notes.push(text.clone());
            self.status_notes.insert(kind, text);
        }
    }

    /// The notes that no later work outdates.
    pub(crate) fn lasting_notes(&self) -> impl Iterator<Item = &String> {
        let is_lasting = |note: &&String| self.status_notes.values().all(|it| it != *note);
        self.notes.iter().filter(is_lasting)
    }

    /// Removes the status notes of all other kinds.
    pub(crate) fn keep_status_notes(&mut self, kept: &[StatusNote]) {
        let kinds = Vec::from_iter(self.status_notes.keys().copied());
        for kind in kinds.into_iter().filter(|kind| !kept.contains(kind)) {
            self.set_note(kind, None);
        }
    }

    /// Finds the status notes of a folder that does not list them, by the words that earlier
    /// releases began them with. These words are fixed, whatever today's notes say.
    pub(crate) fn classify_old_notes(&mut self) {
        let openings = [
            ("Unfinished:", StatusNote::Unfinished),
            ("Being replaced:", StatusNote::BeingReplaced),
            ("The experiment stopped", StatusNote::Stopped),
            ("Precision", StatusNote::Precision),
        ];
        for note in std::mem::take(&mut self.notes) {
            match openings.iter().find(|(words, _)| note.starts_with(words)) {
                Some(&(_, kind)) => self.set_note(kind, note),
                // A merge used to copy this note of each origin. Loading makes it anew.
                None if note.contains("`: Unfinished:") => {}
                None => self.notes.push(note),
            }
        }
        self.origins.values_mut().for_each(Self::classify_old_notes);
    }
}
