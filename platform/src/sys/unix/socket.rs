//! Unix sockets at paths of any length, for their owner alone.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

pub use tokio::net::unix::{OwnedReadHalf as ReadHalf, OwnedWriteHalf as WriteHalf};
pub use tokio::net::{UnixListener as Listener, UnixStream as Stream};

use super::files::restrict_to_owner;
use crate::sys::ignore_not_found;

/// An address holds about a hundred bytes. On Linux, a longer path is reached through its open directory.
fn resolve_address(path: &Path) -> io::Result<(PathBuf, Option<File>)> {
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if cfg!(target_os = "linux") && path.as_os_str().len() > 100 => {
            let directory = File::open(directory)?;
            Ok((Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name), Some(directory)))
        }
        _ => Ok((path.into(), None)),
    }
}

/// Listens at `path`, in place of any socket that was there.
pub fn bind(path: &Path) -> io::Result<Listener> {
    ignore_not_found(fs::remove_file(path))?;
    let (address, _directory) = resolve_address(path)?;
    let listener = Listener::bind(address)?;
    restrict_to_owner(path)?;
    Ok(listener)
}

/// As [`bind`], for the standard input of a child that calls [`take_inherited_listener`].
pub fn bind_for_child(path: &Path) -> io::Result<OwnedFd> {
    Ok(bind(path)?.into_std()?.into())
}

pub fn split(stream: Stream) -> (ReadHalf, WriteHalf) {
    stream.into_split()
}

/// None if nothing listens there. Any other failure says nothing about that.
pub async fn connect(path: &Path) -> io::Result<Option<Stream>> {
    let Some((address, _directory)) = ignore_not_found(resolve_address(path))? else { return Ok(None) };
    match Stream::connect(address).await {
        Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset) => {
            Ok(None)
        }
        other => ignore_not_found(other),
    }
}

/// The next connection from this process's own user.
pub async fn accept(listener: &Listener) -> Stream {
    loop {
        match listener.accept().await {
            Ok((stream, _))
                if stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw()) =>
            {
                return stream;
            }
            Ok(_) => {}
            // Out of descriptors, most likely. Trying again at once would spin.
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}

/// The listener at `_path` that the parent process passed as standard input.
pub fn take_inherited_listener(_path: &Path) -> io::Result<Listener> {
    Listener::from_std(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// None if the peer is outside this process's pid namespace.
pub fn get_peer_pid(stream: &Stream) -> Option<u32> {
    stream.peer_cred().ok()?.pid()?.try_into().ok().filter(|pid| *pid != 0)
}
