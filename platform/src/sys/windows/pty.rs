//! A pseudoconsole. Its pipes are synchronous, so a thread serves each.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::os::windows::io::AsRawHandle;
use std::task::ready;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use castctl_api::holder::Size;
use tokio::sync::mpsc;
use windows_sys::Win32::System::Console::{COORD, ClosePseudoConsole, CreatePseudoConsole, HPCON, ResizePseudoConsole};

const MAX_QUEUED_CHUNKS: usize = 16;
const CHUNK_BYTES: usize = 4096;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

fn to_coord(size: Size) -> COORD {
    COORD { X: size.columns.cast_signed(), Y: size.rows.cast_signed() }
}

struct Console(HPCON);

impl Drop for Console {
    fn drop(&mut self) {
        // SAFETY: nothing else closes it.
        unsafe { ClosePseudoConsole(self.0) };
    }
}

pub struct Pty {
    input: mpsc::Sender<Vec<u8>>,
    /// It is dropped before `console`, whose close waits until its output is read.
    output: RefCell<mpsc::Receiver<Vec<u8>>>,
    output_sender: mpsc::Sender<Vec<u8>>,
    /// The rest of the chunk that was received last.
    unread: RefCell<VecDeque<u8>>,
    readers: RefCell<Vec<JoinHandle<()>>>,
    console: RefCell<Option<Console>>,
}

impl Pty {
    pub fn open(size: Size) -> io::Result<Self> {
        let ((console_input, mut writer), (reader, console_output), mut console) = (io::pipe()?, io::pipe()?, 0);
        let handles = (console_input.as_raw_handle(), console_output.as_raw_handle());
        // SAFETY: the handles are open, and the console duplicates them.
        match unsafe { CreatePseudoConsole(to_coord(size), handles.0, handles.1, 0, &raw mut console) } {
            0.. => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
        let ((input, mut queued), (output_sender, output)) =
            (mpsc::channel::<Vec<u8>>(MAX_QUEUED_CHUNKS), mpsc::channel(MAX_QUEUED_CHUNKS));
        let (unread, readers, console) = (RefCell::default(), RefCell::default(), Some(Console(console)).into());
        let pty = Self { input, output: output.into(), output_sender, unread, readers, console };
        pty.spawn_reader(reader, <[u8]>::to_vec)?;
        thread::Builder::new()
            .spawn(move || while queued.blocking_recv().is_some_and(|bytes| writer.write_all(&bytes).is_ok()) {})?;
        Ok(pty)
    }

    /// It reads to the end, also after this is dropped.
    fn spawn_reader(&self, mut pipe: io::PipeReader, convert: fn(&[u8]) -> Vec<u8>) -> io::Result<()> {
        let sender = self.output_sender.clone();
        let reader = thread::Builder::new().spawn(move || {
            let mut buffer = [0; CHUNK_BYTES];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                let _ = sender.blocking_send(convert(&buffer[..length]));
            }
        });
        reader.map(|reader| self.readers.borrow_mut().push(reader))
    }

    pub(super) fn get_console(&self) -> Option<HPCON> {
        self.console.borrow().as_ref().map(|console| console.0)
    }

    /// A pipe whose text is shown on this terminal.
    pub(super) fn open_error_pipe(&self) -> io::Result<io::PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let add_returns = |bytes: &[u8]| bytes.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        self.spawn_reader(reader, add_returns).map(|()| writer)
    }

    /// Returns once all output of the processes that have exited can be read. It closes the console, which draws its last
    /// frame only then.
    pub async fn finish_output(&self) {
        let (console, readers) = (self.console.take(), self.readers.take());
        let close = tokio::task::spawn_blocking(|| {
            drop(console);
            for reader in readers {
                let _ = reader.join();
            }
        });
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, close).await;
    }

    pub fn resize(&self, size: Size) {
        // SAFETY: the console is open.
        self.get_console().map(|console| unsafe { ResizePseudoConsole(console, to_coord(size)) });
    }

    /// The input mode of a pseudoconsole cannot be read from outside.
    pub fn is_line_buffered(&self) -> bool {
        false
    }

    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut unread = self.unread.borrow_mut();
        if unread.is_empty() {
            *unread = self.output.borrow_mut().try_recv().map_err(|_| io::ErrorKind::WouldBlock)?.into();
        }
        unread.read(buffer)
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        std::future::poll_fn(|context| {
            let mut unread = self.unread.borrow_mut();
            if unread.is_empty() {
                *unread = ready!(self.output.borrow_mut().poll_recv(context)).unwrap_or_default().into();
            }
            unread.read(buffer).into()
        })
        .await
    }

    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.input.try_send(bytes.into()).map(|()| bytes.len()).map_err(|_| io::ErrorKind::WouldBlock.into())
    }

    pub async fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        self.input.send(bytes.into()).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
