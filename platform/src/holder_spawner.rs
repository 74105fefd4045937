//! Starts holders: on Linux through a fork server, and elsewhere each as a new program.

use std::io;

use castctl_api::environment::EnvVars;
use castctl_api::holder::{HOLDER_VERB, Request, Response};
use castctl_schema::Key;
use tokio::process::Command;

use crate::files::create_private;
use crate::holder::{RESPONSE_TIMEOUT, send_request};
use crate::home::Home;
#[cfg(target_os = "linux")]
use crate::sys::os::fork_server::{self, ForkServer};
use crate::sys::{os, socket};
use crate::{executable, failpoint, ipc};

#[cfg(target_os = "linux")]
const FORK_SERVER_VERB: &str = "fork-server";

#[derive(Default)]
pub struct HolderSpawner {
    /// It is started with the first holder.
    #[cfg(target_os = "linux")]
    server: tokio::sync::Mutex<Option<ForkServer>>,
}

fn build_command(home: &Home, verb: &str) -> Command {
    let mut command = executable::build_own_command(&EnvVars::default(), &executable::get_own_path(home));
    command.arg(verb).args(home.to_flags()).current_dir("/");
    command
}

impl HolderSpawner {
    #[cfg(target_os = "linux")]
    async fn spawn(&self, home: &Home, actor: &Key, listener: os::OwnedStream) -> io::Result<()> {
        let (mut server, arguments) = (self.server.lock().await, [actor.namespace.as_str(), &actor.name]);
        if let Some(running) = server.take()
            && running.fork(&arguments, &listener).await.is_ok()
        {
            *server = Some(running);
            return Ok(());
        }
        server.insert(ForkServer::spawn(build_command(home, FORK_SERVER_VERB))?).fork(&arguments, &listener).await
    }

    #[cfg(not(target_os = "linux"))]
    #[expect(clippy::unused_async, reason = "it has the signature of the one for Linux")]
    async fn spawn(&self, home: &Home, actor: &Key, listener: os::OwnedStream) -> io::Result<()> {
        let mut command = build_command(home, HOLDER_VERB);
        command.args([&actor.namespace, &actor.name]);
        os::spawn_daemon(command, Some(listener), None)
    }

    /// Call it when the last holder is gone, so that a controller without agents has no other process.
    pub fn stop_server(&self) {
        #[cfg(target_os = "linux")]
        drop(self.server.try_lock().map(|mut server| server.take()));
    }

    /// Makes sure that the actor has a holder of this build. `has_holder` says that it has one whose run has exited.
    pub async fn ensure_current(&self, home: &Home, actor: &Key, has_holder: bool) -> io::Result<()> {
        if has_holder {
            let own_build = executable::read_build_id(&executable::get_own_path(home));
            let response = send_request(home, actor, &Request::Watch).await?;
            if matches!(response, Response::State(state) if state.build == own_build) {
                return Ok(());
            }
            send_request(home, actor, &Request::Release).await?;
        }
        let directory = home.actor(actor);
        create_private(&directory.0)?;
        // The socket is bound here, and becomes the holder's standard input. So a client can connect at once, and a
        // socket that accepts always has a live holder.
        let listener = socket::bind_for_child(&directory.socket())?;
        ipc::with_timeout(RESPONSE_TIMEOUT, self.spawn(home, actor, listener)).await?;
        failpoint::after(home, "spawn");
        Ok(())
    }
}

/// What a process that [`HolderSpawner`] has started must be the holder of, with the value of `prepare`. That runs once
/// in a fork server, so its holders share the memory. None if `arguments` are those of another command.
pub fn receive_assignment<T>(arguments: &[String], prepare: impl FnOnce() -> T) -> Option<(Home, Key, T)> {
    match arguments {
        [verb, _, home, group, name] if verb == HOLDER_VERB => {
            Some((Home::from_resolved(home.as_ref()), Key::actor(group, name), prepare()))
        }
        #[cfg(target_os = "linux")]
        [verb, flag, home, _padding] if verb == FORK_SERVER_VERB => {
            let prepared = prepare();
            match fork_server::serve(&[castctl_schema::CASTCTL, HOLDER_VERB, flag, home]).ok().flatten().as_deref() {
                Some([group, name]) => Some((Home::from_resolved(home.as_ref()), Key::actor(group, name), prepared)),
                _ => std::process::exit(0),
            }
        }
        _ => None,
    }
}
