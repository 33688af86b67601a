//! Turns the bytes that a cell prints into text, and into the blocks by which evcxr shows content.

const BEGIN: &str = "EVCXR_BEGIN_CONTENT ";
const END: &str = "\nEVCXR_END_CONTENT\n";

#[derive(Debug, PartialEq)]
pub enum Printed {
    Text(String),
    Block { mime_type: String, content: String },
}

/// The part of one stream that cannot be passed on yet.
#[derive(Default)]
pub struct Decoder {
    /// The first bytes of a character.
    bytes: Vec<u8>,
    /// An unfinished block, or what may be the first letters of one.
    text: String,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Printed> {
        self.bytes.extend(bytes);
        let last = self.bytes.utf8_chunks().last();
        let whole = self.bytes.len() - last.map_or(0, |chunk| chunk.invalid().len());
        self.text += &String::from_utf8_lossy(self.bytes.drain(..whole).as_slice());

        let mut printed = Vec::new();
        loop {
            let is_opening = |length: &usize| self.text.ends_with(&BEGIN[..*length]);
            let held = (1..BEGIN.len()).rfind(is_opening).unwrap_or(0);
            let plain = self.text.find(BEGIN).unwrap_or(self.text.len() - held);
            if plain > 0 {
                printed.push(Printed::Text(self.text.drain(..plain).collect()));
            }
            let Some(end) = self.text.find(END) else {
                return printed;
            };
            let block = &self.text[BEGIN.len()..end];
            let (mime_type, content) = block.split_once('\n').unwrap_or((block, ""));
            printed.push(Printed::Block {
                mime_type: mime_type.trim().to_owned(),
                content: content.to_owned(),
            });
            self.text.drain(..end + END.len());
        }
    }

    /// Gives up waiting for the rest.
    pub fn flush(&mut self) -> Option<Printed> {
        self.text += &String::from_utf8_lossy(&std::mem::take(&mut self.bytes));
        (!self.text.is_empty()).then(|| Printed::Text(std::mem::take(&mut self.text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_does_not_matter_where_the_pipe_cuts_the_bytes() {
        let bytes =
            b"\xc3\xa9\xffEVEVCXR_BEGIN_CONTENT text/html\n<b>\n</b>\nEVCXR_END_CONTENT\nEV";
        for size in 1..bytes.len() {
            let mut decoder = Decoder::default();
            let mut all = Vec::from_iter(bytes.chunks(size).flat_map(|part| decoder.feed(part)));
            all.extend(decoder.flush());
            let marked = all.into_iter().map(|printed| match printed {
                Printed::Text(text) => text,
                Printed::Block { mime_type, content } => format!("[{mime_type}: {content}]"),
            });
            let expected = "é\u{fffd}EV[text/html: <b>\n</b>]EV";
            assert_eq!(String::from_iter(marked), expected);
        }
    }
}
