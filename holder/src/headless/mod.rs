//! Drives an agent over pipes. Messages become turns, and the holder does it, so a turn survives the controller.
//!
//! Each protocol is a state machine without I/O: it takes messages in, and leaves [`Effect`]s in an [`RpcChannel`].
//! Text for people goes to the screen model, so `logs` and `attach` work as they do for a terminal.

mod acp;
mod acp_calls;
mod app_server;
mod stream_json;

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use castctl_api::holder::{EXITED_DURING_TURN, HeadlessConfig, SubmitResult, TurnEventKind};
use castctl_api::jsonrpc::{self, Codec, Rpc};
use castctl_platform::sys::stdio::{PipeReader, PipeWriter};
use castctl_schema::approval::{ApprovalType, Decision};
use castctl_schema::text::{escape_control_chars, truncate_line};
use castctl_schema::{Approvals, PermissionMode, Protocol as Kind};
use futures_util::StreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::approvals::{ApprovalRequest, Responder};
use super::conversation::SessionUpdates;
use super::{Agent, Holder};

const MAX_LINE_BYTES: usize = 64 << 20;
/// An agent that leaves this many messages unread on its standard input is stopped.
const MAX_QUEUED_MESSAGES: usize = 1024;
/// A turn that is past its deadline has this long to confirm that it is cancelled.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, PartialEq)]
enum Effect {
    Send(Value),
    Print(String),
    /// A complete text of the model. The last one of a turn is kept.
    Response(String),
    Session(String),
    Ready,
    /// It cannot start, until a person fixes the cause.
    Blocked(String),
    /// The saved conversation is not known to the CLI.
    Rejected,
    /// The name of the tool that is in use, and the description for the log.
    Tool(Option<(String, String)>),
    /// A request for approval, with the protocol's id and message.
    Ask(Box<ApprovalRequest>, Value, Value),
    /// The request with this id needs no response any more.
    Withdrawn(Value),
    /// A request that castctl cannot answer.
    Refused(String),
    Tokens(u64),
    /// What the conversation has cost so far, in US dollars.
    TotalCost(f64),
    /// The permission mode that the CLI is in.
    Mode(String),
    /// Whether the CLI or a subagent is working. A turn ends only once none is, and work outside a turn begins one.
    Busy(bool),
    Completed,
    Failed {
        status: Option<i64>,
        resets_at: Option<Timestamp>,
        text: String,
    },
}

#[derive(Default)]
struct RpcChannel {
    effects: Vec<Effect>,
    codec: Codec,
}

impl RpcChannel {
    fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    fn print_text(&mut self, text: impl Into<String>) {
        self.emit(Effect::Print(text.into()));
    }

    fn fail(&mut self, status: Option<i64>, text: impl Into<String>) {
        self.emit(Effect::Failed { status, resets_at: None, text: text.into() });
    }

    fn request(&mut self, method: &'static str, params: &Value) {
        let message = self.codec.encode_request(method, params);
        self.emit(Effect::Send(message));
    }

    fn notify(&mut self, method: &str, params: &Value) {
        self.emit(Effect::Send(jsonrpc::encode_notification(method, params)));
    }

    fn reply(&mut self, id: &Value, result: Option<Value>) {
        self.emit(Effect::Send(jsonrpc::encode_response(id, result)));
    }

    fn classify<'a>(&mut self, message: &'a Value) -> Rpc<'a> {
        self.codec.decode(message)
    }
}

fn print_text(agent: &Agent, text: &str) {
    agent.terminal.feed(escape_control_chars(text).replace('\n', "\r\n").as_bytes());
}

fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Stores `total` in `previous`, and returns the increase. A total that has fallen was counted from zero again.
fn advance_total(previous: &mut u64, total: u64) -> u64 {
    total.checked_sub(std::mem::replace(previous, total)).unwrap_or(total)
}

fn parse_epoch_seconds(value: &Value) -> Option<Timestamp> {
    Timestamp::from_second(value.as_i64()?).ok()
}

trait Protocol {
    fn start(&mut self, channel: &mut RpcChannel);
    fn receive(&mut self, message: &Value, channel: &mut RpcChannel);
    fn prompt(&mut self, text: &str, channel: &mut RpcChannel);
    fn cancel(&mut self, channel: &mut RpcChannel);
    /// Responds to the `message` of an [`Effect::Ask`].
    fn decide(&mut self, message: &Value, decision: &Decision, channel: &mut RpcChannel);
    /// Whether a denial can give the model its reason.
    fn carries_reasons(&self) -> bool {
        false
    }
    /// Runs one of the CLI's own commands as a turn.
    fn command(&mut self, command: &str, channel: &mut RpcChannel) {
        self.prompt(command, channel);
    }
}

struct DriverState {
    protocol: Box<dyn Protocol>,
    channel: RpcChannel,
    /// When the current turn began, and whether it has been cancelled.
    turn: Option<(Instant, bool)>,
    /// The role, until the first turn of a new conversation has carried it.
    preamble: Option<String>,
    ready_at: Option<Instant>,
    /// Since when a request has been pending. That time does not count toward the turn's deadline.
    waiting_since: Option<Instant>,
    is_input_full: bool,
    /// The current turn was cancelled on request, so its end is no failure.
    is_interrupted: bool,
    /// While the CLI is busy, the effect that will end the turn.
    deferred_result: Option<Effect>,
}

impl DriverState {
    fn open_request(&mut self, holder: &Holder, agent: &Agent, request: ApprovalRequest, id: Value, message: &Value) {
        let description =
            format!("{} {}", request.tool, truncate_line(&agent.redact(json!(request.input).to_string()), 300));
        // An approval must not lift `plan`.
        let decision =
            if agent.launch.permission_mode == PermissionMode::Plan && request.r#type != ApprovalType::Question {
                self.channel.emit(Effect::Refused(description));
                Some(Decision::Deny { reason: Some("This actor is read-only.".into()) })
            } else {
                let decision = agent.open_request(holder, request, Responder::Protocol(id, message.clone()));
                if !matches!(decision, Some(Decision::Approve { .. })) {
                    self.channel.print_text(format!("\n[asks for approval: {description}]\n"));
                }
                decision
            };
        decision.inspect(|decision| self.protocol.decide(message, decision, &mut self.channel));
    }

    fn begin_turn(&mut self, holder: &Holder, agent: &Agent, text: &str) {
        self.turn = Some((Instant::now(), false));
        agent.terminal.detector.borrow_mut().set_headless_activity(true);
        holder.update(|run| {
            run.session_state.has_turn = true;
            run.session_state.record_event(TurnEventKind::TurnStarted, text.lines().next().unwrap_or_default());
        });
    }

    /// `effect` is `Completed` or `Failed`.
    fn end_turn(&mut self, holder: &Holder, agent: &Agent, effect: Effect) {
        let Some((_, cancelled)) = self.turn.take() else { return };
        let is_interrupted = std::mem::take(&mut self.is_interrupted);
        let failure = match effect {
            _ if is_interrupted => None,
            Effect::Failed { .. } if cancelled => {
                Some((None, None, "it ran past its deadline, and was cancelled".into()))
            }
            Effect::Failed { status, resets_at, text } => Some((status, resets_at, agent.redact(text))),
            _ => None,
        };
        print_text(
            agent,
            &failure.as_ref().map_or("\n[turn completed]\n".into(), |(.., text)| format!("\n[turn failed: {text}]\n")),
        );
        holder.update(|run| {
            run.session_state.tool = None;
            if let Some((status, resets_at, text)) = failure {
                let prompt_prefix = run
                    .session_state
                    .turn_events
                    .iter()
                    .rfind(|it| it.kind == TurnEventKind::TurnStarted)
                    .and_then(|it| it.text.split_inclusive(']').next());
                let text =
                    format!("{} (in the turn for {})", truncate_line(&text, 300), prompt_prefix.unwrap_or_default());
                run.session_state.record_failure(status, resets_at, &text);
            } else {
                (run.session_state.failure, run.session_state.limited_until) = (None, None);
                run.session_state.record_event(TurnEventKind::TurnCompleted, "the turn has ended");
            }
        });
        agent.cancel_requests(holder, None, "its turn has ended");
        agent.terminal.detector.borrow_mut().set_headless_activity(false);
    }
}

pub(super) struct Driver {
    state: RefCell<DriverState>,
    outgoing: mpsc::Sender<Value>,
    pipes: RefCell<Option<(PipeWriter, PipeReader, mpsc::Receiver<Value>)>>,
    deadline_changed: Notify,
}

impl Driver {
    pub fn new(input: PipeWriter, output: PipeReader, config: &HeadlessConfig, approvals: &Approvals) -> Self {
        let (outgoing, queued) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let pipes = (input, output, queued);
        let protocol: Box<dyn Protocol> = match config.protocol {
            Kind::StreamJson => Box::new(stream_json::StreamJson::new(config, approvals)),
            Kind::AppServer => Box::new(app_server::AppServer::new(config)),
            Kind::Acp => Box::new(acp::Acp::new(config)),
        };
        let preamble = config.preamble.clone().filter(|_| config.resume.is_none());
        let state = DriverState {
            protocol,
            channel: RpcChannel::default(),
            turn: None,
            preamble,
            ready_at: None,
            waiting_since: None,
            is_input_full: false,
            is_interrupted: false,
            deferred_result: None,
        };
        Self { state: state.into(), outgoing, pipes: Some(pipes).into(), deadline_changed: Notify::new() }
    }

    /// Lets the protocol take a step, and carries out what it leaves.
    fn step(&self, holder: &Holder, agent: &Agent, step: impl FnOnce(&mut dyn Protocol, &mut RpcChannel)) {
        let state = &mut *self.state.borrow_mut();
        step(&mut *state.protocol, &mut state.channel);
        while !state.channel.effects.is_empty() {
            for effect in std::mem::take(&mut state.channel.effects) {
                self.apply(state, holder, agent, effect);
            }
        }
        if agent.approvals.has_pending() {
            state.waiting_since.get_or_insert_with(Instant::now);
        } else if let Some((since, (started_at, _))) = state.waiting_since.take().zip(state.turn.as_mut()) {
            *started_at += since.max(*started_at).elapsed();
        }
        agent.terminal.refresh_requested.notify_one();
    }

    pub fn carries_reasons(&self) -> bool {
        self.state.borrow().protocol.carries_reasons()
    }

    pub fn send_decision(&self, holder: &Holder, agent: &Agent, message: &Value, decision: &Decision) {
        self.step(holder, agent, |protocol, channel| {
            channel.print_text(if matches!(decision, Decision::Deny { .. }) { "[denied]\n" } else { "[answered]\n" });
            protocol.decide(message, decision, channel);
        });
        self.deadline_changed.notify_one();
    }

    fn apply(&self, state: &mut DriverState, holder: &Holder, agent: &Agent, effect: Effect) {
        let print = |text: &str| print_text(agent, text);
        let config = agent.launch.headless.as_ref();
        match effect {
            Effect::Send(message) => {
                if self.outgoing.try_send(message).is_err() && !std::mem::replace(&mut state.is_input_full, true) {
                    print("\n[the agent does not read its input, and is stopped]\n");
                    agent.abort();
                }
            }
            Effect::Response(text) => agent.terminal.detector.borrow_mut().turn_text = agent.format_turn_text(&text),
            Effect::Print(text) => print(&text),
            Effect::Session(id) => holder.update(|run| run.session_state.session = Some(id)),
            Effect::Ready => {
                state.ready_at =
                    Some(Instant::now() + Duration::from_millis(config.map_or(0, |it| it.settle_ms).into()));
            }
            Effect::Blocked(cause) => {
                print(&format!("[cannot start: {cause}]\n"));
                agent.terminal.detector.borrow_mut().startup_error =
                    Some(agent.redact(format!("it cannot start a session: {cause}")));
            }
            Effect::Rejected => {
                state.preamble = config.and_then(|it| it.preamble.clone());
                holder.update(|run| run.session_state.rejected = true);
            }
            Effect::Tool(tool) => {
                tool.as_ref().inspect(|(_, description)| print(&format!("\n[tool: {description}]\n")));
                holder.update(|run| {
                    run.session_state.tool = tool.map(|(name, _)| truncate_line(&agent.redact(name), 80));
                });
            }
            Effect::Ask(request, id, message) => state.open_request(holder, agent, *request, id, &message),
            Effect::Withdrawn(id) => agent.cancel_requests(holder, Some(&id), "the CLI has withdrawn it"),
            Effect::Refused(request) => {
                print(&format!("\n[refused: {request}]\n"));
                holder.update(|run| {
                    run.session_state.record_event(TurnEventKind::ApprovalRefused, &agent.redact(request));
                });
            }
            Effect::Tokens(tokens) => holder.update(|run| run.session_state.tokens += tokens),
            Effect::TotalCost(total) => holder.update(|run| {
                // A total that has fallen belongs to a conversation whose earlier cost the CLI has not kept.
                let before = run
                    .session_state
                    .total_usd
                    .or(config.map(|it| it.initial_cost_usd))
                    .filter(|before| *before <= total);
                (run.session_state.usd, run.session_state.total_usd) =
                    (run.session_state.usd + total - before.unwrap_or(0.0), Some(total));
            }),
            Effect::Mode(mode) => {
                let fallback = agent.launch.monitor_config.auto_fallback.as_ref();
                agent.terminal.detector.borrow_mut().is_auto_unavailable =
                    fallback.is_some_and(|it| it.mode == Some(mode));
            }
            Effect::Busy(true) => {
                state.deferred_result.get_or_insert(Effect::Completed);
                if state.turn.is_none() {
                    state.begin_turn(holder, agent, "[background] the CLI has begun a turn");
                }
            }
            Effect::Busy(false) => {
                if let Some(result) = state.deferred_result.take() {
                    self.apply(state, holder, agent, result);
                }
            }
            Effect::Completed | Effect::Failed { .. } if let Some(deferred) = &mut state.deferred_result => {
                // The first failure is the turn's result.
                if *deferred == Effect::Completed {
                    *deferred = effect;
                }
            }
            Effect::Completed | Effect::Failed { .. } => state.end_turn(holder, agent, effect),
        }
    }

    /// Begins a turn with a message, or with one of the CLI's own commands.
    pub fn start_turn(&self, holder: &Holder, agent: &Agent, text: &str, is_command: bool) -> SubmitResult {
        if !super::submit::can_submit(holder, &agent.terminal) {
            return SubmitResult::NotReady;
        }
        let preamble = {
            let mut state = self.state.borrow_mut();
            state.begin_turn(holder, agent, text);
            state.preamble.take_if(|_| !is_command).map(|role| role + "\n\n").unwrap_or_default()
        };
        self.step(holder, agent, |protocol, channel| {
            channel.print_text(format!("\n> {text}\n\n"));
            if is_command { protocol.command(text, channel) } else { protocol.prompt(&(preamble + text), channel) }
        });
        agent.terminal.refresh_status(holder);
        self.deadline_changed.notify_one();
        SubmitResult::Accepted
    }

    /// A turn that was in progress when the agent ended did not complete.
    pub fn handle_exit(&self, holder: &Holder, agent: &Agent) {
        self.state.borrow_mut().deferred_result = None;
        self.step(holder, agent, |_, channel| channel.fail(None, EXITED_DURING_TURN));
    }

    fn next_deadline(&self, holder: &Holder) -> Option<Instant> {
        let allowed =
            Duration::from_secs(holder.state.borrow().run.as_ref()?.monitor_config.turn_deadline_seconds.into());
        let state = self.state.borrow();
        let turn = state.turn.filter(|_| state.waiting_since.is_none());
        state.ready_at.or(turn.map(|(since, cancelled)| since + if cancelled { CANCEL_TIMEOUT } else { allowed }))
    }

    fn deadline_passed(&self, holder: &Holder, agent: &Agent) {
        let mut state = self.state.borrow_mut();
        if state.ready_at.take().is_some() {
            agent.terminal.detector.borrow_mut().set_headless_activity(state.turn.is_some());
            return agent.terminal.refresh_requested.notify_one();
        }
        drop(state);
        self.cancel_turn(holder, agent);
    }

    pub fn interrupt_turn(&self, holder: &Holder, agent: &Agent) {
        if self.state.borrow().turn.is_some_and(|(_, is_cancelled)| !is_cancelled) {
            self.state.borrow_mut().is_interrupted = true;
            self.cancel_turn(holder, agent);
            agent.cancel_requests(holder, None, "its Task was cancelled");
            self.step(holder, agent, |_, _| {});
            self.deadline_changed.notify_one();
        }
    }

    /// An agent that has ignored an earlier cancellation is aborted.
    fn cancel_turn(&self, holder: &Holder, agent: &Agent) {
        let mut state = self.state.borrow_mut();
        let cancel_ignored = state.turn.replace((Instant::now(), true)).is_some_and(|(_, cancelled)| cancelled);
        // A subagent's cancellation gives no result of its own.
        if let Some(deferred @ Effect::Completed) = &mut state.deferred_result {
            *deferred = Effect::Failed { status: None, resets_at: None, text: String::new() };
        }
        drop(state);
        if cancel_ignored {
            agent.abort();
        } else {
            self.step(holder, agent, |protocol, channel| protocol.cancel(channel));
        }
    }

    pub async fn serve(&self, holder: &Holder, agent: &Agent) -> Infallible {
        let Some((mut input, output, mut queued)) = self.pipes.take() else { return std::future::pending().await };
        let write = async {
            while let Some(message) = queued.recv().await {
                let _ = input.write_all(format!("{message}\n").as_bytes()).await;
            }
        };
        let read = async {
            let mut lines = FramedRead::new(
                output,
                AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES),
            );
            self.step(holder, agent, |protocol, channel| protocol.start(channel));
            loop {
                let deadline = self.next_deadline(holder);
                tokio::select! {
                    line = lines.next() => match line {
                        Some(Ok(line)) => self.step(holder, agent, |protocol, channel| match serde_json::from_slice(&line) {
                            Ok(message) => protocol.receive(&message, channel),
                            Err(_) => channel.print_text(String::from_utf8_lossy(&line) + "\n"),
                        }),
                        // An agent whose output has closed is aborted, after time to finish if it is exiting.
                        _ => break tokio::time::sleep(Duration::from_secs(2)).await,
                    },
                    () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => self.deadline_passed(holder, agent),
                    () = self.deadline_changed.notified() => {}
                }
            }
        };
        tokio::select! {
            () = write => {}
            () = read => {}
        }
        agent.abort();
        std::future::pending().await
    }
}
