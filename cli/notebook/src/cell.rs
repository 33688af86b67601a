//! A cell's source, with a line added that shows how the cell ended.

/// A variable that is missing after a cell exactly when the cell stopped early. evcxr reports
/// success after a panic or a `?` error, but drops the cell's new variables.
pub const SENTINEL: &str = "branchstat_cell_finished";

/// Printed once the cell is compiled and starts to run.
pub const START_OF_OUTPUT: &str = "BRANCHSTAT_START_OF_CELL";

/// Ends the cell's last line of standard output. Text with no newline would otherwise turn up in a
/// later cell or, if flushed, hang evcxr.
pub const END_OF_OUTPUT: &str = "BRANCHSTAT_END_OF_CELL";

/// A code cell.
pub struct Cell<'a> {
    pub source: &'a str,
}

impl<'a> Cell<'a> {
    /// The number of lines before the first statement: `:commands`, `!commands`, comments and inner
    /// attributes, all of which must stay in front.
    fn preamble_lines(&self) -> usize {
        let is_preamble = |line: &&str| {
            let text = line.trim_start();
            text.is_empty()
                || text.starts_with(':')
                || text.starts_with("#![")
                || line.starts_with("//")
                || line.starts_with('!')
        };
        self.source.lines().take_while(is_preamble).count()
    }

    /// The source from its first statement on.
    pub fn code(&self) -> &'a str {
        let preamble = self
            .source
            .split_inclusive('\n')
            .take(self.preamble_lines());
        &self.source[preamble.map(str::len).sum()..]
    }

    /// Whether there is any Rust to run, and so a sentinel.
    pub fn has_code(&self) -> bool {
        !self.code().is_empty()
    }

    /// The arguments of each use of the `:command` called `name`.
    pub fn commands(&self, name: &str) -> impl Iterator<Item = &str> {
        let preamble = self.source.lines().take(self.preamble_lines());
        preamble.filter_map(move |line| {
            let line = line.trim();
            let (command, arguments) = line.split_once(' ').unwrap_or((line, ""));
            (command == name).then_some(arguments.trim())
        })
    }

    /// The source to give to evcxr.
    pub fn instrumented(&self) -> String {
        if !self.has_code() {
            return self.source.to_owned();
        }
        // A macro hides the guard from evcxr, which would keep it alive for the next cell.
        let added = format!(
            "macro_rules! branchstat_end_output {{ () => {{ let _guard = {{ struct Guard; \
             impl ::std::ops::Drop for Guard {{ fn drop(&mut self) {{ \
             ::std::println!(\"{END_OF_OUTPUT}\"); }} }} Guard }}; }} }} \
             ::std::println!(\"{START_OF_OUTPUT}\"); branchstat_end_output!(); \
             let {SENTINEL}: u8 = 0;\n"
        );
        let mut lines: Vec<&str> = self.source.split_inclusive('\n').collect();
        lines.insert(self.preamble_lines(), &added);
        lines.concat()
    }

    /// The number and text, as the user wrote it, of a line of the instrumented source (from 1).
    pub fn original_line(&self, instrumented: usize) -> Option<(usize, &str)> {
        let number = instrumented - usize::from(instrumented > self.preamble_lines() + 1);
        Some((number, self.source.lines().nth(number.checked_sub(1)?)?))
    }
}
