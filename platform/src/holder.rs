//! Finds an actor's holder, and sends it requests.

use std::io;
use std::path::Path;
use std::time::Duration;

use castctl_api::holder::{HOLDER_VERB, Process, Request, Response};
use castctl_schema::Key;

use crate::home::Home;
use crate::{ipc, sys};

pub(crate) const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);

pub type Connection = (ipc::Reader<Response>, ipc::Writer<Request>);

/// Sends a request whose response is a stream. None if the actor has no holder.
pub async fn open(home: &Home, actor: &Key, request: &Request) -> io::Result<Option<Connection>> {
    ipc::open(&home.actor(actor).socket(), request).await
}

/// As [`open`], and waits for the first response for at most `timeout`.
pub async fn open_with_response(
    home: &Home,
    actor: &Key,
    request: &Request,
    timeout: Duration,
) -> io::Result<Option<(Response, Connection)>> {
    let exchange = async {
        let Some(mut connection) = open(home, actor, request).await? else { return Ok(None) };
        Ok(connection.0.next().await?.map(|response| (response, connection)))
    };
    ipc::with_timeout(timeout, exchange).await
}

/// The actor of `home` whose holder has the command line `arguments`.
pub(crate) fn identify_holder(home: &Home, arguments: &[String]) -> Option<Key> {
    match arguments {
        [_, verb, _, directory, group, name, ..] if verb == HOLDER_VERB && Path::new(directory) == home.path() => {
            Some(Key::actor(group, name))
        }
        _ => None,
    }
}

/// Finds the holders of `home` in the process table, so it needs no file of the state directory.
pub fn list_holders(home: &Home) -> Vec<(Key, Process)> {
    let holders =
        sys::os::list_command_lines().into_iter().filter_map(|(pid, line)| Some((identify_holder(home, &line)?, pid)));
    let holders = holders.filter(|(key, _)| key.is_valid());
    holders.filter_map(|(key, pid)| Some((key, sys::find_process(pid)?))).collect()
}

/// Sends a request that has one response. A holder that is gone gives an error of kind `NotConnected`.
pub async fn send_request(home: &Home, actor: &Key, request: &Request) -> io::Result<Response> {
    let socket = home.actor(actor).socket();
    let unsupported = || io::Error::new(io::ErrorKind::Unsupported, "its holder does not support the request");
    match ipc::send_request(&socket, request, RESPONSE_TIMEOUT).await? {
        Some(Response::Refused(cause)) => Err(io::Error::other(cause)),
        Some(Response::Unsupported) => Err(unsupported()),
        Some(response) => Ok(response),
        // The connection closed without a response. If the holder still responds to `Watch`, it dropped the request.
        None => match ipc::send_request::<Response, _>(&socket, &Request::Watch, RESPONSE_TIMEOUT).await? {
            Some(_) => Err(unsupported()),
            None => Err(io::Error::new(io::ErrorKind::NotConnected, "its holder is gone")),
        },
    }
}
