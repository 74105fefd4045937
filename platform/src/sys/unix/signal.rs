//! Receives signals.

use std::io;
use std::task::Poll;

use tokio::signal::unix::{self, SignalKind};

use crate::sys::Signal;

/// Replaces the default action of some signals for the rest of the process's life.
pub struct SignalListener(Vec<unix::Signal>);

impl SignalListener {
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let listen = |signal: &Signal| {
            unix::signal(match signal {
                Signal::Terminate => SignalKind::terminate(),
                Signal::Interrupt => SignalKind::interrupt(),
                Signal::Hangup => SignalKind::hangup(),
                Signal::Quit => SignalKind::quit(),
                Signal::WindowChange => SignalKind::window_change(),
            })
        };
        signals.iter().map(listen).collect::<io::Result<_>>().map(Self)
    }

    /// Waits for any of the signals. Safe to cancel.
    pub async fn recv(&mut self) {
        std::future::poll_fn(|context| {
            let is_received = self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if is_received { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
