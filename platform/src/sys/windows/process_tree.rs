//! A child and all its descendants, in a job object of which this process has the only handle.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::Command;

use castctl_api::holder::{ExitReason, Process};
use tokio::sync::watch;
use windows_sys::Win32::System::Threading::{GetExitCodeProcess, INFINITE, WaitForSingleObject};

use super::job::Job;
use super::process::find_process;
use super::spawn::{SpawnOptions, create_process};
use super::stdio::open_null_device;
use crate::sys::Streams;

/// Dropping it kills the processes, and so does the death of this one.
pub struct ProcessTree {
    root_pid: u32,
    job: Job,
    exit_reason: watch::Receiver<Option<ExitReason>>,
}

impl ProcessTree {
    /// `tag` names the job, so that other processes can find it.
    #[expect(clippy::needless_pass_by_value, reason = "it has the signature of the one for Unix")]
    pub fn spawn(command: Command, tag: u64, streams: Streams, _umask: Option<u32>) -> io::Result<Self> {
        let (streams, pty) = match streams {
            Streams::Terminal(pty) => (None, Some(pty)),
            Streams::Piped(input, output, pty) => {
                (Some([input.into(), output.into(), pty.open_error_pipe()?.into()]), Some(pty))
            }
            Streams::Output(output) => (Some([open_null_device()?, output.try_clone()?.into(), output.into()]), None),
        };
        let (job, console) = (Job::create_tagged(tag)?, pty.and_then(super::pty::Pty::get_console));
        let options = SpawnOptions { streams: streams.as_ref(), job: Some(&job), console, flags: 0 };
        let (process, root_pid) = create_process(&command, &options)?;
        let (sender, exit_reason) = watch::channel(None);
        std::thread::Builder::new().spawn(move || {
            let (handle, mut code) = (process.as_raw_handle(), 0);
            // SAFETY: the handle is open.
            let is_known = unsafe {
                WaitForSingleObject(handle, INFINITE);
                GetExitCodeProcess(handle, &raw mut code) != 0
            };
            // The handle is still open, so the pid is not reused before this.
            sender.send_replace(Some(if is_known { ExitReason::Code(code.cast_signed()) } else { ExitReason::Lost }));
        })?;
        Ok(Self { root_pid, job, exit_reason })
    }

    pub fn root_pid(&self) -> u32 {
        self.root_pid
    }

    pub fn exit_reason(&self) -> Option<ExitReason> {
        *self.exit_reason.borrow()
    }

    /// Those that are alive.
    pub fn list_processes(&self) -> Vec<Process> {
        // The root can be ended also if the job cannot be read.
        let root = find_process(self.root_pid).filter(|_| self.exit_reason().is_none());
        self.job.list_processes().unwrap_or_default().into_iter().chain(root).collect()
    }

    /// Returns when the child exits, and never if it has already. A grandchild's exit is not reported.
    pub async fn wait_for_change(&self) {
        if self.exit_reason().is_some() {
            std::future::pending::<()>().await;
        }
        self.wait_for_root().await;
    }

    pub async fn wait_for_root(&self) {
        let _ = self.exit_reason.clone().wait_for(Option::is_some).await;
    }
}
