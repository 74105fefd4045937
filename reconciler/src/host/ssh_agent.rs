//! A stable path to a Group's SSH agent. Actors get a symbolic link, so a new socket reaches them without a restart.

use std::path::{Path, PathBuf};

use castctl_platform::files::{self, ignore_not_found, replace_link};
use castctl_platform::home::Home;

pub const VARIABLE: &str = "SSH_AUTH_SOCK";
/// `sun_path` holds 104 bytes on macOS, with the terminating NUL.
const MAX_SOCKET_PATH_BYTES: usize = 103;

fn is_socket(path: &Path) -> bool {
    path.is_absolute() && files::is_socket(path)
}

/// Whether `socket` is a way to say that there is no agent: empty, or a file such as `/dev/null`.
fn is_disabled(socket: &str) -> bool {
    let path = Path::new(socket);
    socket.is_empty() || (path.exists() && !is_socket(path))
}

/// Points the link of `group` at `socket`, if that is a socket. Removes the link if the Group has no agent.
pub(crate) fn set_target(home: &Home, group: &str, socket: Option<&str>) {
    let link = home.ssh_agent(group);
    if socket.is_none_or(is_disabled)
        && let Err(error) = ignore_not_found(std::fs::remove_file(&link))
    {
        tracing::warn!("cannot remove {}, the link to the SSH agent: {error}", link.display());
    }
    // A shell inside an actor has a link of ours, which must not become its own target.
    let is_usable = |socket: &&Path| is_socket(socket) && socket.parent() != link.parent();
    if let Some(socket) = socket.map(Path::new).filter(is_usable)
        && link.read_link().ok().is_none_or(|target| target != socket)
        && let Err(error) = replace_link(socket, &link)
    {
        tracing::warn!("cannot link {} to the SSH agent: {error}", link.display());
    }
}

/// Replaces a target that no longer exists with the socket of this process's shell.
pub fn repair_link(home: &Home, group: &str) {
    let link = home.ssh_agent(group);
    if let Some(socket) = std::env::var(VARIABLE).ok().filter(|socket| !is_disabled(socket))
        && link.is_symlink()
        && !link.exists()
    {
        set_target(home, group, Some(&socket));
    }
}

/// The link that an actor of `group` gets in place of `socket`. None if it must use `socket` itself.
pub(crate) fn prepare_link(home: &Home, group: &str, socket: &str) -> Option<PathBuf> {
    let link = home.ssh_agent(group);
    set_target(home, group, Some(socket));
    // After a reboot the stored socket is gone until the next login, which must still reach this launch.
    if Path::new(socket).is_absolute() && !is_disabled(socket) && !link.is_symlink() {
        replace_link(Path::new(socket), &link).ok()?;
    }
    (link.is_symlink() && link.as_os_str().len() <= MAX_SOCKET_PATH_BYTES).then_some(link)
}
