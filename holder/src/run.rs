//! One run of an agent, from its launch until its last descendant is gone.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use castctl_api::holder::{Exit, ExitReason, Launch, Phase, Process, Run, SessionState, Size, SubmitResult};
use castctl_platform::files::{
    WriteMode, create_private, ignore_not_found, remove_directory, replace_link, replace_private,
};
use castctl_platform::screen::Screen;
use castctl_platform::sys::{self, ProcessTree, Pty, Streams, stdio};
use jiff::Timestamp;
use tokio::sync::Notify;

use super::approvals::Approvals;
use super::conversation::Transcript;
use super::headless::Driver;
use super::log::read_log;
use super::meter::TokenMeter;
use super::redact::Redactor;
use super::terminal::Terminal;
use super::{Agent, Holder};

/// What a crashed agent left behind gets this long to end, since the next launch waits for it.
const GRACE_AFTER_EXIT: Duration = Duration::from_secs(1);
const LAST_LINES: usize = 15;

impl Agent {
    pub fn stop(&self, grace: Duration) {
        self.grace.set(Some(grace));
        self.stop_requested.notify_one();
    }

    /// Ends an agent that no longer obeys. It counts as a crash.
    pub fn abort(&self) {
        self.stop_requested.notify_one();
    }

    pub async fn submit(&self, holder: &Holder, text: &str, is_command: bool) -> SubmitResult {
        match &self.driver {
            Some(driver) => driver.start_turn(holder, self, text, is_command),
            None => super::submit::submit_prompt(holder, &self.terminal, text).await,
        }
    }

    pub async fn interrupt_turn(&self, holder: &Holder, key: Option<&str>) {
        match (&self.driver, key) {
            (Some(driver), _) => driver.interrupt_turn(holder, self),
            (None, Some(key)) => super::submit::interrupt_turn(holder, &self.terminal, key).await,
            (None, None) => {}
        }
    }

    /// Submits one of the CLI's own commands as soon as it is at its prompt.
    pub async fn command(self: Rc<Self>, holder: Rc<Holder>, command: String) {
        let submit = async {
            while self.submit(&holder, &command, true).await == SubmitResult::NotReady {
                self.terminal.status_refreshed.notified().await;
            }
        };
        tokio::select! {
            () = submit => {}
            () = holder.wait_for_exit() => {}
        }
    }

    /// `text` without the secrets that the agent was given.
    pub fn redact(&self, text: String) -> String {
        self.redactor.redact(text)
    }
}

pub(super) fn launch(holder: &Rc<Holder>, mut launch: Launch) -> io::Result<()> {
    holder.group_env.replace(std::mem::take(&mut launch.group_env));
    let pty =
        Pty::open(Size::default()).map_err(|error| io::Error::other(format!("cannot open a terminal: {error}")))?;
    let mut command = castctl_platform::env::build_command(&launch.env, &launch.program).into_std();
    command.args(&launch.args).current_dir(&launch.workdir);
    let (streams, driver) = match &launch.headless {
        Some(config) => {
            let ((agent_input, input), (agent_output, output)) =
                (stdio::create_input_pipe()?, stdio::create_output_pipe()?);
            (
                Streams::Piped(agent_input, agent_output, &pty),
                Some(Driver::new(input, output, config, &launch.approvals)),
            )
        }
        None => (Streams::Terminal(&pty), None),
    };
    let spawned =
        write_files(holder, &mut launch).and_then(|()| ProcessTree::spawn(command, holder.tag, streams, launch.umask));
    let tree = spawned.map_err(|error| {
        let _ = remove_directory(&holder.directory.launch());
        let hint = if error.kind() == io::ErrorKind::NotFound {
            "; check the interpreter that its first line names"
        } else {
            ""
        };
        io::Error::other(format!("cannot run {}: {error}{hint}", launch.program.display()))
    })?;

    // The agent starts meanwhile.
    if holder.state.borrow().run.is_some() {
        holder.screen.replace(Rc::new(Screen::new(Size::default()).into()));
    }
    let terminal = Terminal::new(pty, holder.screen.borrow().clone(), &launch.monitor_config);
    terminal.detector.borrow_mut().reports_stability = launch.reports_stability;
    let pid = tree.root_pid();
    let process = sys::find_process(pid).unwrap_or(Process { pid, ..Process::default() });
    let run = Run {
        launch: launch.id.clone(),
        agent: process,
        started_at: Timestamp::now(),
        monitor_config: launch.monitor_config.clone(),
        session_state: SessionState {
            session: launch.session_tracking.session.clone(),
            hooks_unavailable: launch.session_tracking.hooks_unavailable.clone(),
            ..SessionState::default()
        },
        ..Run::default()
    };
    let agent = Rc::new(Agent {
        redactor: Redactor::new(&launch.secrets).into(),
        approvals: Approvals::default(),
        cost_meter: RefCell::default(),
        meter: RefCell::new(TokenMeter::new(launch.session_tracking.metering.clone())),
        launch,
        terminal,
        driver,
        subagent_started: Notify::new(),
        grace: Cell::new(None),
        stop_requested: Notify::new(),
    });
    holder.redactor.replace(Some(agent.redactor.clone()));
    holder.agent.replace(Some(agent.clone()));
    holder.state.send_modify(|state| state.run = Some(run));
    tokio::task::spawn_local(Box::pin(supervise(holder.clone(), agent, tree)));
    Ok(())
}

fn write_files(holder: &Holder, launch: &mut Launch) -> io::Result<()> {
    let directory = holder.directory.launch();
    remove_directory(&directory)?;
    for (path, file) in std::mem::take(&mut launch.files) {
        let path = directory.join(path);
        create_private(path.parent().unwrap_or(&directory))?;
        let content = file.decode_bytes().map_err(io::Error::other)?;
        replace_private(&path, &content, if file.executable { WriteMode::Executable } else { WriteMode::Transient })?;
    }
    for (path, target) in std::mem::take(&mut launch.hard_links) {
        let path = directory.join(path);
        create_private(path.parent().unwrap_or(&directory))?;
        // A skill's file replaces a Runtime's of the same path.
        ignore_not_found(fs::remove_file(&path))?;
        fs::hard_link(&target, &path).or_else(|_| fs::copy(&target, &path).map(drop))?;
    }
    launch.links.iter().try_for_each(|(path, target)| replace_link(target, &directory.join(path)))
}

async fn supervise(holder: Rc<Holder>, agent: Rc<Agent>, tree: ProcessTree) {
    let lifetime = async {
        tokio::select! {
            () = tree.wait_for_root() => {}
            () = agent.stop_requested.notified() => {}
        }
        let requested = agent.grace.get();
        // A grandchild's exit is not reported, so the list is also polled.
        let pause = || tokio::time::timeout(Duration::from_millis(50), tree.wait_for_change());
        let list = || {
            let alive = tree.list_processes();
            if !alive.is_empty() {
                holder.update(|run| run.phase = Phase::Stopping);
            }
            alive
        };
        sys::terminate_processes(list, requested.unwrap_or(GRACE_AFTER_EXIT), pause).await;
        tree.wait_for_root().await;
        agent.terminal.pty.finish_output().await;
        requested.is_some()
    };
    // The terminal is served to the end: an agent that saves its work may print.
    let mut transcript = Transcript::default();
    let transcribe = async {
        loop {
            agent.terminal.status_refreshed.notified().await;
            transcript.append(&holder, &agent, false);
        }
    };
    let serve_session = async {
        match &agent.driver {
            Some(driver) => driver.serve(&holder, &agent).await,
            None => agent.follow_turns(&holder).await,
        }
    };
    let requested = tokio::select! {
        never = serve_session => match never {},
        never = agent.follow_subagents(&holder) => match never {},
        never = agent.supervise_requests(&holder) => match never {},
        () = transcribe => false,
        requested = lifetime => requested,
        never = agent.terminal.serve(&holder) => match never {},
    };
    agent.cancel_requests(&holder, None, "its agent has exited");
    agent.terminal.drain();
    // The end of a turn may be in the last output.
    agent.terminal.refresh_status(&holder);
    agent.driver.as_ref().inspect(|driver| driver.handle_exit(&holder, &agent));
    agent.update_token_count(&holder);
    transcript.append(&holder, &agent, true);
    let text = read_log(&agent.terminal.screen.borrow(), &agent.redactor);
    let _ = remove_directory(&holder.directory.launch());
    let _ = replace_private(&holder.directory.log(), text.as_bytes(), WriteMode::Transient);

    let mut last: Vec<_> = text
        .lines()
        .rev()
        .filter(|line| !line.is_empty())
        .take(LAST_LINES)
        .map(|line| &line[..line.floor_char_boundary(300)])
        .collect();
    last.reverse();
    let exit = Exit {
        finished_at: Timestamp::now(),
        reason: tree.exit_reason().unwrap_or(ExitReason::Lost),
        requested,
        output: last.join("\n"),
    };
    holder.agent.take();
    holder.update(|run| run.phase = Phase::Exited(exit));
    if !holder.directory.socket().exists() {
        // The state directory was removed, so nobody can ever release this holder.
        holder.released.notify_one();
    }
}
