//! Derives an agent's status from its reports, its screen and the user's keystrokes. It does no I/O.
//!
//! Activity comes only from the agent's own reports. Screen patterns determine when it has started and when input is
//! safe.

use std::time::Duration;

use castctl_api::holder::{MonitorConfig, TerminalStatus};
use castctl_platform::screen::Screen;
use castctl_schema::status::Activity;
use regex::Regex;
use tokio::time::Instant;

use super::hooks::Hooks;
use super::keys::Draft;
use super::osc::Reports;

/// A process with no readiness signal counts as started after this uptime, so one that exits immediately is never
/// Ready.
const MIN_UPTIME: Duration = Duration::from_millis(500);
/// At start-up the prompt must be visible for this long, because a dialog may be drawn over it.
const PROMPT_DEBOUNCE: Duration = Duration::from_millis(200);
const STABLE_UPTIME: Duration = Duration::from_secs(10);
const IDLE_THRESHOLD: Duration = Duration::from_secs(2);
/// A CLI may report that it is idle before it runs the hook that has the turn's result.
const RESULT_HOOK_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct ActivityDetector {
    pub config: castctl_schema::Terminal,
    ready: Option<Regex>,
    busy: Option<Regex>,
    blockers: Vec<(Regex, String)>,
    idle_report: Option<Regex>,
    auto_fallback: Option<Regex>,
    pub is_auto_unavailable: bool,
    dialog: Option<Regex>,
    pub has_pending_request: bool,
    /// Whether the CLI last showed a dialog, and whether one has closed since that was last asked.
    dialog_state: (bool, bool),
    /// A subagent that the terminal does not report is in a turn.
    pub has_working_subagent: bool,
    reports: Reports,
    pub hooks: Hooks,
    /// Set for a headless agent, whose activity comes only from its driver.
    headless_activity: Option<Activity>,
    /// The error that prevents a headless agent from starting.
    pub startup_error: Option<String>,
    /// The controller waits for the run to become stable.
    pub reports_stability: bool,
    spawned_at: Instant,
    last_output_at: Option<Instant>,
    last_key_at: Option<Instant>,
    prompt_since: Option<Instant>,
    started: bool,
    /// The agent has had input or a turn. Blocker patterns are then ignored, because the conversation may contain their
    /// text.
    pub has_input: bool,
    /// The number of turn starts that were detected.
    pub turn_count: u64,
    /// Whether the last reported turn succeeded. Cleared when the result is published.
    pub turn_succeeded: Option<bool>,
    /// The model's last text in the latest turn.
    pub turn_text: Option<String>,
    hooks_report_failures: bool,
    /// Until when a turn that the terminal reports as ended waits for its last hook.
    result_deadline: Option<Instant>,
    in_turn: bool,
    draft: Draft,
    /// The input area when it was last known to be empty.
    empty_input_area: Option<(usize, String)>,
    /// Whether a prompt that castctl typed may still be in the input box.
    pub residual_input: ResidualInput,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ResidualInput {
    None,
    Unconfirmed,
    /// An attempt to clear the input box failed.
    Stuck,
}

impl ActivityDetector {
    pub fn new(monitor_config: &MonitorConfig, spawned_at: Instant) -> Self {
        let mut detector = Self {
            config: castctl_schema::Terminal::default(),
            ready: None,
            busy: None,
            blockers: Vec::new(),
            idle_report: None,
            auto_fallback: None,
            is_auto_unavailable: false,
            dialog: None,
            has_pending_request: false,
            dialog_state: (false, false),
            has_working_subagent: false,
            reports: Reports::default(),
            hooks: Hooks::default(),
            headless_activity: None,
            startup_error: None,
            reports_stability: false,
            spawned_at,
            last_output_at: None,
            last_key_at: None,
            prompt_since: None,
            started: false,
            has_input: false,
            turn_count: 0,
            turn_succeeded: None,
            turn_text: None,
            hooks_report_failures: false,
            result_deadline: None,
            in_turn: false,
            draft: Draft::default(),
            empty_input_area: None,
            residual_input: ResidualInput::None,
        };
        detector.configure(monitor_config);
        detector
    }

    /// The patterns were validated at `apply`.
    pub fn configure(&mut self, monitor_config: &MonitorConfig) {
        let compile = |pattern: &String| Regex::new(pattern).ok();
        self.ready = monitor_config.terminal.ready.as_ref().and_then(compile);
        self.busy = monitor_config.terminal.busy.as_ref().and_then(compile);
        self.blockers =
            monitor_config.blockers.iter().filter_map(|it| Some((compile(&it.pattern)?, it.message.clone()))).collect();
        self.auto_fallback = monitor_config.auto_fallback.as_ref().and_then(|it| compile(it.screen.as_ref()?));
        self.dialog = monitor_config.dialog.as_ref().and_then(compile);
        self.idle_report = monitor_config.idle_report.as_ref().and_then(compile);
        self.config = monitor_config.terminal.clone();
        self.hooks_report_failures = monitor_config.hooks_report_failures;
    }

    /// Output before `started` does not count as activity.
    pub fn record_output(&mut self, now: Instant) {
        self.last_output_at = self.started.then_some(now);
    }

    /// Processes the body of an OSC 7501 sequence, and returns the response if it is a query.
    pub fn handle_status_report(&mut self, body: &str, now: Instant) -> Option<&'static str> {
        let was_working = self.reports.activity() == Activity::Working;
        self.turn_succeeded = self.reports.apply_report(body, self.idle_report.as_ref()).or(self.turn_succeeded);
        if self.hooks_report_failures && was_working && self.reports.activity() == Activity::Idle {
            self.result_deadline = Some(now + RESULT_HOOK_TIMEOUT);
        }
        self.record_dialog(self.reports.activity() == Activity::Waiting);
        self.record_activity();
        (body == "?").then_some("\x1b]7501;?\x1b\\")
    }

    fn record_dialog(&mut self, is_open: bool) {
        let (was_open, has_closed) = self.dialog_state;
        self.dialog_state = (is_open, self.has_pending_request && (has_closed || (was_open && !is_open)));
    }

    /// Whether a dialog has closed while a request was pending, since the last call.
    pub fn take_dialog_closed(&mut self) -> bool {
        std::mem::take(&mut self.dialog_state.1)
    }

    /// OSC 7501 takes precedence over hooks, because it also reports an interruption.
    fn activity(&self) -> Activity {
        let awaits_result = self.result_deadline.is_some() && self.hooks.activity == Activity::Working;
        let is_decisive = |it: &Activity| *it != Activity::Unknown && !(awaits_result && *it == Activity::Idle);
        let reported = self.headless_activity.or(Some(self.reports.activity()).filter(is_decisive));
        match reported.unwrap_or(self.hooks.activity) {
            _ if self.has_pending_request => Activity::Waiting,
            Activity::Idle if self.has_working_subagent => Activity::Working,
            activity => activity,
        }
    }

    pub fn set_headless_activity(&mut self, in_turn: bool) {
        self.headless_activity = Some(if in_turn { Activity::Working } else { Activity::Idle });
        self.record_activity();
    }

    pub fn record_activity(&mut self) {
        let activity = self.activity();
        self.record_turn(activity == Activity::Working || (activity == Activity::Waiting && self.in_turn));
    }

    fn record_turn(&mut self, in_turn: bool) {
        if in_turn && !self.in_turn && self.started {
            (self.turn_count, self.has_input, self.residual_input) = (self.turn_count + 1, true, ResidualInput::None);
            self.turn_text = None;
        }
        self.in_turn = in_turn;
    }

    /// Records the user's keystrokes. While a dialog is open they go to the dialog, not to the input box.
    pub fn record_keys(&mut self, bytes: &[u8], now: Instant) {
        // No hook reports an interruption.
        if matches!(bytes, b"\x1b" | b"\x03" | b"\x1b[27u" | b"\x1b[99;5u") {
            self.hooks.activity = Activity::Unknown;
        }
        if self.started && self.activity() != Activity::Waiting {
            let had_draft = self.draft.exists();
            self.draft.feed(bytes);
            if had_draft || self.draft.exists() || bytes == b"\r" || bytes == b"\x03" {
                self.last_key_at = Some(now);
                self.has_input |= had_draft && !self.draft.exists();
                self.residual_input = ResidualInput::None;
            }
        }
    }

    /// Whether an activity report or the `busy` pattern can confirm that a prompt was submitted.
    pub fn reports_turns(&self) -> bool {
        self.activity() != Activity::Unknown || self.busy.is_some()
    }

    pub fn is_stable(&self, now: Instant) -> bool {
        now >= self.spawned_at + STABLE_UPTIME
    }

    /// Whether a dialog is open, a turn is in progress or the user has a draft. No key may be sent then, including
    /// Enter.
    pub fn is_input_blocked(&self, screen: &Screen) -> bool {
        let busy = self.busy.as_ref().is_some_and(|busy| busy.is_match(&screen.read_text()));
        busy || self.draft.exists() || matches!(self.activity(), Activity::Waiting | Activity::Working)
    }

    /// Whether a key could answer a request for approval, now or by the time that the CLI reads it.
    pub fn may_show_request(&self, screen: &Screen) -> bool {
        let matches_screen = |pattern: &Regex| pattern.is_match(&screen.read_text());
        self.started && (self.in_turn || self.activity() == Activity::Waiting || self.dialog.iter().any(matches_screen))
    }

    /// Discards a draft that the keys suggest, if the screen shows an empty input box.
    fn compare_input_area(&mut self, screen: &Screen) {
        if !self.draft.exists() && self.residual_input == ResidualInput::None {
            self.empty_input_area = Some(screen.read_input_area());
        } else if self.draft.is_uncertain() && self.empty_input_area == Some(screen.read_input_area()) {
            self.draft = Draft::default();
        }
    }

    pub fn evaluate_screen(&mut self, screen: &Screen, now: Instant) -> TerminalStatus {
        if self.result_deadline.take_if(|it| now >= *it || self.hooks.activity != Activity::Working).is_some() {
            self.record_activity();
        }
        let activity = self.activity();
        let text = std::cell::LazyCell::new(|| screen.read_text());
        let matches_screen = |pattern: &Regex| pattern.is_match(&text);
        let is_always_ready = self.config.always_ready == Some(true);
        let busy = self.busy.as_ref().is_some_and(matches_screen);
        let shows_dialog = self.started && self.dialog.as_ref().is_some_and(matches_screen);
        if self.dialog.is_some() {
            self.record_dialog(shows_dialog);
        }
        let shows_prompt = !busy
            && match activity {
                Activity::Idle => true,
                Activity::Working | Activity::Waiting => false,
                // A CLI version without status reports has only the `ready` pattern, which may match before its dialogs
                // appear.
                Activity::Unknown if self.config.reports_status == Some(true) && !self.is_stable(now) => false,
                Activity::Unknown => self.ready.as_ref().map_or(is_always_ready, matches_screen),
            };
        let blocker = (!self.has_input).then(|| {
            let matched =
                self.blockers.iter().find(|(pattern, _)| matches_screen(pattern)).map(|(_, message)| message.clone());
            matched.or_else(|| (activity == Activity::Waiting).then(|| "it shows a dialog".into()))
        });
        let blocker = blocker.flatten().or_else(|| self.startup_error.clone());
        if activity == Activity::Unknown {
            self.record_turn(busy);
        }

        self.prompt_since = (shows_prompt && blocker.is_none()).then(|| self.prompt_since.unwrap_or(now));
        let is_prompt_stable = self.prompt_since.is_some_and(|since| now >= since + PROMPT_DEBOUNCE);
        let has_ready_signal = self.ready.is_some() || self.config.reports_status == Some(true);
        // An agent that was launched with an initial prompt starts a turn without showing its input prompt.
        let is_up = if has_ready_signal {
            is_prompt_stable || (activity == Activity::Working && self.is_stable(now))
        } else {
            now >= self.spawned_at + MIN_UPTIME
        };
        self.started = blocker.is_none() && (self.started || is_up);

        let is_recent = |instant: Option<Instant>| instant.is_some_and(|at| now < at + IDLE_THRESHOLD);
        // Immediately after the user presses Enter, the screen does not yet show the resulting turn.
        let at_prompt = self.started && shows_prompt && !is_recent(self.last_key_at);
        // Another program may hide the cursor and leave it outside its input box.
        let is_cursor_in_input_box = self.config.reports_status == Some(true) || screen.is_cursor_visible();
        if at_prompt && !is_always_ready && is_cursor_in_input_box {
            self.compare_input_area(screen);
        }
        if at_prompt && self.headless_activity.is_none() && !self.draft.exists() {
            self.is_auto_unavailable = self.auto_fallback.as_ref().is_some_and(matches_screen);
        }
        // The `ready` pattern may need an empty input box, so that no later prompt can clear the residual one.
        let hides_prompt = activity == Activity::Unknown && !busy && !shows_prompt;
        let draft = self.draft.exists()
            || self.residual_input == ResidualInput::Stuck
            || (self.residual_input == ResidualInput::Unconfirmed && hides_prompt);
        let is_quiescent = match activity {
            Activity::Unknown if is_always_ready => !is_recent(self.last_output_at),
            // Between two steps of a turn, one frame may look like the prompt.
            Activity::Unknown if self.busy.is_some() => at_prompt && !is_recent(self.prompt_since),
            _ => at_prompt,
        };
        let idle =
            !self.started || (is_quiescent && !self.draft.exists()) || !MonitorConfig::has_prompt_signal(&self.config);
        let (has_page_draft, page_notice) = self.reports.page_notice.clone().unzip();
        TerminalStatus {
            activity,
            started: self.started,
            blocker,
            at_prompt: at_prompt && page_notice.is_none(),
            draft: draft || has_page_draft == Some(true),
            page_notice,
            idle: idle && has_page_draft != Some(true),
            is_auto_unavailable: self.is_auto_unavailable,
            shows_dialog,
            is_attached: false,
        }
    }

    /// The next instant at which the result of [`Self::evaluate_screen`] may change without new output.
    pub fn get_next_deadline(&self, now: Instant) -> Option<Instant> {
        let depends_on_stability = self.reports_stability || MonitorConfig::awaits_startup(&self.config);
        let deadlines = [
            Some(self.spawned_at + MIN_UPTIME),
            depends_on_stability.then(|| self.spawned_at + STABLE_UPTIME),
            self.prompt_since.filter(|_| !self.started).map(|since| since + PROMPT_DEBOUNCE),
            self.last_output_at.filter(|_| self.config.always_ready == Some(true)).map(|at| at + IDLE_THRESHOLD),
            self.prompt_since.filter(|_| self.busy.is_some()).map(|since| since + IDLE_THRESHOLD),
            self.last_key_at.map(|at| at + IDLE_THRESHOLD),
            self.result_deadline,
        ];
        deadlines.into_iter().flatten().filter(|instant| *instant > now).min()
    }
}
