//! The standard streams of this process.

use std::fs::File;
use std::io;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::termios::{self, QueueSelector};

/// Replaces standard error with the null device, so that its reader sees the end of the stream.
pub fn close_stderr() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

/// Whether the writer of this process's standard input has closed it. It reads nothing.
pub fn is_input_closed() -> bool {
    let input = io::stdin();
    let mut descriptors = [PollFd::new(&input, PollFlags::IN)];
    let _ = rustix::event::poll(&mut descriptors, Some(&Timespec::default()));
    let is_drained = || rustix::io::ioctl_fionread(&input).is_ok_and(|byte_count| byte_count == 0);
    descriptors[0].revents().contains(PollFlags::HUP)
        || (descriptors[0].revents().contains(PollFlags::IN) && is_drained())
}

/// Makes the terminal send keys as escape sequences, and interpret those in the output. Here it always does.
#[expect(clippy::unnecessary_wraps, reason = "it has the signature of the one for Windows")]
pub fn set_escape_sequences(_is_enabled: bool) -> io::Result<()> {
    Ok(())
}

/// Discards the terminal's input that has not been read.
pub fn discard_input() {
    let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
}
