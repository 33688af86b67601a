//! Numbers as people write them: `1234.5`, `1.234,5`, `1 234,5`.

use branchstat_base::number::Number;

use super::Numbers;

/// A spreadsheet shows integers from here on in scientific notation, and saves what it shows.
const ROUNDED_FROM: f64 = 1e11;
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// Why a cell, which it holds, cannot be read as a number.
#[derive(Debug, PartialEq)]
pub(super) enum Misread<'a> {
    Ambiguous(&'a str),
    NotANumber(&'a str),
    Rounded(&'a str),
}

impl std::fmt::Display for Misread<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (cell, cause) = match self {
            Self::Ambiguous(cell) => (
                cell,
                "could have a decimal mark or a thousands separator. Save the file with decimal points and no separators",
            ),
            Self::NotANumber(cell) => (
                cell,
                "is not a number written like the others in its column",
            ),
            Self::Rounded(cell) => (
                cell,
                "looks rounded by a spreadsheet. Format the column to show every digit",
            ),
        };
        write!(f, "`{cell}` {cause}")
    }
}

/// The decimal mark of a column.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    /// `None` when no cell settles it.
    decimal: Option<char>,
    /// In a file with semicolons, `1.234` may well be a thousand and more.
    doubts_points: bool,
}

impl Notation {
    pub fn of<'a>(mut cells: impl Iterator<Item = &'a str>, delimiter: u8, kind: Numbers) -> Self {
        Self {
            decimal: cells.find_map(|cell| decimal_mark(cell, kind)),
            doubts_points: delimiter == b';' || kind == Numbers::Whole,
        }
    }

    /// `None` for the ways in which R, spreadsheets and databases write a missing number.
    pub fn parse(self, cell: &str, kind: Numbers) -> Result<Option<Number>, Misread<'_>> {
        match ["NA", "N/A", "#N/A", "NULL"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(cell))
        {
            true => Ok(None),
            false => self.number(cell, kind).map(Some),
        }
    }

    fn number(self, cell: &str, kind: Numbers) -> Result<Number, Misread<'_>> {
        if let Ok(integer) = cell.parse() {
            return Ok(Number::Integer(integer));
        }
        let decimal = match self.decimal {
            Some(mark) => mark,
            None if cell.contains(',') || (self.doubts_points && cell.contains('.')) => {
                return Err(Misread::Ambiguous(cell));
            }
            None => '.',
        };
        let cell_with_ascii_minus = cell.replace('\u{2212}', "-");
        let (whole, fraction) = match cell_with_ascii_minus.split_once(decimal) {
            Some((whole, fraction)) => (whole, format!(".{fraction}")),
            None => (cell_with_ascii_minus.as_str(), String::new()),
        };
        let is_mark = |c: char| c == other(decimal) || GROUP_MARKS.contains(&c);
        if whole.contains(is_mark) && !is_grouped(whole, is_mark) {
            return Err(Misread::NotANumber(cell));
        }
        let plain = whole.replace(is_mark, "") + &fraction;
        // Read as an integer where possible, as a float would lose the digits of a large count.
        let integral = match fraction.trim_end_matches('0') {
            "" | "." => &plain[..plain.len() - fraction.len()],
            _ => "",
        };
        if let (Ok(integer), Numbers::Whole) = (integral.parse(), kind) {
            return Ok(Number::Integer(integer));
        }
        let real: f64 = plain.parse().map_err(|_| Misread::NotANumber(cell))?;
        if kind == Numbers::Whole && plain.contains(['e', 'E']) && real.abs() >= ROUNDED_FROM {
            return Err(Misread::Rounded(cell));
        }
        Ok(Number::Real(real))
    }
}

/// The decimal mark that this cell proves its column to have.
fn decimal_mark(cell: &str, kind: Numbers) -> Option<char> {
    let mark = cell.chars().rfind(|c| matches!(c, '.' | ','))?;
    if cell.matches(mark).count() > 1 {
        return Some(other(mark));
    }
    if !is_grouped(cell, |c| c == mark) {
        return Some(mark);
    }
    // A whole number cannot end in .234, though it can in .000.
    (kind == Numbers::Whole && !cell.ends_with("000")).then(|| other(mark))
}

/// Whether this is digits in threes, as in `12,345,678`.
fn is_grouped(text: &str, is_mark: impl Fn(char) -> bool) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = text
        .trim_start_matches(['-', '+', '\u{2212}'])
        .split(is_mark);
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

fn other(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str], delimiter: u8, kind: Numbers) -> Result<Vec<f64>, String> {
        let notation = Notation::of(cells.iter().copied(), delimiter, kind);
        cells
            .iter()
            .map(|cell| notation.number(cell, kind).map(Number::real))
            .map(|read| read.map_err(|cause| cause.to_string()))
            .collect()
    }

    #[test]
    fn one_clear_cell_settles_its_column() {
        assert_eq!(
            read(&["1,234", "0,5"], b';', Numbers::Real),
            Ok(vec![1.234, 0.5])
        );
        assert_eq!(
            read(&["1,234", "0.5"], b',', Numbers::Real),
            Ok(vec![1234.0, 0.5])
        );
        assert_eq!(
            read(&["1.234,5", "−2"], b';', Numbers::Real),
            Ok(vec![1234.5, -2.0])
        );
        assert_eq!(
            read(&["1 234,5", "1,5E-3"], b';', Numbers::Real),
            Ok(vec![1234.5, 0.0015])
        );
        assert_eq!(
            read(&["1.234", "2"], b',', Numbers::Real),
            Ok(vec![1.234, 2.0])
        );
        assert_eq!(
            read(&["1,000", "2,345"], b',', Numbers::Whole),
            Ok(vec![1000.0, 2345.0])
        );
        assert_eq!(
            read(&["12.0", "1e+06"], b',', Numbers::Whole),
            Ok(vec![12.0, 1e6])
        );
    }

    #[test]
    fn what_is_ambiguous_or_damaged_is_refused() {
        let refusal = |cells: &[&str], delimiter, kind| read(cells, delimiter, kind).unwrap_err();
        assert!(refusal(&["1,234"], b',', Numbers::Real).contains("thousands"));
        assert!(refusal(&["1.234"], b';', Numbers::Real).contains("thousands"));
        assert!(refusal(&["1.000"], b',', Numbers::Whole).contains("thousands"));
        assert!(refusal(&["0.5", "0,5"], b';', Numbers::Real).contains("not a number"));
        assert!(refusal(&["1.23E+11"], b',', Numbers::Whole).contains("rounded"));
    }
}
