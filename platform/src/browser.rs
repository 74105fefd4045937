//! Finds and starts the user's Chrome or Chromium, with an actor's own profile.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use castctl_api::environment::EnvVars;
use tokio::process::{Child, Command};

use crate::files::create_private;

/// Moves standard input and output to the descriptors of `--remote-debugging-pipe`.
const PIPE_WRAPPER: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#;
/// In the profile. Each start truncates it.
const STDERR_FILE: &str = "stderr.log";

/// The first of `programs` that is executable, with the PATH of `env`.
pub fn find_browser(programs: &[String], env: &EnvVars) -> io::Result<PathBuf> {
    if cfg!(windows) {
        return Err(io::Error::other("delivery through a browser is not available on Windows"));
    }
    programs.iter().find_map(|name| which::which_in(name, env.get("PATH"), "/").ok()).ok_or_else(|| {
        io::Error::other(format!("it needs Chrome or Chromium, and none of these exists: {}", programs.join(", ")))
    })
}

/// Whether a program of this process can open a window.
pub fn has_display() -> bool {
    cfg!(target_os = "macos")
        || ["DISPLAY", "WAYLAND_DISPLAY"]
            .iter()
            .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

fn add_arguments(command: &mut Command, profile: &Path) -> io::Result<()> {
    create_private(profile)?;
    command.arg(format!("--user-data-dir={}", profile.display()));
    command.args(["--no-first-run", "--no-default-browser-check", "--hide-crash-restore-bubble"]);
    // Otherwise it picks the key for its cookies by desktop variables, which an actor lacks.
    command.arg("--password-store=basic");
    // It does not start as root with its sandbox.
    command.args((crate::sys::os::get_user_id() == "0").then_some("--no-sandbox"));
    command.stderr(std::fs::File::create(profile.join(STDERR_FILE))?);
    Ok(())
}

/// `cause`, followed by the last lines that the browser of `profile` has written to standard error.
pub fn describe_failure(cause: impl Display, profile: &Path) -> io::Error {
    let bytes = std::fs::read(profile.join(STDERR_FILE)).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    // Without a session bus, D-Bus errors follow at any time, and are harmless.
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !line.contains("dbus/"))
        .map(|line| castctl_schema::text::truncate_line(line, 300))
        .collect();
    io::Error::other(format!("{cause}\n{}", lines[lines.len().saturating_sub(3)..].join("\n")).trim_end().to_owned())
}

/// Starts a browser that speaks the DevTools protocol on the child's standard input and output, and exits when those
/// close. It opens no port.
pub fn spawn_controlled(program: &Path, profile: &Path, is_headless: bool) -> io::Result<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", PIPE_WRAPPER]).arg(program);
    add_arguments(&mut command, profile)?;
    // A hidden window must go on streaming a reply.
    command.args([
        "--remote-debugging-pipe",
        "--disable-background-timer-throttling",
        "--disable-renderer-backgrounding",
    ]);
    command.args(is_headless.then_some("--headless")).arg("about:blank");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
}

/// Starts a browser for a person, which nothing controls.
pub fn spawn_interactive(program: &Path, profile: &Path, url: &str) -> io::Result<Child> {
    let mut command = Command::new(program);
    add_arguments(&mut command, profile)?;
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).spawn()
}

/// Sends SIGTERM, on which the browser saves its cookies, and waits for its exit.
pub async fn stop_browser(child: &mut Child) -> io::Result<()> {
    if let Some(pid) = child.id() {
        crate::sys::terminate_child(pid);
    }
    child.wait().await.map(drop)
}
