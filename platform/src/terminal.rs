//! The user's own terminal, during `attach`.

use std::io::{self, Write};
use std::ops::Range;

use castctl_api::holder::Size;
use crossterm::terminal;

use crate::sys::os::stdio;

/// The length of the kitty or xterm sequence for Ctrl-`key` at the start of `input`, and whether it is a release.
fn match_control_sequence(input: &[u8], key: u8) -> Option<(usize, bool)> {
    const CTRL: u32 = 4;
    const CAPS_LOCK_AND_NUM_LOCK: u32 = 64 | 128;
    const RELEASE: u32 = 3;
    let rest = input.strip_prefix(b"\x1b[")?;
    let length = rest.iter().position(|byte| !matches!(byte, b'0'..=b';'))?;
    let parse_field = |field: &str| field.split(':').map(|number| number.parse().ok()).collect::<Vec<Option<u32>>>();
    let fields: Vec<_> = str::from_utf8(&rest[..length]).ok()?.split(';').map(parse_field).collect();
    let (codes, modifiers) = match (rest[length], &fields[..]) {
        (b'u', [codes, modifiers, ..]) => (codes, modifiers),
        (b'~', [prefix, modifiers, codes]) if prefix[0] == Some(27) => (codes, modifiers),
        _ => return None,
    };
    // The third code is the key's position in the US layout.
    let is_key = [codes.first(), codes.get(2)].contains(&Some(&Some(key.into())));
    let is_ctrl = modifiers[0]?.checked_sub(1)? & !CAPS_LOCK_AND_NUM_LOCK == CTRL;
    (is_key && is_ctrl).then(|| (length + 3, modifiers.get(1) == Some(&Some(RELEASE))))
}

/// Where `input` has the first press of Ctrl-`key`, as a control character or in the kitty or xterm keyboard protocol.
pub fn find_control_key(input: &[u8], key: u8) -> Option<Range<usize>> {
    (0..input.len()).find_map(|start| match match_control_sequence(&input[start..], key) {
        Some((length, is_release)) => (!is_release).then_some(start..start + length),
        None => (input[start] == key & 0x1f).then_some(start..start + 1),
    })
}

/// Resets every mode that an agent or a replay may have set. It leaves the alternate screen with mode 1047, because
/// 1049 would move the cursor of a terminal that is on the main screen.
pub const RESET: &str = "\x18\x1b[?2026l\x1b[<99u\x1b[=0u\x1b7\x1b[?1047l\x1b[r\x1b8\x1b[<99u\x1b[=0u\x1b[>4m\x1b[0m\x1b(B\x1b>\x1b[0 q\
    \x1b[?1;1000;1002;1003;1004;1005;1006;1016;2004;2031;2048l\x1b[?7;25h\x1b[4l";

/// The delay between a prompt and its Enter, for a Runtime with `configured_ms`. A program on Windows may get a paste as
/// single keys, and then takes an Enter that follows at once for a part of it.
pub fn compute_submit_delay_ms(configured_ms: u32) -> u32 {
    if cfg!(windows) { configured_ms.max(300) } else { configured_ms }
}

/// Raw mode. Dropping it restores the terminal, and undoes all that the agent's output has set.
pub struct RawMode(());

impl RawMode {
    pub fn enable() -> io::Result<Self> {
        let raw_mode = terminal::enable_raw_mode().map(Self)?;
        stdio::set_escape_sequences(true).map(|()| raw_mode)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = writeln!(io::stdout(), "{RESET}\x1b[999H\r");
        // The terminal's responses to the agent's queries must not reach the shell.
        stdio::discard_input();
        let _ = stdio::set_escape_sequences(false);
        let _ = terminal::disable_raw_mode();
    }
}

pub fn get_size() -> Size {
    // On Unix, `size` runs `tput` if there is no terminal.
    let size = if cfg!(windows) { terminal::size() } else { terminal::window_size().map(|it| (it.columns, it.rows)) };
    size.ok().filter(|(columns, _)| *columns > 0).map(|(columns, rows)| Size { columns, rows }).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_key_is_found_in_every_encoding() {
        for encoded in [
            "\x1d",
            "\x1b[93;5u",
            "\x1b[93;5:1u",
            "\x1b[93;133u",
            "\x1b[93;197:2u",
            "\x1b[1098::93;69u",
            "\x1b[93:125;5;29u",
            "\x1b[27;5;93~",
        ] {
            assert_eq!(
                find_control_key(format!("a{encoded}b").as_bytes(), b']'),
                Some(1..1 + encoded.len()),
                "{encoded:?}"
            );
        }
        for other in
            ["]", "\x1b[93u", "\x1b[93;129u", "\x1b[93;7u", "\x1b[93;5:3u", "\x1b[93;u", "\x1b[93;0u", "\x1b[93;5"]
        {
            assert_eq!(find_control_key(other.as_bytes(), b']'), None, "{other:?}");
        }
    }
}
