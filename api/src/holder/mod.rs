//! The holder protocol. Holders outlive upgrades, so each side must understand older and newer peers.
//!
//! - A reader ignores unknown fields, stream messages and turn events. Every added field has a default.
//! - A holder answers a request that it cannot decode with [`Response::Unsupported`].
//! - [`State`] has the range of versions that a holder serves. An addition raises [`VERSION`]. A change that an older
//!   client would misread, such as a new [`Phase`], also raises [`MIN_VERSION`].
//! - [`Launch`] goes only to a holder of the sender's own build, so it may change freely.

mod hook;
mod launch;
mod run;

use base64::prelude::{BASE64_STANDARD, Engine};
use castctl_schema::approval::Answer;
use serde::{Deserialize, Serialize};

pub use self::hook::{BackgroundTask, HookEvent};
pub use self::launch::{HeadlessConfig, Launch, MonitorConfig, Server, SessionTracking};
pub use self::run::{
    Exit, ExitReason, Phase, Process, Run, SessionState, TerminalStatus, Turn, TurnEvent, TurnEventKind,
};
use crate::environment::EnvVars;

/// The newest version of the protocol that this build implements.
pub const VERSION: u32 = 5;
/// The oldest version that this build still serves and understands.
pub const MIN_VERSION: u32 = 1;

/// The hidden verb that runs a holder: `castctl holder --home DIR GROUP NAME`.
pub const HOLDER_VERB: &str = "holder";
/// The hidden verb that a CLI's hooks run. It sends [`Request::Hook`].
pub const HOOK_VERB: &str = "hook";

/// The hidden verb that checks a tool call against deny rules: `castctl guard RULES`.
pub const GUARD_VERB: &str = "guard";
/// The hidden verb that sends [`Request::ReportCost`]: `castctl report-cost TOTAL_POINTER SESSION_POINTER`.
pub const COST_VERB: &str = "report-cost";

/// A field that castctl's own process adds to an OSC 7501 report: `draft` or `blocked`. Its `msg` then says why a page
/// takes no message.
pub const PAGE_FIELD: &str = "castctl-page";

/// The start of the `TurnFailed` text of a headless agent that exited during a turn.
pub const EXITED_DURING_TURN: &str = "the agent ended in mid-turn";

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Streams [`Response::State`], now and at each change.
    Watch,
    /// Refused while an earlier run is alive.
    Launch(Box<Launch>),
    /// Begins to end the run. With `only_if_idle`, a busy one is left alone.
    Stop {
        grace_seconds: u32,
        only_if_idle: bool,
    },
    /// Exits, unless a run is alive.
    Release,
    Configure(MonitorConfig),
    /// Keeps a Group's private values for a later controller.
    #[serde(rename = "Remember")]
    SetPrivateEnv(EnvVars),
    #[serde(rename = "Recall")]
    GetPrivateEnv,
    /// Types one line and its Enter, if the agent is at its prompt.
    #[serde(rename = "Knock")]
    SubmitPrompt(String),
    /// Runs one of the CLI's own commands, such as `/compact`, at its next prompt.
    Command(String),
    /// Runs a slash command for a person, and responds with the resulting screen as [`Response::Text`]. `close_key`
    /// closes the panel that it opens. Since version 5.
    SlashCommand {
        line: String,
        close_key: Option<String>,
    },
    /// Ends the current turn: through the protocol, or in a terminal with this key. Since version 4.
    Interrupt(Option<String>),
    /// The response to a request for approval waits for the answer, and is then the text that the hook prints.
    Hook {
        launch: String,
        event: Box<HookEvent>,
    },
    /// Answers the pending request of this name. Since version 3.
    Answer(String, Answer),
    /// Removes the secrets of the current or last run from a text. Since version 3.
    Redact(String),
    #[serde(rename = "Briefing")]
    GetInstructions,
    /// Since version 2.
    ListExtraTools,
    /// An MCP client has reached the mailbox server. `launch` is none for a descendant of this holder.
    Handshake {
        launch: Option<String>,
    },
    /// The definition of one of the run's MCP servers.
    Server(String),
    /// Sets or clears the error of one of the run's MCP servers. Since version 2.
    ReportServer {
        name: String,
        error: Option<String>,
    },
    /// The total cost of a conversation in a terminal. Since version 3.
    ReportCost {
        launch: String,
        session: String,
        total_usd: f64,
    },
    /// Streams [`Response::Output`]. With a size, the client may then send `Input` and `Resize`.
    Attach(Option<Size>),
    Input(Bytes),
    Resize(Size),
    /// Streams [`Response::Text`].
    Logs {
        follow: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Done,
    Refused(String),
    /// The holder could not decode the request. Since version 2; an older holder closes the connection.
    Unsupported,
    State(Box<State>),
    #[serde(rename = "Values")]
    PrivateEnv(EnvVars),
    #[serde(rename = "Knocked")]
    SubmitResult(SubmitResult),
    Server(Box<Server>),
    Output(Bytes),
    /// The size of the terminal, before the first `Output` that was written for it. Since version 4.
    Resized(Size),
    Text(String),
    Names(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The holder's [`VERSION`].
    pub version: u32,
    /// The holder's [`MIN_VERSION`].
    #[serde(default)]
    pub min_version: u32,
    /// Identifies the holder's executable.
    #[serde(default)]
    pub build: String,
    /// The current run, or the last one.
    pub run: Option<Run>,
}

impl State {
    /// The state of a new holder whose executable has the id `build`.
    pub fn new(build: &str) -> Self {
        Self { version: VERSION, min_version: MIN_VERSION, build: build.into(), run: None }
    }

    /// Whether the holder's range of versions overlaps this build's.
    pub fn is_compatible(&self) -> bool {
        self.min_version <= VERSION && MIN_VERSION <= self.version
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SubmitResult {
    Accepted,
    /// Nothing was typed, so it may be tried again.
    #[serde(rename = "NotNow")]
    NotReady,
    /// Something was typed, and no sign followed that it was taken.
    Unconfirmed(String),
    Failed(String),
}

/// Terminal bytes, in Base64 on the wire.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Bytes(pub Vec<u8>);

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

impl Default for Size {
    fn default() -> Self {
        Self { columns: 120, rows: 40 }
    }
}
