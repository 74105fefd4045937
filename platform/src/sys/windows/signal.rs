//! Receives the events that Windows has in the place of signals.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, SelectAll, StreamExt};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::System::Threading::{CreateEventW, INFINITE, WaitForSingleObject};

use super::process::{find_process, format_exit_event_name};
use super::security::{Descriptor, check_owner};
use super::win32::take_handle;
use crate::sys::Signal;

/// A console reports its size only among its keys, which are read as bytes.
const RESIZE_POLL_INTERVAL: Duration = Duration::from_millis(200);

type Events = BoxStream<'static, ()>;

fn listen_for_exit_event() -> io::Result<Events> {
    let name = format_exit_event_name(find_process(std::process::id()).ok_or(io::ErrorKind::NotFound)?);
    let (descriptor, (sender, receiver)) = (Descriptor::build_private(false)?, tokio::sync::oneshot::channel());
    // SAFETY: the name ends with NUL, `descriptor` outlives the call, and that opens a handle.
    let event = unsafe { take_handle(CreateEventW(&descriptor.to_attributes(), 1, 0, name.as_ptr())) }?;
    let event = check_owner(event, "the event that stops this process")?;
    std::thread::Builder::new().spawn(move || {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(event.as_raw_handle(), INFINITE) };
        let _ = sender.send(());
    })?;
    Ok(stream::once(receiver).map(drop).boxed())
}

fn listen_for_resize() -> Events {
    let read_size = || crossterm::terminal::size().ok();
    let wait_for_change = move |size| async move {
        while read_size() == size {
            tokio::time::sleep(RESIZE_POLL_INTERVAL).await;
        }
        Some(((), read_size()))
    };
    stream::unfold(read_size(), wait_for_change).boxed()
}

/// tokio's listeners share no trait.
macro_rules! to_events {
    ($listener:expr) => {
        $listener.map(|mut listener| stream::poll_fn(move |context| listener.poll_recv(context)).boxed())
    };
}

/// Replaces the default action of some signals for the rest of the process's life.
pub struct SignalListener(SelectAll<Events>);

impl SignalListener {
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let listen = |signal: &Signal| match signal {
            Signal::Terminate => listen_for_exit_event(),
            Signal::Interrupt => to_events!(ctrl_c()),
            Signal::Hangup => to_events!(ctrl_close()),
            Signal::Quit => to_events!(ctrl_break()),
            Signal::WindowChange => Ok(listen_for_resize()),
        };
        signals.iter().map(listen).collect::<io::Result<_>>().map(Self)
    }

    /// Waits for any of the signals. Safe to cancel.
    pub async fn recv(&mut self) {
        if self.0.next().await.is_none() {
            std::future::pending::<()>().await;
        }
    }
}
