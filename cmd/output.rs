//! All printing. Results go to standard output and the rest to standard error. Text from manifests, agents and
//! messages is made inert on its way, so only our own styles reach a terminal.

use std::cell::RefCell;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use castctl_schema::text::{escape_control_chars, is_control_or_bidi};
use castctl_schema::yaml;
use jiff::Timestamp;
use serde_json::Value;
use tabwriter::TabWriter;

macro_rules! print_stdout {
    ($($text:tt)*) => { $crate::output::print_styled(anstyle::Style::new(), &format!($($text)*)) };
}

macro_rules! print_stderr {
    ($($text:tt)*) => { $crate::output::print_labeled("", anstyle::Style::new(), &format!($($text)*)) };
}

macro_rules! examples {
    ($($line:literal),+) => { concat!("Examples:", $("\n  ", $line),+) };
}

pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BOLD: Style = Style::new().bold();

thread_local! {
    static PENDING: RefCell<String> = RefCell::default();
}

/// One line of the result.
pub fn print_styled(style: Style, text: &str) {
    let length = PENDING.with_borrow_mut(|pending| {
        pending.extend([format!("{style}{}{style:#}\n", escape_control_chars(text))]);
        pending.len()
    });
    if length > 1 << 16 {
        flush();
    }
}

/// Writes what is pending. A command that goes on to wait calls this first.
pub fn flush() {
    const KILLED_BY_SIGPIPE: i32 = 141;
    match anstream::stdout().lock().write_all(PENDING.take().as_bytes()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(KILLED_BY_SIGPIPE),
        Err(failure) => {
            print_error(&format!("cannot write the result: {failure}"));
            std::process::exit(2);
        }
    }
}

/// Writes to standard error text that is already safe.
pub fn write_stderr(text: &str) {
    if PENDING.with_borrow(|pending| !pending.is_empty()) {
        flush();
    }
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn print_labeled(label: &str, style: Style, text: &str) {
    write_stderr(&format!("{style}{label}{style:#}{}", escape_control_chars(text)));
}

pub fn print_warning(text: &str) {
    print_labeled("warning: ", YELLOW.bold(), text);
}

pub fn print_error(text: &str) {
    print_labeled("error: ", RED.bold(), text);
}

/// JSON in which every character that a terminal acts on is an escape, so that it is both exact and safe.
pub fn print_json(value: &Value, pretty: bool) {
    let text = if pretty { format!("{value:#}") } else { value.to_string() };
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control_or_bidi(c) && c != '\n' {
            safe.extend([format!("\\u{:04x}", u32::from(c))]);
        } else {
            safe.push(c);
        }
    }
    print_stdout!("{safe}");
}

pub fn print_yaml(value: &Value) {
    let text = yaml::to_string(value);
    if escape_control_chars(&text) == text {
        print_stdout!("{}", text.strip_suffix('\n').unwrap_or(&text));
    } else {
        print_json(value, true);
    }
}

pub fn print_documents(manifests: &[Value]) {
    for (index, manifest) in manifests.iter().enumerate() {
        if index > 0 {
            print_stdout!("---");
        }
        print_yaml(manifest);
    }
}

/// Rows in columns, as kubectl prints them. With no header, there is no line for one.
pub fn print_table(indent: &str, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    let header = (!header.is_empty()).then(|| header.iter().map(|name| String::from(*name)).collect());
    let mut text = String::new();
    for row in header.into_iter().chain(rows) {
        let mut cells: Vec<_> = row.iter().map(|cell| cell.split('\n').peekable()).collect();
        while cells.iter_mut().any(|lines| lines.peek().is_some()) {
            for lines in &mut cells {
                text.extend([&*lines.next().unwrap_or_default().replace('\t', " "), "\t"]);
            }
            text.push('\n');
        }
    }
    let mut table = TabWriter::new(Vec::new()).minwidth(0).padding(3);
    let bytes = table.write_all(text.as_bytes()).ok().and_then(|()| table.into_inner().ok()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().for_each(|line| print_stdout!("{indent}{}", line.trim_end()));
}

/// A line for each label that has a value.
pub fn print_facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) {
    print_table("", &[], facts.into_iter().filter_map(|(label, value)| Some(vec![format!("{label}:"), value?])));
}

/// Clears a terminal, ahead of the next screen.
pub fn clear_screen() {
    flush();
    let _ = io::stdout().write_all(b"\x1b[H\x1b[2J");
}

/// How long ago, in one unit.
pub fn format_age(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn format_or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}
