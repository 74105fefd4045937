//! The process that owns one actor's terminal and outlives the controller.
//!
//! A holder runs one agent at a time, and is the parent of every orphan below it. It reports that a run has exited
//! only when all its descendants are gone, and it stays until it is released, so that the exit and the Group's private
//! values wait for the next controller.

mod approvals;
mod attach;
mod conversation;
mod cost;
mod detector;
#[cfg(test)]
mod fuzz;
mod guard_command;
mod headless;
mod hook_command;
mod hooks;
mod keys;
mod log;
mod meter;
mod osc;
mod redact;
mod replay;
mod run;
mod slash;
mod submit;
mod terminal;
mod timeline;
pub mod verbs;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use castctl_api::caller::authorize_approver;
use castctl_api::environment::EnvVars;
use castctl_api::holder::{Launch, Phase, Request, Response, Run, Server, Size, State, SubmitResult};
use castctl_platform::caller;
use castctl_platform::executor::block_on;
use castctl_platform::holder_spawner::receive_assignment;
use castctl_platform::home::{ActorDirectory, Home};
use castctl_platform::ipc::{self, Reader, Writer};
use castctl_platform::screen::Screen;
use castctl_platform::signal::{Signal, SignalListener};
use castctl_platform::sys::{self, socket};
use castctl_schema::Key;
use castctl_schema::text::truncate_line;
use tokio::sync::{Notify, watch};

use self::approvals::Approvals;
use self::headless::Driver;
use self::meter::TokenMeter;
use self::redact::Redactor;
use self::terminal::Terminal;

/// The state of the run that is alive. The modules that implement its behaviour all use it.
struct Agent {
    launch: Launch,
    terminal: Terminal,
    driver: Option<Driver>,
    meter: RefCell<TokenMeter>,
    cost_meter: RefCell<cost::CostMeter>,
    subagent_started: Notify,
    approvals: Approvals,
    redactor: Rc<Redactor>,
    grace: Cell<Option<Duration>>,
    stop_requested: Notify,
}

struct Holder {
    home: Home,
    directory: ActorDirectory,
    tag: u64,
    state: watch::Sender<State>,
    /// The run that is alive.
    agent: RefCell<Option<Rc<Agent>>>,
    /// That of the current or last run.
    redactor: RefCell<Option<Rc<Redactor>>>,
    /// That of the current or last run. Before the first run it is empty, and that run uses it.
    screen: RefCell<Rc<RefCell<Screen>>>,
    group_env: RefCell<EnvVars>,
    released: Notify,
}

/// Runs as a holder, and exits, if `arguments` say so. Otherwise it returns at once.
pub fn run_if_requested(arguments: &[String]) {
    if let Some((home, actor, screen)) = receive_assignment(arguments, || Screen::new(Size::default())) {
        // Freeing the holder would copy the pages that it shares with other holders.
        let _ = block_on(async { serve(&home, &actor, screen).await.map(|_holder| std::process::exit(0)) });
        std::process::exit(1);
    }
}

async fn serve(home: &Home, actor: &Key, screen: Screen) -> io::Result<Rc<Holder>> {
    // With one task dead it would answer and yet not watch its agent. A release build aborts by itself.
    std::panic::set_hook(Box::new(|_| std::process::abort()));
    sys::start_session()?;
    let listener = socket::take_inherited_listener(&home.actor(actor).socket())?;
    let mut terminate = SignalListener::new(&[Signal::Terminate])?;
    let holder = Rc::new(Holder {
        home: home.clone(),
        redactor: RefCell::default(),
        directory: home.actor(actor),
        tag: home.tag(actor),
        state: watch::Sender::new(State::new(&castctl_platform::executable::read_build_id(&sys::get_own_executable()))),
        agent: RefCell::default(),
        screen: RefCell::new(Rc::new(screen.into())),
        group_env: RefCell::default(),
        released: Notify::new(),
    });
    loop {
        tokio::select! {
            stream = socket::accept(&listener) => drop(tokio::task::spawn_local(Box::pin(holder.clone().handle_connection(stream)))),
            () = holder.released.notified() => return Ok(holder),
            () = terminate.recv() => break,
        }
    }
    if let Some(agent) = holder.agent() {
        agent.stop(Duration::from_secs(castctl_schema::resolve::DEFAULT_STOP_GRACE_SECONDS.into()));
        holder.wait_for_exit().await;
    }
    Ok(holder)
}

impl Holder {
    fn agent(&self) -> Option<Rc<Agent>> {
        self.agent.borrow().clone()
    }

    /// Changes the run's state, and tells the watchers if that made a difference.
    fn update(&self, change: impl FnOnce(&mut Run)) {
        self.state.send_if_modified(|state| {
            let Some(run) = &mut state.run else { return false };
            let before = run.clone();
            change(run);
            timeline::record_transitions(&before, run);
            *run != before
        });
    }

    async fn wait_for_exit(&self) {
        let gone = |state: &State| state.run.as_ref().is_none_or(|run| matches!(run.phase, Phase::Exited(_)));
        let _ = self.state.subscribe().wait_for(gone).await;
    }

    fn authorize_person(&self, peer_pid: Option<u32>) -> castctl_api::Result<()> {
        authorize_approver(caller::identify_peer(&self.home, peer_pid)?.as_ref())
    }

    async fn handle_connection(self: Rc<Self>, stream: socket::Stream) -> io::Result<()> {
        let peer_pid = socket::get_peer_pid(&stream);
        let (mut reader, mut writer) = ipc::split(stream);
        let request = match reader.read_request().await {
            Ok(Some(request)) => request,
            Ok(None) => return Ok(()),
            Err(_) => return writer.send(&Response::Unsupported).await,
        };
        let response = match (request, self.agent()) {
            (Request::Watch, _) => return self.stream_states(reader, writer).await,
            (Request::GetPrivateEnv, _) => Response::PrivateEnv(self.group_env.borrow().clone()),
            (Request::SetPrivateEnv(group_env), _) => {
                self.group_env.replace(group_env);
                Response::Done
            }
            (Request::Release, None) => {
                // The socket goes first: once the answer is read, the holder must count as absent.
                let _ = std::fs::remove_file(self.directory.socket());
                let sent = writer.send(&Response::Done).await;
                self.released.notify_one();
                return sent;
            }
            (Request::Launch(launch), None) => run::launch(&self, *launch)
                .map_or_else(|error| Response::Refused(error.to_string()), |()| Response::Done),
            (Request::Stop { .. } | Request::Configure(_), None) => Response::Done,
            (Request::Redact(text), _) => {
                self.redactor.borrow().as_ref().map_or(Response::Done, |redactor| Response::Text(redactor.redact(text)))
            }
            (Request::Answer(name, answer), agent) => {
                let result = self.authorize_person(peer_pid).map_err(|error| error.message).and_then(|()| {
                    let agent =
                        agent.ok_or_else(|| format!("request {name} was cancelled, because its agent has exited"))?;
                    agent.answer_request(&self, &name, answer)
                });
                result.map_or_else(Response::Refused, |()| Response::Done)
            }
            (Request::SubmitPrompt(_), None) => Response::SubmitResult(SubmitResult::NotReady),
            (_, None) => Response::Refused("it is not running".into()),
            (Request::Attach(size), Some(agent)) => {
                let size = size.filter(|_| agent.driver.is_none());
                let is_person = size.is_some() && self.authorize_person(peer_pid).is_ok();
                return attach::serve_attach(&self, &agent, size, is_person, reader, writer).await;
            }
            (Request::Hook { launch, event }, Some(agent)) => {
                if launch == agent.launch.id && agent.handle_hook(&self, &event) && event.is_approval_request() {
                    agent.serve_hook_request(&self, *event, &mut reader).await
                } else {
                    Response::Done
                }
            }
            (Request::Logs { follow }, Some(agent)) => {
                return attach::serve_logs(&self, &agent, follow, reader, writer).await;
            }
            (Request::Handshake { launch }, Some(agent)) if launch.as_ref().is_none_or(|id| *id == agent.launch.id) => {
                self.update(|run| run.handshake = true);
                Response::Done
            }
            (Request::SubmitPrompt(prompt), Some(agent)) => {
                Response::SubmitResult(agent.submit(&self, &prompt, false).await)
            }
            (Request::Interrupt(key), Some(agent)) => {
                agent.interrupt_turn(&self, key.as_deref()).await;
                Response::Done
            }
            (Request::Command(command), Some(agent)) => {
                tokio::task::spawn_local(agent.command(self.clone(), command));
                Response::Done
            }
            (Request::SlashCommand { line, close_key }, Some(agent)) => tokio::select! {
                result = agent.run_slash_command(&self, &line, close_key.as_deref()) => {
                    result.map_or_else(Response::Refused, Response::Text)
                }
                () = self.wait_for_exit() => Response::Refused("it has exited".into()),
            },
            (request, Some(agent)) => self.handle_request(request, &agent),
        };
        writer.send(&response).await
    }

    fn handle_request(&self, request: Request, agent: &Agent) -> Response {
        match request {
            Request::Stop { grace_seconds, only_if_idle } => {
                if !only_if_idle || agent.terminal.refresh_status(self).idle {
                    agent.stop(Duration::from_secs(grace_seconds.into()));
                    self.update(|run| run.phase = Phase::Stopping);
                }
            }
            Request::Configure(monitor_config) => {
                agent.terminal.detector.borrow_mut().configure(&monitor_config);
                self.update(|run| run.monitor_config = monitor_config);
                agent.terminal.refresh_status(self);
            }
            Request::ReportCost { launch, session, total_usd } if launch == agent.launch.id => {
                agent.handle_cost_report(self, session, total_usd);
            }
            Request::ReportCost { .. } => {}
            Request::ReportServer { name, error } if agent.launch.servers.contains_key(&name) => {
                self.update(|run| match error {
                    Some(error) => drop(run.server_errors.insert(name, truncate_line(&agent.redact(error), 300))),
                    None => drop(run.server_errors.remove(&name)),
                });
            }
            Request::GetInstructions => return Response::Text(agent.launch.instructions.clone()),
            Request::ListExtraTools => return Response::Names(agent.launch.extra_tools.clone()),
            Request::Server(name) => {
                let (env, workdir) = (agent.launch.env.clone(), agent.launch.workdir.clone());
                let server =
                    agent.launch.servers.get(&name).cloned().map(|definition| Server { definition, env, workdir });
                return server.map_or(Response::Done, |server| Response::Server(server.into()));
            }
            _ => return Response::Refused("another run is alive".into()),
        }
        Response::Done
    }

    async fn stream_states(&self, mut reader: Reader<Request>, mut writer: Writer<Response>) -> io::Result<()> {
        let mut states = self.state.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            writer.send(&Response::State(state.into())).await?;
            tokio::select! {
                _ = states.changed() => {}
                _ = reader.next() => return Ok(()),
            }
        }
    }
}
