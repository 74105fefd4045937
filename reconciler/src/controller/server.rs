//! Accepts connections, identifies their peers, and passes their requests to the loop.

use std::io;
use std::rc::Rc;

use castctl_api::control::{Request, Response};
use castctl_api::{Error, Result, error};
use castctl_platform::caller::PeerCache;
use castctl_platform::home::Home;
use castctl_platform::ipc::{self, Reader, Writer};
use castctl_platform::sys::socket;
use castctl_schema::Key;

use super::handle::ControllerHandle;

pub(super) async fn accept_connections(listener: socket::Listener, home: Home, handle: ControllerHandle) {
    let peers = Rc::new(PeerCache::new(home));
    loop {
        let stream = socket::accept(&listener).await;
        tokio::task::spawn_local(handle_connection(stream, peers.clone(), handle.clone()));
    }
}

/// The actor that the peer runs in. It is not looked up for a request that every caller may make.
fn identify_peer(peers: &PeerCache, peer_pid: Option<u32>, request: &Request) -> Result<Option<Key>> {
    let is_open = matches!(request, Request::Ping | Request::WaitForSync(_) | Request::GetPrivateEnv(_));
    peers.identify_peer(peer_pid.filter(|_| !is_open))
}

async fn send_refusal(writer: &mut Writer<Response>, Error { kind, message }: Error) -> io::Result<()> {
    writer.send(&Response::Refused(message)).await?;
    writer.send(&Response::RefusalKind(kind)).await
}

async fn handle_connection(stream: socket::Stream, peers: Rc<PeerCache>, handle: ControllerHandle) -> io::Result<()> {
    let peer_pid = socket::get_peer_pid(&stream);
    let (mut reader, mut writer) = ipc::split(stream);
    let request = match reader.read_request().await {
        Ok(Some(Request::Watch)) => return stream_changes(reader, writer, &handle).await,
        Ok(Some(request)) => request,
        Ok(None) => return Ok(()),
        Err(cause) => {
            let error = error!(Unsupported, "{cause}; run `castctl controller stop`, and try again");
            return send_refusal(&mut writer, error).await;
        }
    };
    let peer_actor = match identify_peer(&peers, peer_pid, &request) {
        Ok(peer_actor) => peer_actor,
        Err(error) => return send_refusal(&mut writer, error).await,
    };
    tokio::select! {
        biased;
        Some(response) = handle.send_request(request, peer_actor) => match response {
            Ok(response) => writer.send(&response).await,
            Err(error) => send_refusal(&mut writer, error).await,
        },
        _ = reader.next() => Ok(()),
    }
}

async fn stream_changes(
    mut reader: Reader<Request>,
    mut writer: Writer<Response>,
    handle: &ControllerHandle,
) -> io::Result<()> {
    let (mut changes, mut keys) = (handle.subscribe(), Vec::new());
    loop {
        writer.send(&Response::Changed(keys)).await?;
        tokio::select! {
            changed = changes.recv() => keys = changed.unwrap_or_default(),
            _ = reader.next() => return Ok(()),
        }
    }
}
