//! Named pipes for their owner alone, in the place of Unix sockets.
//!
//! A pipe has a random name, so that no other user can take it in advance. The file at the socket's path holds that name.

use std::io;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedHandle};
use std::path::Path;
use std::time::Duration;

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::either::Either;
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX,
};
use windows_sys::Win32::System::Console::STD_INPUT_HANDLE;
use windows_sys::Win32::System::Pipes::{
    CreateNamedPipeW, GetNamedPipeClientProcessId, GetNamedPipeServerProcessId, PIPE_REJECT_REMOTE_CLIENTS,
    PIPE_UNLIMITED_INSTANCES,
};

use super::process::open_process;
use super::security::{Descriptor, check_owner, is_trusted};
use super::win32::{check_success, has_code, take_handle, to_wide};
use crate::sys::ignore_not_found;

const BUFFER_BYTES: u32 = 64 << 10;
/// A pipe has no backlog, so a client waits until the server has created the next instance.
const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(1);
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

pub type Stream = Either<NamedPipeServer, NamedPipeClient>;
pub type ReadHalf = tokio::io::ReadHalf<Stream>;
pub type WriteHalf = tokio::io::WriteHalf<Stream>;

pub struct Listener {
    name: String,
    /// The instance for the next client.
    instance: Mutex<NamedPipeServer>,
}

fn format_pipe_name(id: &str) -> String {
    format!(r"\\.\pipe\castctl-{id}")
}

fn create_instance(name: &str, flags: u32) -> io::Result<OwnedHandle> {
    let (descriptor, access) = (Descriptor::build_private(false)?, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | flags);
    // SAFETY: the name ends with NUL, `descriptor` outlives the call, and that opens a handle.
    unsafe {
        take_handle(CreateNamedPipeW(
            to_wide(name).as_ptr(),
            access,
            PIPE_REJECT_REMOTE_CLIENTS,
            PIPE_UNLIMITED_INSTANCES,
            BUFFER_BYTES,
            BUFFER_BYTES,
            0,
            &descriptor.to_attributes(),
        ))
    }
}

fn register_instance(instance: OwnedHandle) -> io::Result<NamedPipeServer> {
    // SAFETY: it is the overlapped server end of a pipe, and has no other owner.
    unsafe { NamedPipeServer::from_raw_handle(instance.into_raw_handle()) }
}

fn build_listener(path: &Path, instance: OwnedHandle) -> io::Result<Listener> {
    let name = format_pipe_name(&std::fs::read_to_string(path)?);
    Ok(Listener { name, instance: register_instance(instance)?.into() })
}

/// As [`bind`], for the standard input of a child that calls [`take_inherited_listener`].
pub fn bind_for_child(path: &Path) -> io::Result<OwnedHandle> {
    let id = uuid::Uuid::new_v4().to_string();
    let instance = create_instance(&format_pipe_name(&id), FILE_FLAG_FIRST_PIPE_INSTANCE)?;
    super::files::replace_reference(id.as_ref(), path).map(|()| instance)
}

/// Listens at `path`, in place of any pipe that was there.
pub fn bind(path: &Path) -> io::Result<Listener> {
    build_listener(path, bind_for_child(path)?)
}

/// The listener at `path` that the parent process passed as standard input.
pub fn take_inherited_listener(path: &Path) -> io::Result<Listener> {
    build_listener(path, super::stdio::take_stream(STD_INPUT_HANDLE)?)
}

pub fn split(stream: Stream) -> (ReadHalf, WriteHalf) {
    tokio::io::split(stream)
}

/// None if nothing listens there. Any other failure says nothing about that.
pub async fn connect(path: &Path) -> io::Result<Option<Stream>> {
    let Some(id) = ignore_not_found(std::fs::read_to_string(path))? else { return Ok(None) };
    // After a power failure the file may hold anything, and then no server is running.
    let Ok(id) = id.parse::<uuid::Uuid>() else { return Ok(None) };
    let (name, deadline) = (format_pipe_name(&id.to_string()), Instant::now() + BUSY_TIMEOUT);
    loop {
        match ignore_not_found(ClientOptions::new().open(&name)) {
            Err(error) if has_code(&error, ERROR_PIPE_BUSY) && Instant::now() < deadline => {
                tokio::time::sleep(BUSY_POLL_INTERVAL).await;
            }
            client => return client?.map(|client| check_owner(client, &name).map(Either::Right)).transpose(),
        }
    }
}

/// None for a client that is refused. Safe to cancel.
async fn accept_next(listener: &Listener) -> io::Result<Option<Stream>> {
    let mut instance = listener.instance.lock().await;
    let is_connected = instance.connect().await.is_ok();
    let next = register_instance(create_instance(&listener.name, 0)?)?;
    let stream = Either::Left(std::mem::replace(&mut *instance, next));
    let peer = get_peer_pid(&stream).and_then(|pid| open_process(pid, 0).ok());
    Ok((is_connected && peer.as_ref().is_some_and(is_trusted)).then_some(stream))
}

/// The next connection from this process's own user.
pub async fn accept(listener: &Listener) -> Stream {
    loop {
        match accept_next(listener).await {
            Ok(Some(stream)) => return stream,
            Ok(None) => {}
            // Out of memory, most likely. Trying again at once would spin.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

pub fn get_peer_pid(stream: &Stream) -> Option<u32> {
    let mut pid = 0;
    // SAFETY: the handle is open.
    let result = unsafe {
        match stream {
            Either::Left(server) => GetNamedPipeClientProcessId(server.as_raw_handle(), &raw mut pid),
            Either::Right(client) => GetNamedPipeServerProcessId(client.as_raw_handle(), &raw mut pid),
        }
    };
    check_success(result).ok().map(|()| pid)
}
