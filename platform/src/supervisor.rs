//! Runs a project's own command, such as a setup or a check, so that none of its processes outlives it.
//!
//! The command runs below a supervisor, which is castctl's executable. The supervisor ends every
//! descendant when the command exits or times out, on SIGTERM, and when its own parent has died.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::time::Duration;

use castctl_api::environment::EnvVars;
use castctl_api::holder::{ExitReason, Process};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use crate::home::Home;
use crate::signal::{Signal, SignalListener};
use crate::sys::stdio::{PipeReader, create_output_pipe};
use crate::sys::{self, InheritedLock, OnCancel, ProcessTree, Streams};
use crate::{env, executable};

pub const VERB: &str = "__supervise";
/// Only the end of the output is kept.
pub const MAX_OUTPUT_BYTES: usize = 16 << 10;
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const PARENT_POLL_INTERVAL: Duration = Duration::from_millis(100);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long the supervisor may take to start, and to end the processes.
const SUPERVISOR_TIMEOUT: Duration = Duration::from_mins(1);
/// How long output is read after every descendant has ended. A daemon may have been passed the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Job {
    parent: Process,
    timeout: Duration,
    argv: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// A predicate such as "exited with code 1". None if the command succeeded.
    pub failure: Option<String>,
    /// Standard output and standard error.
    pub output: String,
}

/// Runs `argv` under a supervisor that holds `lock`. Dropping the future ends the command.
pub async fn run_supervised(
    home: &Home,
    argv: &[String],
    (directory, env): (&Path, &EnvVars),
    lock: &InheritedLock,
    timeout: Duration,
) -> io::Result<Report> {
    let job = Job {
        parent: sys::find_process(std::process::id()).ok_or(io::ErrorKind::NotFound)?,
        timeout,
        argv: argv.into(),
    };
    let mut command = executable::build_own_command(env, &executable::get_own_path(home));
    command.arg(VERB).arg(serde_json::to_string(&job)?).current_dir(directory);
    let finished = sys::run_detached(command, lock, timeout + SUPERVISOR_TIMEOUT, OnCancel::Terminate).await?;
    serde_json::from_str(&finished.stdout)
        .map_err(|_| io::Error::other(format!("its supervisor ended with {}: {}", finished.status, finished.stderr)))
}

#[derive(Default)]
struct OutputTail {
    bytes: VecDeque<u8>,
    is_truncated: bool,
}

impl OutputTail {
    async fn read_to_end(&mut self, pipe: &mut PipeReader) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            self.bytes.extend(&buffer[..count]);
            let excess = self.bytes.len().saturating_sub(MAX_OUTPUT_BYTES);
            self.bytes.drain(..excess);
            self.is_truncated |= excess > 0;
        }
    }

    /// The first word of a truncated output is dropped, since it may be the end of a secret.
    fn into_text(mut self) -> String {
        let text = String::from_utf8_lossy(self.bytes.make_contiguous());
        if !self.is_truncated {
            return text.trim_end().into();
        }
        format!(
            "(earlier output is omitted)\n{}",
            text.split_once(char::is_whitespace).unwrap_or_default().1.trim_end()
        )
    }
}

async fn wait_for_parent_exit(parent: Process) {
    while sys::is_alive(parent) {
        tokio::time::sleep(PARENT_POLL_INTERVAL).await;
    }
}

/// The supervisor's `main`. Returns the JSON of a [`Report`], or none if it was told to stop.
pub async fn supervise(job: &str) -> io::Result<Option<String>> {
    let Job { parent, timeout, argv } = serde_json::from_str(job)?;
    let (mut signals, tag) = (SignalListener::new(&[Signal::Terminate])?, 1 << 60 | u64::from(std::process::id()));
    let ((writer, mut reader), mut tail) = (create_output_pipe()?, OutputTail::default());
    let mut command = env::build_command(&env::read_process_env(), argv.first().map_or("", String::as_str)).into_std();
    command.args(argv.iter().skip(1));
    let encode = |failure, output| Ok(Some(serde_json::to_string(&Report { failure, output })?));
    let tree = match ProcessTree::spawn(command, tag, Streams::Output(writer), None) {
        Ok(tree) => tree,
        Err(error) => return encode(Some(format!("could not be started: {error}")), String::new()),
    };
    let run = async {
        let is_stopped = tokio::select! {
            _ = tokio::time::timeout(timeout, tree.wait_for_root()) => false,
            () = signals.recv() => true,
            () = wait_for_parent_exit(parent) => true,
        };
        let exit_reason = tree.exit_reason();
        sys::terminate_processes(|| tree.list_processes(), GRACE_PERIOD, || tokio::time::sleep(EXIT_POLL_INTERVAL))
            .await;
        (!is_stopped).then_some(exit_reason)
    };
    let outcome = tokio::select! {
        outcome = run => outcome,
        never = async { tail.read_to_end(&mut reader).await; std::future::pending().await } => never,
    };
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, tail.read_to_end(&mut reader)).await;
    let failure = match outcome {
        None => return Ok(None),
        Some(None) => Some(format!("did not finish within {} s", timeout.as_secs())),
        Some(Some(reason)) => (reason != ExitReason::Code(0)).then(|| reason.to_string()),
    };
    encode(failure, tail.into_text())
}
