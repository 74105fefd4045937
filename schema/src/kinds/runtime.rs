//! The Runtime kind: all that castctl knows about one agent CLI.

use std::collections::BTreeMap;

use macro_rules_attribute::apply;

use super::actor::Runner;
use super::conversation::{Events, Headless, Metering, Query, Session};
use super::injection::{Document, Injection, Mcp, PermissionModes};

#[apply(manifest)]
/// How to find, launch and talk to one agent CLI.
pub struct RuntimeSpec {
    /// The Runtime to start from. Lists add to its lists; `env`, `files`, `documents`, `permissionModes`, `terminal`,
    /// `mcp`, `session`, `headless` and `browser` merge by key; everything else is replaced.
    pub extends: Option<String>,
    /// The program: a name to find on PATH, or a path.
    pub binary: Option<String>,
    /// The version to accept: exact, or a range such as `>=0.170`.
    pub version: Option<String>,
    /// Install `package` at the exact `version` under the state directory, and use that copy. Default: false.
    pub managed: Option<bool>,
    /// Where the CLI is published.
    pub package: Option<Package>,
    /// What to tell a person who lacks the CLI.
    pub install_hint: Option<String>,
    /// Arguments that make it print its version. The first number with a dot in it is taken.
    pub version_args: Option<Vec<String>>,
    /// A cheap check of the login.
    pub login: Option<Login>,
    /// The version that this description was run against. Left out: it comes from documentation alone.
    pub tested_with: Option<String>,
    /// The model of an actor that names none.
    pub default_model: Option<String>,
    /// Refuse an actor with no model, for this reason.
    pub requires_model: Option<String>,
    /// Variables of the applying shell that its actors get. A final `*` matches any ending.
    pub pass_env: Vec<String>,
    /// Variables that mark a parent agent's session. They never pass, whatever `passEnv` says.
    pub drop_env: Vec<String>,
    /// Arguments of every launch (templates).
    pub args: Vec<String>,
    /// Variables of every launch (templates). The actor's own `env` wins.
    pub env: BTreeMap<String, String>,
    /// Files of every launch, by their path inside `{{ dir }}` (templates).
    pub files: BTreeMap<String, String>,
    /// JSON documents that several capabilities fill through `merge`, and how each reaches the CLI.
    pub documents: BTreeMap<String, Document>,
    /// How to pass `{{ model }}`.
    pub model: Option<Injection>,
    /// How to pass `{{ effort }}`.
    pub effort: Option<Injection>,
    /// The values that `effort` takes. Another one is a warning. Left out: any.
    pub effort_levels: Vec<String>,
    /// How to add `{{ instructions }}`, which hold the role, to the system prompt.
    pub role: Option<Injection>,
    /// How to select each mode. A Runtime that lists none runs as it is, and cannot be restricted.
    pub permission_modes: PermissionModes,
    /// How to pass each type of rule in an actor's `permissions`.
    pub permission_rules: super::rule_routes::PermissionRules,
    /// Arguments (`--yolo`, `--mode all`) and variables (`NAME=`, `NAME=value`) that approve everything. An actor may
    /// give them only under `bypassPermissions`.
    pub unrestricted: Vec<String>,
    /// How to let the CLI's sandbox commit under `auto`. `{{ git_paths }}` maps paths to `read` or `write`.
    pub git: Option<Injection>,
    /// How to trust `{{ workdir }}` under `trustWorkspace`.
    pub trust: Option<Injection>,
    /// Project files that need trust, where the CLI has no dialog for it. Without `trustWorkspace`, it is not launched
    /// if one is in the actor's directory, or above it up to the repository's root, or else `/`. `../FILE` counts only
    /// above it, and `FILE#/json/pointer` only if the file has that key.
    pub project_files: Vec<String>,
    /// How MCP servers reach it.
    pub mcp: Mcp,
    /// How to add one `{{ hook }}`, which has `event`, `matcher`, `command`, and an `index` among that event's.
    /// `timeout` is set, in seconds, for a hook that waits for a person.
    pub hooks: Option<Injection>,
    /// The events that a hook can have. Another one is a warning. Left out: any.
    pub hook_events: Vec<String>,
    /// How to add one `{{ subagent }}`, which has `name`, `description`, `prompt` and `content`.
    pub subagents: Option<Injection>,
    /// The restrictions in a subagent's front matter that take effect, out of `tools`, `disallowedTools`, `hooks`,
    /// `permission` and `permissionMode`. A subagent that has another is an error.
    pub subagent_restrictions: Vec<String>,
    /// How to add the skills. Each is written to `{{ dir }}/skills/NAME`.
    pub skills: Option<Injection>,
    /// How to read its terminal and type into it.
    pub terminal: Terminal,
    /// A regular expression for an OSC 7501 `working` report that counts as idle, because it concerns only background
    /// commands. It is matched against the report's id, or its message if it has none.
    pub idle_report: Option<String>,
    /// The key that interrupts a turn in its terminal when a Task is cancelled. It is never sent at a dialog.
    pub interrupt_key: Option<String>,
    /// The CLI's own commands that `castctl slash` may type. List none that widens a permission.
    pub slash_commands: Vec<SlashCommand>,
    /// How the CLI shows that it runs `auto` as `attended`.
    pub auto_fallback: Option<AutoFallback>,
    /// How its requests for approval reach castctl.
    pub approvals: Approvals,
    /// Screens at start-up that wait for a person. castctl reports them and presses no key.
    pub blockers: Vec<Blocker>,
    /// Its only runner, if it has no terminal.
    pub runner: Option<Runner>,
    /// Simultaneous starts can break the refresh of its login, so one launch reaches its prompt before the others begin.
    pub shares_login: Option<bool>,
    /// Milliseconds between any two launches of this CLI.
    #[schemars(range(max = 60000))]
    pub launch_spacing_ms: Option<u32>,
    /// How to come back to a conversation.
    pub session: Option<Session>,
    /// The hooks through which castctl hears of sessions, turns and tools.
    pub events: Option<Events>,
    /// How to count tokens when it runs in a terminal.
    pub metering: Option<Metering>,
    /// How to learn its cost when it runs in a terminal.
    pub cost_report: Option<super::conversation::CostReport>,
    /// How to run it without a terminal.
    pub headless: Option<Headless>,
    /// How to deliver to an external actor that has a `browser`.
    pub browser: super::browser::BrowserRules,
}

#[apply(manifest)]
/// Give one field.
pub struct Package {
    /// The name on npm.
    pub npm: Option<String>,
    /// The name on PyPI, with any extras.
    pub pypi: Option<String>,
}

#[apply(manifest)]
#[schemars(extend("required" = ["args", "hint"]))]
pub struct Login {
    /// Arguments with which the CLI exits 0 only when it is logged in.
    pub args: Vec<String>,
    /// How to log in.
    pub hint: String,
    /// A regular expression for the output of a check that failed for lack of a login. With it, a logged-out actor is
    /// Stalled instead of launched.
    pub logged_out: Option<String>,
    /// After a failed check, the answer `false` means that the CLI needs no login.
    pub required: Option<Query>,
    /// A regular expression for a sign of a credential that the check cannot see: in the name of a variable or secret,
    /// in an argument, or in one of `settingsFiles`. Without it, an actor that has secrets is not checked.
    pub other_credentials: Option<String>,
    /// A regular expression for the name of a variable or secret that replaces the login. With `sharesLogin`, an actor
    /// that has one waits for no refresh.
    pub replaced_by: Option<String>,
    /// The file that a login or logout changes (a template). A change repeats the check.
    pub credentials_file: Option<String>,
    /// Files that may configure a credential (templates).
    pub settings_files: Vec<String>,
    /// Other files that a login changes (templates). A change repeats a failed check.
    pub state_files: Vec<String>,
}

#[apply(manifest)]
#[schemars(extend("required" = ["message"]))]
pub struct AutoFallback {
    /// A regular expression that matches the screen at its prompt.
    pub screen: Option<String>,
    /// The permission mode that its headless protocol reports.
    pub mode: Option<String>,
    /// The possible causes, and what to do.
    pub message: String,
}

#[apply(manifest)]
/// A headless protocol carries requests by itself. In a terminal they need a hook.
pub struct Approvals {
    /// castctl's `PermissionRequest` hook may wait, and its output is the decision.
    pub hook: bool,
    /// The CLI shows no dialog while that hook waits, so `attach` hands the request back to it.
    pub hides_dialog: bool,
    /// That hook's `cwd` is not the directory in which a command runs.
    pub omits_directory: bool,
    /// A decision to allow must repeat the tool's input as `updatedInput`.
    pub repeats_input: bool,
    /// The tool whose request is a list of `questions`.
    pub question_tool: Option<String>,
    /// The tools for which `approve --for-session` covers every call with the same `file_path`.
    pub file_tools: Vec<String>,
    /// A regular expression that matches the screen during a dialog, for a CLI that reports none.
    pub dialog: Option<String>,
}

#[apply(manifest)]
pub struct Terminal {
    /// It reports its state with OSC 7501, so wait for that.
    pub reports_status: Option<bool>,
    /// A regular expression that matches the screen at its prompt. With neither this nor `reportsStatus`, a running
    /// process is Ready.
    pub ready: Option<String>,
    /// A regular expression that matches the screen during a turn or a dialog. Nothing is typed while it does.
    pub busy: Option<String>,
    /// It takes a line of input at any time, and counts as idle after two quiet seconds.
    pub always_ready: Option<bool>,
    /// It shows its prompt before it can submit, so type nothing until it has connected to the mailbox and run a hook,
    /// or has been up for ten seconds.
    pub slow_start: Option<bool>,
    /// Milliseconds between a typed note and its Enter. Default: 0.
    #[schemars(range(max = 5000))]
    pub submit_delay_ms: Option<u32>,
}

#[apply(manifest)]
#[schemars(extend("required" = ["pattern", "message"]))]
pub struct Blocker {
    /// A regular expression that matches the screen.
    pub pattern: String,
    /// What it asks, and how to settle it.
    pub message: String,
}

#[apply(manifest)]
#[schemars(extend("required" = ["name"]))]
pub struct SlashCommand {
    /// The command, with its slash.
    #[schemars(regex(pattern = "^/[A-Za-z0-9][A-Za-z0-9_:-]*$"))]
    pub name: String,
    /// One line of text may follow it.
    pub takes_text: bool,
    /// The key that closes the panel that it opens. It is sent after the screen is read.
    pub close_key: Option<String>,
}

impl RuntimeSpec {
    /// This Runtime, which is for an external actor, as one with a `browser` has it. The process then reports the page's
    /// state, and takes each notification as a line.
    pub fn for_browser(&self) -> Self {
        Self {
            terminal: Terminal { reports_status: Some(true), ..Terminal::default() },
            pass_env: ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"].map(String::from).into(),
            ..self.clone()
        }
    }

    /// This Runtime with the overrides for `runner` applied.
    pub fn for_runner(mut self, runner: Runner) -> Self {
        let headless = self.headless.take();
        match (runner, headless) {
            (Runner::External, _) => Self {
                terminal: Terminal { ready: Some("Listening on ".into()), ..Terminal::default() },
                browser: self.browser,
                ..Self::default()
            },
            (Runner::Headless, Some(headless)) => {
                let overrides = headless.clone();
                let is_listed = |name: &String| self.slash_commands.iter().any(|command| command.name == *name);
                let compact_command = self.session.as_ref().and_then(|it| it.compact.clone()).filter(is_listed);
                self.env.extend(overrides.env);
                self.project_files.extend(overrides.project_files);
                if overrides.protocol != Some(super::conversation::Protocol::StreamJson) {
                    // The protocol creates or resumes the session and assigns its id.
                    self.session = self.session.map(|it| Session { new: None, resume: None, ..it });
                }
                Self {
                    args: overrides.args,
                    model: overrides.model.or(self.model),
                    effort: overrides.effort.or(self.effort),
                    role: overrides.role.or(self.role).filter(|role| *role != Injection::default()),
                    permission_modes: overrides.permission_modes.unwrap_or(self.permission_modes),
                    trust: overrides.trust.or(self.trust).or(Some(Injection::default())),
                    mcp: overrides.mcp.unwrap_or(self.mcp),
                    terminal: Terminal { reports_status: Some(true), ..Terminal::default() },
                    blockers: Vec::new(),
                    // Compaction is the only command that every protocol has.
                    slash_commands: Vec::from_iter(
                        compact_command.map(|name| SlashCommand { name, ..SlashCommand::default() }),
                    ),
                    events: None,
                    metering: None,
                    cost_report: None,
                    headless: Some(headless),
                    ..self
                }
            }
            _ => self,
        }
    }
}
