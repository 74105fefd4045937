//! Runs a short-lived helper, such as a version probe, under a timeout.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::os::Group;

/// Output past this many bytes is dropped.
pub const MAX_OUTPUT_BYTES: u64 = 32 << 20;
/// How long output is read after the command has exited. A daemon that it started may keep the pipes open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

pub struct CommandOutput {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub(super) fn build_timeout_error(timeout: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("it did not finish within {} s", timeout.as_secs()))
}

async fn read_output(stream: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) -> io::Result<()> {
    if let Some(mut stream) = stream {
        (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(bytes).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    }
    Ok(())
}

/// Starts a helper with no terminal. It and all that it started are killed when the [`Group`] is dropped.
pub fn spawn_helper(command: Command) -> io::Result<(tokio::process::Child, Group)> {
    Group::spawn(command)
}

/// Runs `command` with no input and no terminal. At the deadline it is killed, with all that it started.
pub async fn run(command: Command, timeout: Duration) -> io::Result<CommandOutput> {
    run_with_input(command, &[], timeout).await
}

/// As [`run`], with `input` on standard input. The command need not read it.
pub async fn run_with_input(mut command: Command, input: &[u8], timeout: Duration) -> io::Result<CommandOutput> {
    command
        .stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (mut child, group) = spawn_helper(command)?;
    let stdin = child.stdin.take();
    let write = async {
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let (mut stdout, mut stderr, pipes) = (Vec::new(), Vec::new(), (child.stdout.take(), child.stderr.take()));
    let wait = async {
        let read =
            async { tokio::try_join!(write, read_output(pipes.0, &mut stdout), read_output(pipes.1, &mut stderr)) };
        let after_exit = async {
            child.wait().await?;
            tokio::time::sleep(DRAIN_TIMEOUT).await;
            io::Result::Ok(())
        };
        tokio::select! {
            biased;
            result = read => result.map(drop)?,
            result = after_exit => result?,
        }
        child.wait().await
    };
    let status = tokio::time::timeout(timeout, wait).await.map_err(|_| build_timeout_error(timeout))??;
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    group.release();
    Ok(CommandOutput { status, stdout, stderr })
}
