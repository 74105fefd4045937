//! What a holder is told about the agent that it runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use castctl_schema::resolve::Actor;
use castctl_schema::status::StatusError;
use castctl_schema::{
    Approvals, AutoFallback, Blocker, FileContent, McpServer, Metering, PermissionMode, Permissions, Protocol, Terminal,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::environment::EnvVars;

/// Everything needed to start an agent. It holds secrets, so it is never logged or stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub id: String,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub workdir: PathBuf,
    pub env: EnvVars,
    /// None keeps the holder's own.
    pub umask: Option<u32>,
    /// By their path inside the launch directory.
    pub files: BTreeMap<PathBuf, FileContent>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub hard_links: BTreeMap<PathBuf, PathBuf>,
    pub monitor_config: MonitorConfig,
    /// With their references filled.
    pub servers: BTreeMap<String, McpServer>,
    /// What the mailbox server tells the model when it connects.
    pub instructions: String,
    /// The mailbox tools that this launch gets besides those of every actor.
    pub extra_tools: Vec<String>,
    /// Values to keep out of logs.
    pub secrets: Vec<String>,
    pub group_env: EnvVars,
    pub session_tracking: SessionTracking,
    pub permission_mode: PermissionMode,
    pub approvals: Approvals,
    /// The rules by which the holder approves commands, for a CLI that cannot be given them.
    pub permissions: Permissions,
    /// The holder reports `Run::stable` at once, and not with its next report.
    pub reports_stability: bool,
    /// Set for a headless run.
    pub headless: Option<HeadlessConfig>,
}

/// How to keep up with the conversation of a run in a terminal.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SessionTracking {
    pub session: Option<String>,
    pub screen: Option<String>,
    pub open_file: Option<String>,
    pub metering: Option<Metering>,
    pub hooks_unavailable: Option<StatusError>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeadlessConfig {
    pub protocol: Protocol,
    pub workdir: PathBuf,
    pub resume: Option<String>,
    pub initial_cost_usd: f64,
    /// The Runtime's `protocol` document.
    pub params: Map<String, Value>,
    /// The MCP servers to name in an ACP session.
    pub servers: Vec<Value>,
    /// What leads the first turn of a new conversation.
    pub preamble: Option<String>,
    pub mailbox_tool: Option<String>,
    pub failure_text: Option<String>,
    pub settle_ms: u32,
    pub tokens_pointer: Option<String>,
    pub cumulative_tokens: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Server {
    pub definition: McpServer,
    pub env: EnvVars,
    pub workdir: PathBuf,
}

/// How to read the agent's screen. It can change under a running agent.
///
/// A version 1 holder refuses an unknown field inside `terminal` or `blockers`, and ignores one at this level.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MonitorConfig {
    pub terminal: Terminal,
    pub blockers: Vec<Blocker>,
    /// A hook tells why a turn failed, which the terminal's own report does not.
    pub hooks_report_failures: bool,
    pub transcript: bool,
    pub turn_deadline_seconds: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_report: Option<String>,
    /// Set under `auto` only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_fallback: Option<AutoFallback>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_timeout_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialog: Option<String>,
}

impl MonitorConfig {
    pub fn from_actor(actor: &Actor) -> Self {
        let (runtime, transcript, turn_deadline_seconds) =
            (&actor.runtime.spec, actor.transcript, actor.turn_deadline_seconds);
        Self {
            terminal: runtime.terminal.clone(),
            blockers: runtime.blockers.clone(),
            hooks_report_failures: runtime.events.iter().flat_map(|it| &it.names).any(|name| name == "StopFailure"),
            transcript,
            turn_deadline_seconds,
            approval_timeout_seconds: Some(actor.approval_timeout_seconds),
            dialog: runtime.approvals.dialog.clone().filter(|_| runtime.headless.is_none()),
            idle_report: runtime.idle_report.clone(),
            auto_fallback: runtime
                .auto_fallback
                .clone()
                .filter(|_| actor.launch.permission_mode == PermissionMode::Auto),
        }
    }

    /// Whether the uptime alone can end the agent's start-up.
    pub fn awaits_startup(terminal: &Terminal) -> bool {
        terminal.ready.is_some() || terminal.reports_status == Some(true) || terminal.slow_start == Some(true)
    }

    /// Whether anything can ever show that the agent is at its prompt.
    pub fn has_prompt_signal(terminal: &Terminal) -> bool {
        terminal.ready.is_some() || terminal.reports_status == Some(true) || terminal.always_ready == Some(true)
    }
}
