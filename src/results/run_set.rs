//! A set of run ids.

use serde::{Deserialize, Serialize};

/// Run ids are 32-bit.
const MAX_WORDS: usize = 1 << 26;

/// A bit for each id up to the highest. JSON has the 64-bit words in hexadecimal, with `*N` after
/// a word that comes N times in a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct RunSet(Vec<u64>);

impl RunSet {
    pub fn insert(&mut self, run: u64) {
        let word = (run / 64) as usize;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (run % 64);
    }

    pub fn remove(&mut self, run: u64) {
        if let Some(word) = self.0.get_mut((run / 64) as usize) {
            *word &= !(1 << (run % 64));
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (word, more) in self.0.iter_mut().zip(&other.0) {
            *word |= more;
        }
    }

    pub fn has(&self, run: u64) -> bool {
        let word = self.0.get((run / 64) as usize);
        word.is_some_and(|word| word >> (run % 64) & 1 == 1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    pub fn count_below(&self, end: u64) -> u64 {
        let whole_words = self.0.iter().take((end / 64) as usize);
        let in_last_word = (end - end % 64..end).filter(|&run| self.has(run)).count();
        whole_words.fold(in_last_word as u64, |sum, word| {
            sum + u64::from(word.count_ones())
        })
    }

    /// The ids, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> {
        (0..64 * self.0.len() as u64).filter(|&run| self.has(run))
    }
}

impl Extend<u64> for RunSet {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, runs: I) {
        runs.into_iter().for_each(|run| self.insert(run));
    }
}

impl FromIterator<u64> for RunSet {
    fn from_iter<I: IntoIterator<Item = u64>>(runs: I) -> Self {
        let mut set = Self::default();
        set.extend(runs);
        set
    }
}

impl From<RunSet> for String {
    fn from(set: RunSet) -> Self {
        let stretches = set.0.chunk_by(u64::eq).map(|words| match words.len() {
            1 => format!("{:x}", words[0]),
            times => format!("{:x}*{times}", words[0]),
        });
        Vec::from_iter(stretches).join(" ")
    }
}

impl TryFrom<String> for RunSet {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut words = Vec::new();
        for stretch in text.split_whitespace() {
            let (word, times) = stretch.split_once('*').unwrap_or((stretch, "1"));
            match (u64::from_str_radix(word, 16), times.parse::<usize>()) {
                (Ok(word), Ok(times)) if times <= MAX_WORDS - words.len() => {
                    words.resize(words.len() + times, word);
                }
                _ => return Err(format!("`{stretch}` is not part of a set of runs")),
            }
        }
        Ok(Self(words))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_comes_back_from_its_text() {
        let set = RunSet::from_iter((0..1_000_003).chain([1_000_100]));
        let text = String::from(set.clone());
        assert_eq!(text, "ffffffffffffffff*15625 7 1000000000");
        assert_eq!(RunSet::try_from(text), Ok(set.clone()));
        assert_eq!(set.count_below(1_000_100), 1_000_003);
        assert_eq!(set.count_below(u64::MAX), 1_000_004);
        assert!(RunSet::try_from("f*99999999999".to_owned()).is_err());
    }
}
