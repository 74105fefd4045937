//! A process that starts others by forking itself.
//!
//! A child shares the server's relocated pointers, and whatever else the server has allocated, until it writes to them.
//! It also saves the time of `execve` and of the dynamic loader.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::process::Command;

use super::raw;

/// A request is the child's arguments, separated and padded with NUL. The server's own command line is padded by as
/// much, since the child overwrites it.
const REQUEST_BYTES: usize = 256;

/// The connection to a server, which exits when this is dropped.
pub struct ForkServer {
    socket: UnixStream,
}

impl ForkServer {
    /// `command` must call [`serve`].
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (socket, server_socket) = std::os::unix::net::UnixStream::pair()?;
        command.arg(" ".repeat(REQUEST_BYTES));
        super::spawn_daemon(command, Some(server_socket.into()), None)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket: UnixStream::from_std(socket)? })
    }

    /// Has the server start a child with `stdin`. If it cannot fork, it closes `stdin` and exits.
    pub async fn fork(&self, arguments: &[&str], stdin: &OwnedFd) -> io::Result<()> {
        let request = format!("{:\0<REQUEST_BYTES$}", arguments.join("\0"));
        assert_eq!(request.len(), REQUEST_BYTES, "{arguments:?} are too long, or not ASCII");
        let send = || {
            let (mut space, descriptors) =
                ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [stdin.as_fd()]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
            let data = [IoSlice::new(request.as_bytes())];
            Ok(rustix::net::sendmsg(&self.socket, &data, &mut control, SendFlags::NOSIGNAL)?)
        };
        self.socket.async_io(Interest::WRITABLE, send).await.map(drop)
    }
}

/// None once the client has exited.
fn receive_request() -> io::Result<Option<(Vec<String>, OwnedFd)>> {
    let (mut request, mut space) = ([0; REQUEST_BYTES], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut request)], &mut control, RecvFlags::WAITALL)?;
    let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else { return Ok(None) };
    let arguments = String::from_utf8_lossy(&request).trim_end_matches('\0').split('\0').map(Into::into).collect();
    Ok(descriptors.next().map(|stdin| (arguments, stdin)))
}

/// Forks for each request. It returns in each child, with the request's arguments, which follow `prefix` in the command
/// line of that child. In the server it returns none, once the client has exited. This process must have one thread.
pub fn serve(prefix: &[&str]) -> io::Result<Option<Vec<String>>> {
    rustix::thread::set_name(c"castctl")?;
    raw::set_automatic_reaping(true);
    while let Some((arguments, stdin)) = receive_request()? {
        if raw::fork()? {
            raw::set_automatic_reaping(false);
            rustix::stdio::dup2_stdin(stdin)?;
            raw::set_command_line(&[prefix.join("\0"), arguments.join("\0")].join("\0"));
            return Ok(Some(arguments));
        }
    }
    Ok(None)
}
