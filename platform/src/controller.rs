//! Starts and stops the controller, and sends it requests.

use std::io;
use std::path::Path;
use std::time::Duration;

use castctl_api::control::{Pong, Request, Response};
use castctl_api::environment::EnvVars;
use castctl_api::{Error, ErrorKind, Result, ensure, error};
use castctl_schema::Key;
use tokio::io::AsyncReadExt;

use crate::home::Home;
use crate::ipc::{self, Reader, Writer};
use crate::service::Service;
use crate::{executable, sys};

const RESPONSE_TIMEOUT: Duration = Duration::from_mins(1);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const DETACHED_FLAG: &str = "--detached";
const STOP_GRACE: Duration = Duration::from_secs(10);

#[expect(clippy::needless_pass_by_value, reason = "it is the argument of `map_err`")]
fn to_unavailable(cause: io::Error) -> Error {
    error!(
        Unavailable,
        "cannot talk to the controller: {cause}; if it is stuck or from another version, run `castctl controller stop`"
    )
}

/// None if no controller is running, or if it exited before it responded.
pub async fn send_request(home: &Home, request: &Request) -> Result<Option<Response>> {
    let exchange = async {
        let Some((mut reader, _writer)) = ipc::open(&home.socket(), request).await? else { return Ok(Ok(None)) };
        Ok(match reader.next().await? {
            Some(Response::Refused(message)) => Err(match reader.next().await {
                Ok(Some(Response::RefusalKind(kind))) => Error { kind, message },
                _ => Error { kind: ErrorKind::Unknown, message },
            }),
            response => Ok(response),
        })
    };
    let timeout =
        if matches!(request, Request::Ping | Request::GetSuppliedEnv) { PING_TIMEOUT } else { RESPONSE_TIMEOUT };
    ipc::with_timeout(timeout, exchange).await.map_err(to_unavailable)?
}

pub async fn ping(home: &Home) -> Result<Option<Pong>> {
    Ok(if let Some(Response::Pong(pong)) = send_request(home, &Request::Ping).await? { Some(pong) } else { None })
}

/// Returns what the new process wrote to standard error. It closes that once it listens, and exits silently if another
/// controller holds the lock.
async fn spawn_controller(home: &Home) -> io::Result<String> {
    let mut command = executable::build_own_command(&EnvVars::default(), &executable::prepare_controller_path(home)?);
    command.args(["controller", "run", DETACHED_FLAG, "--home"]).arg(home.path());
    // It needs these to know whether `home` is the default state directory. They hold no secret.
    command.envs(["HOME", "XDG_STATE_HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.current_dir("/");
    let ((child_stderr, mut stderr), mut stderr_text) = (sys::stdio::create_output_pipe()?, String::new());
    sys::os::spawn_daemon(command, None, Some(child_stderr.into()))?;
    stderr.read_to_string(&mut stderr_text).await?;
    Ok(stderr_text)
}

/// Starts a controller, and returns once one responds. It gets none of this process's other variables.
pub async fn start(home: &Home) -> Result<()> {
    let start = async {
        loop {
            let stderr_text = spawn_controller(home).await.map_err(to_unavailable)?;
            let cause = stderr_text.trim().trim_start_matches("error: ");
            ensure!(stderr_text.is_empty(), Unavailable, "the controller did not start: {cause}");
            if ping(home).await?.is_some() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(RESPONSE_TIMEOUT, start)
        .await
        .map_err(|_| error!(Timeout, "the controller did not start: another one holds the lock, and does not answer"))?
}

/// Whether a command has started the controller `pid`, and not a service manager or a person.
pub fn is_detached(pid: u32) -> bool {
    sys::os::read_arguments(pid).iter().any(|argument| argument == DETACHED_FLAG)
}

/// Has the service manager restart the controller `old` with this executable, so that it keeps its flags and variables.
pub async fn restart_service(home: &Home, old: &Pong) -> Result<()> {
    let (service, own_version) = (Service::new(None, home, &[])?, castctl_api::VERSION);
    let problem = format!("the controller has version {}, and this command has {own_version}", old.version);
    let program = sys::os::read_arguments(old.pid).into_iter().next().unwrap_or_default();
    ensure!(
        service.path.exists() && home.executable().parent() == Path::new(&program).parent(),
        Conflict,
        "{problem}; restart it where it runs, with this version, or end it with `castctl controller stop`"
    );
    executable::install(home)?;
    let restart = async {
        if service.needs_stop {
            stop(home).await?;
        }
        service.restart().await?;
        while ping(home).await?.is_none_or(|pong| pong.version != own_version) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    };
    let timed_out = |_| Err(error!(Timeout, "it did not come back within {} s", RESPONSE_TIMEOUT.as_secs()));
    let result: Result<()> = tokio::time::timeout(RESPONSE_TIMEOUT, restart).await.unwrap_or_else(timed_out);
    result.map_err(|cause| error!(Unavailable, "{problem}, and its service could not be restarted: {cause}"))
}

/// Stops the controller, and leaves the agents running. False if there was none.
///
/// It signals the owner of the socket, so it also stops a controller that hangs or is of another version.
pub async fn stop(home: &Home) -> Result<bool> {
    let Some(stream) = sys::socket::connect(&home.socket()).await.map_err(to_unavailable)? else { return Ok(false) };
    let owner = sys::socket::get_peer_pid(&stream).and_then(sys::find_process);
    let list_alive = || owner.into_iter().filter(|owner| sys::is_alive(*owner)).collect();
    let pause = || tokio::time::sleep(Duration::from_millis(2));
    Ok(owner.is_some() && sys::terminate_processes(list_alive, STOP_GRACE, pause).await)
}

/// The controller's notifications that the store has changed.
pub struct Subscription {
    reader: Reader<Response>,
    /// Dropping it ends the subscription.
    _writer: Writer<Request>,
}

impl Subscription {
    /// None if no controller is running. Every change after this call returns is reported.
    pub async fn open(home: &Home) -> Result<Option<Self>> {
        let open = async {
            let Some((reader, writer)) = ipc::open(&home.socket(), &Request::Watch).await? else { return Ok(None) };
            let mut subscription = Self { reader, _writer: writer };
            Ok(subscription.next().await.map(|_| subscription))
        };
        ipc::with_timeout(PING_TIMEOUT, open).await.map_err(to_unavailable)
    }

    /// The objects that changed, where an empty list means any. None once the controller has exited.
    pub async fn next(&mut self) -> Option<Vec<Key>> {
        if let Ok(Some(Response::Changed(keys))) = self.reader.next().await { Some(keys) } else { None }
    }
}
