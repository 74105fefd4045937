//! The Actor kind. Every field is optional and has no default here, so that an unset field inherits the Group's
//! default.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use macro_rules_attribute::apply;

#[apply(manifest)]
/// One agent.
pub struct ActorSpec {
    /// The Runtime that runs it: a built-in one (`castctl get runtimes`) or one of this Group.
    pub runtime: Option<String>,
    /// `pty` is a terminal to attach to, `headless` is turns over pipes, and `external` serves the mailbox over HTTP to
    /// an executor elsewhere. Default: pty, where the Runtime has one that enforces `permissionMode`.
    pub runner: Option<Runner>,
    /// The address and port that an external actor listens on. Default: a free port on 127.0.0.1, which it keeps.
    pub listen: Option<String>,
    /// For an external actor: type its messages into a conversation in Chrome or Chromium.
    pub browser: Option<super::browser::Browser>,
    /// Program and arguments in place of the Runtime's binary. Required for `runtime: custom`. No shell is involved.
    #[schemars(length(min = 1))]
    pub command: Option<Vec<String>>,
    /// More arguments, after those that castctl passes.
    pub args: Option<Vec<String>>,
    /// The directory to run in. Default: the Group's workspace.
    pub workdir: Option<PathBuf>,
    /// `worktree` gives it a Git worktree of its own, on the branch castctl/GROUP/NAME. Default: shared.
    pub isolation: Option<Isolation>,
    /// How a new worktree is prepared.
    pub worktree: WorktreeSpec,
    /// The model, as the CLI names it.
    pub model: Option<String>,
    /// The reasoning effort, as the CLI names it.
    pub effort: Option<String>,
    /// What it may do unasked. `plan` is read-only, `attended` asks, `auto` is the CLI's own guarded mode (`attended`
    /// where it has none) and `bypassPermissions` approves everything. Default: auto.
    pub permission_mode: Option<PermissionMode>,
    /// How long a request for approval waits for a person before it is denied. 0 denies at once. Default: 3600.
    #[schemars(range(max = 604_800))]
    pub approval_timeout_seconds: Option<u32>,
    /// Rules that allow or deny commands, MCP servers and paths.
    pub permissions: super::permissions::Permissions,
    /// Its standing instructions.
    pub role: Option<String>,
    /// Files whose text follows `role`. They are read at `apply`.
    #[schemars(length(max = 256))]
    pub role_files: Option<Vec<PathBuf>>,
    /// The actor that it reports to, as the `team` tool shows it.
    pub reports_to: Option<String>,
    /// The actors and ActorSets that it may message and give Tasks to. Left out: everyone in the Group. Empty: only the user.
    pub can_message: Option<Vec<String>>,
    /// Let castctl commands run inside this actor change things and attach. Default: false.
    pub can_manage: Option<bool>,
    /// Actors that must be Ready, or have completed, before this one starts.
    pub depends_on: Option<Vec<String>>,
    /// Environment variables. `${VAR}` in a value is a variable of the actor's environment, and a leading `~/` is its
    /// home directory.
    pub env: BTreeMap<String, String>,
    /// Environment variables whose values are never stored or shown.
    pub secret_env: BTreeMap<String, SecretSource>,
    /// MCP servers for this actor alone. `${VAR}` in a value is a variable of the actor's environment.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Commands that the CLI runs on its own events.
    pub hooks: Option<Vec<Hook>>,
    /// Subagents that it can hand work to.
    #[schemars(length(max = 256))]
    pub subagents: Option<Vec<Subagent>>,
    /// Skills that it can load.
    #[schemars(length(max = 256))]
    pub skills: Option<Vec<Skill>>,
    /// Stop it, when `update` allows that, and keep everything else. Default: false.
    pub suspend: Option<bool>,
    /// Stop its processes after it has been idle for this long. A message, a Task or `attach` wakes it in its
    /// conversation. 0 turns that off. Default: 0.
    pub idle_timeout_seconds: Option<u32>,
    /// Whether it is launched again after it exits. Default: Always.
    pub restart_policy: Option<RestartPolicy>,
    /// Seconds between SIGTERM and SIGKILL. Default: 10.
    #[schemars(range(max = 3600))]
    pub stop_grace_seconds: Option<u32>,
    /// When a change restarts it, and when `suspend` stops it.
    pub update: Option<Update>,
    /// Continue its conversation at each launch. Default: true.
    pub resume: Option<bool>,
    /// After a rate limit has passed, `compact` shortens the conversation before the next message. Default: wait.
    pub on_rate_limit: Option<OnRateLimit>,
    /// How long a headless turn may take before it is cancelled. Default: 3600.
    #[schemars(range(min = 1))]
    pub turn_deadline_seconds: Option<u32>,
    /// Keep the last 4 to 8 MiB of its terminal's text on disk, for `logs --transcript`. Default: false.
    pub transcript: Option<bool>,
    /// In a cluster, the node that must run it. A change moves it, and begins a new conversation.
    #[schemars(regex(pattern = crate::kinds::DNS_LABEL))]
    pub node: Option<String>,
    /// In a cluster, the labels that a node must have to claim it. A node keeps what it has claimed.
    pub node_selector: BTreeMap<String, String>,
}

#[apply(choice)]
#[derive(Default, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Runner {
    #[default]
    Pty,
    Headless,
    External,
}

#[apply(choice)]
#[derive(Default)]
#[serde(rename_all = "lowercase")]
pub enum OnRateLimit {
    #[default]
    Wait,
    Compact,
}

#[apply(choice)]
#[derive(Default)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum PermissionMode {
    Plan,
    Attended,
    #[default]
    Auto,
    BypassPermissions,
}

#[apply(choice)]
#[derive(Default)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[apply(choice)]
#[derive(Default)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    Shared,
    Worktree,
}

#[apply(manifest)]
pub struct WorktreeSpec {
    /// The revision at which a new branch starts. Default: the Group's `merge.into`, or without `merge`, your HEAD.
    pub base: Option<String>,
    /// Untracked files and directories to copy from your checkout, relative to the actor's directory. `*` and `**` are
    /// wildcards.
    #[schemars(length(max = 256))]
    pub copy: Option<Vec<String>>,
    /// A program and its arguments, run once in a new worktree before the launch, and before each `merge.check`. No
    /// shell is involved. Empty: none.
    pub setup: Option<Vec<String>>,
    /// How long `setup` may take. Default: 1800.
    #[schemars(range(min = 1, max = 86_400))]
    pub setup_timeout_seconds: Option<u32>,
}

impl WorktreeSpec {
    pub(crate) fn merge(own: &Self, defaults: &Self) -> Self {
        let (own, defaults) = (own.clone(), defaults.clone());
        Self {
            base: own.base.or(defaults.base),
            copy: own.copy.or(defaults.copy),
            setup: own.setup.or(defaults.setup).filter(|argv| !argv.is_empty()),
            setup_timeout_seconds: own.setup_timeout_seconds.or(defaults.setup_timeout_seconds),
        }
    }
}

#[apply(manifest)]
pub struct Update {
    /// `WhenIdle` waits for the current turn to end. Default: WhenIdle.
    pub strategy: Option<UpdateStrategy>,
    /// How long `WhenIdle` waits at most. Default: 1800.
    pub deadline_seconds: Option<u32>,
    /// It is not stopped for a change while this many others are down for it. Default: a quarter of the actors that
    /// the change restarts, and at least 1.
    #[schemars(range(min = 1))]
    pub max_unavailable: Option<u32>,
}

#[apply(choice)]
#[derive(Default)]
pub enum UpdateStrategy {
    #[default]
    WhenIdle,
    Immediate,
}

#[apply(manifest)]
/// Where a secret comes from. Give one field.
pub struct SecretSource {
    /// A variable of the shell that runs `apply`.
    pub from_env: Option<String>,
    /// A file. Line ends at its end are dropped.
    pub from_file: Option<PathBuf>,
    /// A program and its arguments, run for each launch. Its output is the value.
    #[schemars(length(min = 1))]
    pub from_command: Option<Vec<String>>,
    /// Drop the secret of this name that the Group's defaults give.
    pub disabled: bool,
}

#[apply(manifest)]
/// A local server (`command`) or a remote one (`url`).
pub struct McpServer {
    /// `stdio` or `http`, as in `.mcp.json`. It is optional, since `command` or `url` decides.
    pub r#type: Option<String>,
    /// The program of a stdio server.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its variables, on top of the actor's.
    pub env: BTreeMap<String, String>,
    /// The address of a streamable HTTP server.
    pub url: Option<String>,
    /// Headers for each request to it.
    pub headers: BTreeMap<String, String>,
    /// Drop the server of this name that the Group's defaults give.
    pub disabled: bool,
}

#[apply(manifest)]
#[schemars(extend("required" = ["event", "command"]))]
pub struct Hook {
    /// The event, as the CLI names it, such as `PreToolUse`.
    pub event: String,
    /// Which tools it is for, in the CLI's own syntax.
    pub matcher: Option<String>,
    /// A shell command.
    pub command: String,
}

#[apply(manifest)]
/// A `file`, or a `name` and `content`: Markdown whose front matter may give `name` and `description`.
pub struct Subagent {
    /// A Markdown file, read at `apply`.
    pub file: Option<PathBuf>,
    /// Its name. Default: the name in the front matter, else the file's.
    pub name: Option<String>,
    /// The Markdown itself.
    pub content: Option<String>,
}

#[apply(manifest)]
/// A `path`, or a `name` and `files`.
pub struct Skill {
    /// A directory that holds `SKILL.md`, read at `apply`.
    pub path: Option<PathBuf>,
    /// Its name. Default: the directory's.
    pub name: Option<String>,
    /// The text of each file, by its path inside the skill.
    pub files: Arc<BTreeMap<String, String>>,
    /// The files that are not UTF-8 text, in Base64.
    pub binary_files: Arc<BTreeMap<String, String>>,
    /// The paths in `files` and `binaryFiles` that are executable.
    pub executables: Vec<String>,
}

impl McpServer {
    /// The fields that may refer to variables.
    pub fn list_texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let texts = self.command.iter_mut().chain(&mut self.url).chain(&mut self.args);
        texts.chain(self.env.values_mut()).chain(self.headers.values_mut())
    }
}
