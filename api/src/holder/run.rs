//! What a holder reports of one run of its agent.

use std::collections::BTreeMap;

use castctl_schema::approval::Approval;
use castctl_schema::status::{Activity, StatusError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::{As, DefaultOnError, Same, VecSkipError};

use super::launch::MonitorConfig;
use crate::activity::Timeline;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub launch: String,
    pub agent: Process,
    pub started_at: Timestamp,
    pub phase: Phase,
    #[serde(rename = "rules")]
    pub monitor_config: MonitorConfig,
    #[serde(rename = "signs")]
    pub terminal_status: TerminalStatus,
    #[serde(rename = "talk")]
    pub session_state: SessionState,
    /// It has lived long enough that an exit is no longer part of a crash loop.
    pub stable: bool,
    pub handshake: bool,
    /// Why each of its MCP servers that has failed cannot be used, by name.
    #[serde(default)]
    pub server_errors: BTreeMap<String, String>,
    /// The turn that began last. None before the first, and from an older holder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_turn: Option<Turn>,
    /// Its pending requests, and the last few that were resolved, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    #[serde(default)]
    pub timeline: Timeline,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// It counts from 1 in each run, so it also reveals a turn that began and ended between two reports.
    pub number: u64,
    /// The model's last text, without secrets, once the CLI has reported it.
    pub text: Option<String>,
}

/// What the agent's terminal says about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TerminalStatus {
    pub activity: Activity,
    /// It got through its start-up.
    pub started: bool,
    /// The start-up screen that it waits at.
    pub blocker: Option<String>,
    pub at_prompt: bool,
    /// Text that nobody has submitted is in its input box.
    pub draft: bool,
    /// Stopping it now interrupts nothing.
    pub idle: bool,
    /// It shows [`MonitorConfig::auto_fallback`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_auto_unavailable: bool,
    /// It shows [`MonitorConfig::dialog`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shows_dialog: bool,
    /// A client that can type is attached. Since version 4.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_attached: bool,
    /// Why its browser's page takes no message. Since version 5.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_notice: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Running,
    Stopping,
    /// The agent and all its descendants are gone.
    Exited(Exit),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    #[serde(rename = "at")]
    pub finished_at: Timestamp,
    #[serde(with = "As::<DefaultOnError>")]
    #[serde(rename = "ending")]
    pub reason: ExitReason,
    /// We asked for it.
    pub requested: bool,
    /// Its last lines, without secrets.
    pub output: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ExitReason {
    Code(i32),
    Signal(i32),
    /// Its holder went too, so nobody saw how.
    Lost,
    /// A newer holder reported a variant that this build does not know.
    #[default]
    Unknown,
}

impl std::fmt::Display for ExitReason {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::Unknown => f.write_str("exited"),
            Self::Lost => f.write_str("was lost with its holder"),
        }
    }
}

/// Identifies a process. One that reuses the pid has another start time or boot id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub started: u64,
    pub boot: u64,
}

/// What is known of a run's conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionState {
    pub session: Option<String>,
    /// That conversation has had a turn in this run.
    #[serde(rename = "used")]
    pub has_turn: bool,
    /// The CLI did not know the conversation that it was to resume.
    pub rejected: bool,
    pub tool: Option<String>,
    pub hooks_unavailable: Option<StatusError>,
    #[serde(rename = "hooks_heard")]
    pub hook_received: bool,
    /// A turn went by, and no hook ran.
    #[serde(rename = "hooks_silent")]
    pub hooks_inactive: bool,
    /// How the last turn failed, if it did.
    pub failure: Option<StatusError>,
    /// When the provider last refused its login.
    #[serde(rename = "refused_at")]
    pub auth_failed_at: Option<Timestamp>,
    pub limited_until: Option<Timestamp>,
    /// What this run has spent.
    pub tokens: u64,
    pub usd: f64,
    /// What the CLI says the whole conversation has cost.
    pub total_usd: Option<f64>,
    /// The latest few.
    #[serde(with = "As::<VecSkipError<Same>>")]
    #[serde(rename = "happenings")]
    pub turn_events: Vec<TurnEvent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnEvent {
    #[serde(rename = "number")]
    pub sequence: u64,
    #[serde(rename = "what")]
    pub kind: TurnEventKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum TurnEventKind {
    TurnStarted,
    TurnCompleted,
    TurnFailed,
    ApprovalRefused,
}
