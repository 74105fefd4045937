//! A child and all its descendants. This process reaps them, and records how the child exited.

use std::cell::Cell;
use std::io;
use std::process::{Command, Stdio};

use castctl_api::holder::{ExitReason, Process};
use rustix::process::WaitOptions;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Mutex;

use super::{platform, raw};
use crate::sys::Streams;

/// A process has at most one at a time, and no other children.
pub struct ProcessTree {
    root_pid: u32,
    tag: u64,
    sigchld: Mutex<Signal>,
    exit_reason: Cell<Option<ExitReason>>,
}

impl ProcessTree {
    /// `tag` marks the processes, so that they can be found after this one has died.
    pub fn spawn(mut command: Command, tag: u64, streams: Streams, umask: Option<u32>) -> io::Result<Self> {
        platform::set_child_subreaper()?;
        let (sigchld, on_terminal) = (signal(SignalKind::child())?.into(), matches!(streams, Streams::Terminal(_)));
        match streams {
            Streams::Terminal(pty) => {
                command.stdin(pty.open_slave()?).stdout(pty.open_slave()?).stderr(pty.open_slave()?)
            }
            Streams::Piped(input, output, pty) => command.stdin(input).stdout(output).stderr(pty.open_slave()?),
            Streams::Output(output) => command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output),
        };
        let root_pid = raw::spawn_agent(command, tag, on_terminal, umask)?.id();
        Ok(Self { root_pid, tag, sigchld, exit_reason: Cell::new(None) })
    }

    pub fn root_pid(&self) -> u32 {
        self.root_pid
    }

    pub fn exit_reason(&self) -> Option<ExitReason> {
        self.exit_reason.get()
    }

    fn reap_children(&self) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if pid.as_raw_pid().cast_unsigned() == self.root_pid {
                let by_signal = status.terminating_signal().map(ExitReason::Signal);
                self.exit_reason.set(status.exit_status().map(ExitReason::Code).or(by_signal));
            }
        }
    }

    /// Those that are alive.
    pub fn list_processes(&self) -> Vec<Process> {
        let walk = || {
            self.reap_children();
            super::list_own_descendants(self.tag)
        };
        // A process that forks and exits during the walk is missed; its child is ours by the second walk.
        Some(walk()).filter(|alive| !alive.is_empty()).unwrap_or_else(walk)
    }

    /// Returns when a child has exited. A grandchild's exit is not reported.
    pub async fn wait_for_change(&self) {
        self.sigchld.lock().await.recv().await;
        self.reap_children();
    }

    pub async fn wait_for_root(&self) {
        self.reap_children();
        while self.exit_reason.get().is_none() {
            self.wait_for_change().await;
        }
    }
}
