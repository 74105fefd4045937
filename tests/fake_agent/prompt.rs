//! The fake agent's screen and input box.

use std::io::{self, Write};

use serde_json::json;

use crate::record_event;

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
const CLEAR: &str = "\x1b[2J\x1b[H";

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Starting,
    Idle,
    Working,
    /// At a dialog, where Enter approves.
    Blocked,
}

pub struct Prompt {
    pub mode: Mode,
    /// Whether it reports each mode with OSC 7501.
    pub reports_status: bool,
    /// Whether it ignores the next Enter.
    pub drops_next_enter: bool,
    line: Vec<u8>,
    pasting: bool,
}

impl Default for Prompt {
    fn default() -> Self {
        Self { mode: Mode::Starting, reports_status: true, drops_next_enter: false, line: Vec::new(), pasting: false }
    }
}

/// Errors are dropped, since the agent may outlive its terminal.
pub fn write_stdout(text: &str) {
    let mut screen = io::stdout().lock();
    let _ = screen.write_all(text.as_bytes()).and_then(|()| screen.flush());
}

impl Prompt {
    /// Enables bracketed paste, and shows the prompt unless a command has set another mode.
    pub fn finish_startup(&mut self) {
        write_stdout("\x1b[?2004h");
        if self.mode == Mode::Starting {
            self.set_mode(Mode::Idle);
        }
    }

    pub fn set_mode(&mut self, mode: Mode) {
        if std::mem::replace(&mut self.mode, mode) == Mode::Blocked {
            write_stdout(CLEAR);
        }
        if self.reports_status {
            write_stdout(&format!("\x1b]7501;state={mode}\x1b\\"));
        }
        match mode {
            Mode::Idle => self.draw(),
            Mode::Working => write_stdout("\r\nthinking\r\n"),
            Mode::Starting | Mode::Blocked => {}
        }
    }

    pub fn show_dialog(&mut self, question: &str) {
        self.set_mode(Mode::Blocked);
        write_stdout(&format!("{CLEAR}{question}\r\n  Enter approves"));
    }

    fn draw(&self) {
        write_stdout(&format!("\r\x1b[Kfake> {}", String::from_utf8_lossy(&self.line)));
    }

    /// Processes `keys`. Returns whether they submitted a line, which begins a turn.
    pub fn feed(&mut self, keys: &[u8]) -> bool {
        record_event("keys", json!({"text": String::from_utf8_lossy(keys), "during": self.mode.to_string()}));
        let mut submitted = false;
        for &key in keys {
            match (self.mode, key) {
                (Mode::Blocked, b'\r') => {
                    record_event("approved", true);
                    self.set_mode(Mode::Idle);
                }
                (Mode::Blocked, _) => {}
                (_, b'\r') if !self.pasting && self.drops_next_enter => self.drops_next_enter = false,
                (_, b'\r') if !self.pasting => {
                    self.draw();
                    record_event("line", String::from_utf8_lossy(&std::mem::take(&mut self.line)));
                    self.set_mode(Mode::Working);
                    submitted = true;
                }
                (_, 0x03 | 0x15) if !self.pasting => self.line.clear(),
                _ => self.insert(key),
            }
        }
        if self.mode == Mode::Idle {
            self.draw();
        }
        submitted
    }

    fn insert(&mut self, key: u8) {
        self.line.push(key);
        for (marker, pasting) in [(PASTE_START, true), (PASTE_END, false)] {
            if self.line.ends_with(marker) {
                self.line.truncate(self.line.len() - marker.len());
                self.pasting = pasting;
            }
        }
    }
}
