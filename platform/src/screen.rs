//! A bounded model of the screen, and the text that has scrolled off it.

use std::collections::VecDeque;
use std::sync::Arc;

use alacritty_terminal::Term;
use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, TermMode};
use alacritty_terminal::vte::ansi::{Handler, KeyboardModes, Processor, Rgb};
use castctl_api::holder::Size;
use parking_lot::Mutex;
use tokio::time::Instant;

pub const MAX_HISTORY_BYTES: usize = 256 << 10;
/// A longer line is split.
pub const MAX_LINE_BYTES: usize = 16 << 10;
/// The emulator's scrollback is drained after each chunk of output, and a chunk cannot scroll more rows than it has
/// bytes.
const CHUNK_BYTES: usize = 1000;
/// The emulator lets a cell collect zero-width characters without limit, so they are trimmed after this much output.
const TRIM_INTERVAL_BYTES: usize = 64 << 10;
const MAX_ZERO_WIDTH_CHARS: usize = 16;

/// In the order of their bits in the kitty keyboard protocol.
const KEYBOARD_MODES: [TermMode; 5] = [
    TermMode::DISAMBIGUATE_ESC_CODES,
    TermMode::REPORT_EVENT_TYPES,
    TermMode::REPORT_ALTERNATE_KEYS,
    TermMode::REPORT_ALL_KEYS_AS_ESC,
    TermMode::REPORT_ASSOCIATED_TEXT,
];

struct GridSize(Size);

impl Dimensions for GridSize {
    fn total_lines(&self) -> usize {
        self.0.rows.into()
    }

    fn screen_lines(&self) -> usize {
        self.0.rows.into()
    }

    fn columns(&self) -> usize {
        self.0.columns.into()
    }
}

/// Collects the responses to a program's terminal queries.
#[derive(Clone, Default)]
pub struct QueryResponses(Arc<Mutex<String>>);

impl EventListener for QueryResponses {
    fn send_event(&self, event: Event) {
        const BACKGROUND: usize = 257;
        match event {
            Event::PtyWrite(text) => self.0.lock().push_str(&text),
            Event::ColorRequest(index, format) => {
                let level = if index == BACKGROUND { 0 } else { 0xe5 };
                self.0.lock().push_str(&format(Rgb { r: level, g: level, b: level }));
            }
            _ => {}
        }
    }
}

pub struct Screen {
    pub term: Term<QueryResponses>,
    parser: Processor,
    responses: QueryResponses,
    history: VecDeque<String>,
    history_bytes: usize,
    evicted: String,
    scrolled_count: usize,
    /// The start of a wrapped line whose end is still on the screen.
    partial_line: String,
    /// An upper bound on the number of keyboard modes pushed since the stack was last reset.
    push_count: usize,
    untrimmed_bytes: usize,
}

impl Screen {
    pub fn new(size: Size) -> Self {
        let (responses, config) = (
            QueryResponses::default(),
            Config { scrolling_history: CHUNK_BYTES + 1, kitty_keyboard: true, ..Config::default() },
        );
        let term = Term::new(config, &GridSize(size), responses.clone());
        Self {
            term,
            parser: Processor::new(),
            responses,
            history: VecDeque::new(),
            history_bytes: 0,
            evicted: String::new(),
            scrolled_count: 0,
            partial_line: String::new(),
            push_count: 0,
            untrimmed_bytes: 0,
        }
    }

    /// Processes output, and returns the responses to any queries in it.
    pub fn feed(&mut self, bytes: &[u8]) -> String {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.parser.advance(&mut self.term, chunk);
            self.bound_keyboard_stack(chunk);
            self.collect_history();
            self.untrimmed_bytes += chunk.len();
            if self.untrimmed_bytes >= TRIM_INTERVAL_BYTES {
                self.trim_cells();
            }
        }
        std::mem::take(&mut self.responses.0.lock())
    }

    fn trim_cells(&mut self) {
        self.untrimmed_bytes = 0;
        for line in 0..=self.term.bottommost_line().0 {
            let cells = self.term.grid_mut()[Line(line)][..].iter_mut();
            for cell in cells.filter(|cell| cell.zerowidth().is_some_and(|it| it.len() > MAX_ZERO_WIDTH_CHARS)) {
                cell.extra = None;
            }
        }
    }

    fn push_history(&mut self, line: &str) {
        self.history_bytes += self.history.push_back_mut(line.into()).len() + size_of::<String>();
        self.scrolled_count += 1;
    }

    /// The screen model panics when its stack of keyboard modes passes 4,096, so only the current one is kept.
    fn bound_keyboard_stack(&mut self, chunk: &[u8]) {
        self.push_count += chunk.split(|byte| *byte == b'>').count() - 1;
        if self.push_count > 2000 {
            self.end_sync();
            let current = KeyboardModes::from_bits_truncate(self.keyboard_flags());
            self.term.pop_keyboard_modes(u16::MAX);
            self.term.push_keyboard_mode(current);
            self.push_count = 0;
        }
    }

    /// The active flags of the kitty keyboard protocol.
    pub fn keyboard_flags(&self) -> u8 {
        KEYBOARD_MODES
            .iter()
            .zip(0..)
            .filter(|(flag, _)| self.term.mode().contains(**flag))
            .map(|(_, bit)| 1 << bit)
            .sum()
    }

    fn end_sync(&mut self) {
        self.parser.stop_sync(&mut self.term);
        self.collect_history();
    }

    pub fn resize(&mut self, size: Size) {
        self.term.resize(GridSize(size));
        self.collect_history();
    }

    pub fn size(&self) -> Size {
        let to_u16 = |n: usize| n.try_into().unwrap_or(u16::MAX);
        Size { columns: to_u16(self.term.columns()), rows: to_u16(self.term.screen_lines()) }
    }

    /// The deadline at which an unterminated synchronised update is applied.
    pub fn sync_deadline(&self) -> Option<Instant> {
        self.parser.sync_timeout().sync_timeout().map(Instant::from_std)
    }

    pub fn end_overdue_sync(&mut self) {
        if self.sync_deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            self.end_sync();
        }
    }

    pub fn is_cursor_visible(&self) -> bool {
        self.term.mode().contains(TermMode::SHOW_CURSOR)
    }

    pub fn has_bracketed_paste(&self) -> bool {
        self.term.mode().contains(TermMode::BRACKETED_PASTE)
    }

    /// Appends the first `columns` cells of row `line` to `text`. Returns whether the line wraps to the next row.
    fn read_row(&self, line: Line, columns: usize, text: &mut String) -> bool {
        let row = &self.term.grid()[line];
        let is_wrapped = row.last().is_some_and(|cell| cell.flags.contains(Flags::WRAPLINE));
        // Most of a screen is blank, and appending each cell alone is slow.
        let cells = &row[..Column(columns)];
        let is_blank = |cell: &Cell| cell.c == ' ' && cell.flags.is_empty() && cell.extra.is_none();
        let used_count = cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |index| index + 1);
        for cell in cells[..used_count]
            .iter()
            .filter(|cell| !cell.flags.intersects(Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER))
        {
            text.push(if cell.c == '\t' { ' ' } else { cell.c });
            text.extend(cell.zerowidth().into_iter().flatten());
        }
        text.push_str(&" ".repeat(columns - used_count));
        is_wrapped
    }

    fn collect_history(&mut self) {
        let top = self.term.topmost_line().0;
        if top == 0 {
            return;
        }
        // Only a synchronised update, which is applied at once, or a scroll command can fill the scrollback.
        if self.term.history_size() > CHUNK_BYTES {
            self.push_history("[castctl: lines omitted]");
        }
        let mut text = std::mem::take(&mut self.partial_line);
        for line in top..0 {
            if !self.read_row(Line(line), self.term.columns(), &mut text) || text.len() > MAX_LINE_BYTES {
                self.push_history(text.trim_end());
                text.clear();
            }
        }
        self.partial_line = text;
        self.term.grid_mut().clear_history();
        while self.history_bytes > MAX_HISTORY_BYTES {
            self.evicted = self.history.pop_front().unwrap_or_default();
            self.history_bytes -= self.evicted.len() + size_of::<String>();
        }
    }

    /// The complete lines above row `end`, and the start of the line that wraps into that row.
    pub fn read_lines_above(&self, end: Line) -> (Vec<String>, String) {
        let (mut lines, mut text) = (Vec::new(), self.partial_line.clone());
        for line in 0..end.0 {
            if !self.read_row(Line(line), self.term.columns(), &mut text) {
                lines.push(text.trim_end().into());
                text.clear();
            }
        }
        (lines, text)
    }

    /// The visible text, with wrapped rows joined and trailing spaces removed.
    pub fn read_text(&self) -> String {
        let (lines, rest) = self.read_lines_above(self.term.bottommost_line() + 1);
        format!("{}\n{rest}", lines.join("\n")).trim_end().into()
    }

    /// The cursor's line, up to the cursor.
    pub fn read_before_cursor(&self) -> String {
        let cursor = &self.term.grid().cursor;
        let (_, mut text) = self.read_lines_above(cursor.point.line);
        self.read_row(cursor.point.line, cursor.point.column.0 + usize::from(cursor.input_needs_wrap), &mut text);
        text
    }

    /// The cursor's column, and its row and the adjacent ones without dim text, such as an input box's placeholder.
    pub fn read_input_area(&self) -> (usize, String) {
        let grid = self.term.grid();
        let cursor = grid.cursor.point;
        let lines = [cursor.line - 1, cursor.line, cursor.line + 1]
            .into_iter()
            .filter(|line| (Line(0)..=grid.bottommost_line()).contains(line));
        let cells = lines.flat_map(|line| &grid[line][..]).filter(|cell| !cell.flags.contains(Flags::DIM));
        (cursor.column.0, cells.map(|cell| cell.c).filter(|c| *c != ' ').collect())
    }

    pub fn history(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.history.iter().map(String::as_str)
    }

    /// The line most recently evicted from the history. A secret may begin in it.
    pub fn get_evicted_line(&self) -> &str {
        &self.evicted
    }

    /// The total number of lines that have scrolled off the screen.
    pub fn get_scrolled_count(&self) -> usize {
        self.scrolled_count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unlimited_keyboard_mode_pushes_do_not_panic() {
        let mut screen = Screen::new(Size::default());
        screen.feed(&b"\x1b[>1u".repeat(10_000));
        assert_eq!(screen.keyboard_flags(), 1);
    }

    #[test]
    fn combining_characters_do_not_accumulate_in_a_cell() {
        let mut screen = Screen::new(Size::default());
        screen.feed(("e".to_string() + &"\u{301}".repeat(500_000)).as_bytes());
        assert!(screen.read_text().len() <= TRIM_INTERVAL_BYTES + CHUNK_BYTES);
    }
}
