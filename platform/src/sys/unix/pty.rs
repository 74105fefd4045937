//! A pseudo-terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;

use castctl_api::holder::Size;
use portable_pty::{MasterPty, PtySize};
use rustix::termios::LocalModes;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

fn to_pty_size(size: Size) -> PtySize {
    PtySize { rows: size.rows, cols: size.columns, ..PtySize::default() }
}

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    io: AsyncFd<OwnedFd>,
    /// Held open, so that reads wait, and do not fail, when the agent closes its side.
    slave: File,
}

impl Pty {
    pub fn open(size: Size) -> io::Result<Self> {
        let pair = portable_pty::native_pty_system().openpty(to_pty_size(size)).map_err(io::Error::other)?;
        let name = pair.master.tty_name().ok_or(io::ErrorKind::Unsupported)?;
        let slave = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(name)?;
        Ok(Self { io: super::raw::register(&*pair.master)?, master: pair.master, slave })
    }

    pub(super) fn open_slave(&self) -> io::Result<File> {
        self.slave.try_clone()
    }

    /// Returns once all output of the processes that have exited can be read. Here it can be at once.
    #[expect(clippy::unused_async, reason = "it has the signature of the one for Windows")]
    pub async fn finish_output(&self) {}

    pub fn resize(&self, size: Size) {
        let _ = self.master.resize(to_pty_size(size));
    }

    /// Whether the kernel, and not the program, assembles lines of input.
    pub fn is_line_buffered(&self) -> bool {
        rustix::termios::tcgetattr(&self.slave).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
    }

    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.io, buffer)?)
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.io.async_io(Interest::READABLE, |_| self.try_read(buffer)).await
    }

    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(&self.io, bytes)?)
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.io.async_io(Interest::WRITABLE, |_| self.try_write(bytes)).await?..];
        }
        Ok(())
    }
}
