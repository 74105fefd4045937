//! A proxy for one of an actor's own MCP servers.
//!
//! A CLI's configuration names only `castctl mcp --server NAME`. This asks the actor's holder for the definition, with
//! its secrets, runs that server or relays to it, and reports a failure to the holder. For anyone else it is a server
//! with no tools.

use std::io;
use std::process::Stdio;

use castctl_api::holder::{Request, Response, Server};
use castctl_client::Client;
use castctl_platform::signal::{Signal, SignalListener};
use castctl_platform::sys::stdio::is_input_closed;
use castctl_platform::{env, executable, holder, sys};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::mailbox::{SessionOptions, serve_caller};
use crate::reporter::Reporter;

pub async fn serve(client: &Client, name: &str) -> castctl_api::Result<()> {
    let home = &client.get_home()?;
    let Some(caller) = client.identify_caller() else {
        return serve_caller(client, home, None, SessionOptions::default()).await;
    };
    let Response::Server(server) = holder::send_request(home, &caller.actor, &Request::Server(name.into())).await?
    else {
        return serve_caller(client, home, None, SessionOptions::default()).await;
    };
    let reporter = Reporter { home, actor: &caller.actor, name };
    let result = match &server.definition.command {
        Some(program) => run_local(program, &server, &reporter).await,
        // Some CLIs give a server only a few variables. The HTTP client reads proxies and certificates from the
        // environment of its process, so this starts again with the actor's.
        None if server.env.iter().any(|(name, value)| std::env::var(name).as_ref() != Ok(value)) => {
            Err(executable::restart_with_env(home, &server.env))
        }
        None => crate::relay::relay(&server, &reporter).await,
    };
    if let Err(error) = &result {
        reporter.report(Some(error.to_string())).await;
    }
    Ok(result?)
}

/// Runs a stdio server on this process's input and output. An exit that the CLI did not ask for is an error.
async fn run_local(program: &str, server: &Server, reporter: &Reporter<'_>) -> io::Result<()> {
    const MAX_LINE_BYTES: u64 = 128 << 10;
    let mut signals = SignalListener::new(&[Signal::Terminate, Signal::Interrupt])?;
    let mut command = env::build_command(&server.env, program);
    command.args(&server.definition.args).envs(&server.definition.env).current_dir(&server.workdir);
    reporter.report(None).await;
    let spawned = sys::spawn_dependent(command.stderr(Stdio::piped()));
    let mut child = spawned.map_err(|error| io::Error::other(format!("cannot run {program}: {error}")))?;
    let (pid, errors) = (child.id(), child.stderr.take());
    let (mut last_line, mut is_signalled) = (Vec::new(), false);
    let forward_errors = async {
        let (mut errors, mut line) = (BufReader::new(errors?), Vec::new());
        while (&mut errors).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.ok()? > 0 {
            let _ = tokio::io::stderr().write_all(&line).await;
            if !line.trim_ascii().is_empty() {
                last_line.clone_from(&line);
            }
            line.clear();
        }
        Some(())
    };
    let wait_for_exit = async {
        loop {
            tokio::select! {
                status = child.wait() => return status,
                () = signals.recv() => is_signalled = true,
            }
            if let Some(pid) = pid {
                sys::terminate_child(pid);
            }
        }
    };
    // A descendant of the server may hold its standard error open, so that is read only briefly after the exit.
    let status = {
        let mut forward_errors = std::pin::pin!(forward_errors);
        let mut wait_for_exit = std::pin::pin!(wait_for_exit);
        tokio::select! {
            _ = &mut forward_errors => wait_for_exit.await?,
            status = &mut wait_for_exit => {
                let _ = tokio::time::timeout(std::time::Duration::from_millis(200), forward_errors).await;
                status?
            }
        }
    };
    if is_signalled || is_input_closed() {
        return Ok(());
    }
    Err(io::Error::other(format!("{program} ended with {status}. {}", String::from_utf8_lossy(&last_line).trim())))
}
