//! An agent's terminal: reads it into the screen model, answers its queries and reports what it shows.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use castctl_api::holder::{MonitorConfig, Size, TerminalStatus, Turn};
use castctl_platform::screen::Screen;
use castctl_platform::sys::Pty;
use tokio::sync::{Notify, broadcast};
use tokio::time::Instant;

use super::Holder;
use super::conversation::SessionUpdates;
use super::detector::ActivityDetector;
use super::osc::Scanner;

/// The delay between new output and the status refresh, so that a burst of output causes only one refresh.
const REFRESH_DELAY: Duration = Duration::from_millis(15);
const READ_BUFFER_BYTES: usize = 4096;

pub(super) struct Terminal {
    pub pty: Pty,
    pub screen: Rc<RefCell<Screen>>,
    pub detector: RefCell<ActivityDetector>,
    scanner: RefCell<Scanner>,
    last_turn_count: Cell<u64>,
    /// Raw output for attached clients. A client that lags receives a new replay.
    pub output: broadcast::Sender<Rc<[u8]>>,
    /// The number of attached clients that can send input. Their terminals respond to queries.
    pub writer_count: Cell<usize>,
    /// How many of those are outside any actor.
    pub person_count: Cell<usize>,
    /// Notified after each status refresh.
    pub status_refreshed: Notify,
    /// Notified when something other than output may have changed the status.
    pub refresh_requested: Notify,
    /// Held from the first key of a prompt until its result is known, because a restarted controller may submit the
    /// next prompt before then.
    pub submit_lock: tokio::sync::Mutex<()>,
    /// A slash command is running, so the agent does not count as being at its prompt.
    pub is_reserved: Cell<bool>,
}

impl Terminal {
    pub fn new(pty: Pty, screen: Rc<RefCell<Screen>>, config: &MonitorConfig) -> Self {
        Self {
            pty,
            screen,
            detector: ActivityDetector::new(config, Instant::now()).into(),
            scanner: RefCell::default(),
            last_turn_count: Cell::new(0),
            output: broadcast::Sender::new(256),
            writer_count: Cell::new(0),
            person_count: Cell::new(0),
            status_refreshed: Notify::new(),
            refresh_requested: Notify::new(),
            submit_lock: tokio::sync::Mutex::default(),
            is_reserved: Cell::new(false),
        }
    }

    /// Reads the terminal until the future is dropped. It sets no timer once the agent is quiet.
    pub async fn serve(&self, holder: &Holder) -> Infallible {
        let mut buffer = [0; READ_BUFFER_BYTES];
        let mut next_refresh = Some(Instant::now());
        loop {
            let schedule_refresh =
                |next: Option<Instant>| Some(Instant::now() + REFRESH_DELAY).into_iter().chain(next).min();
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(next_refresh.unwrap_or_else(Instant::now)), if next_refresh.is_some() => {
                    self.refresh_status(holder);
                    let deadlines = [self.detector.borrow().get_next_deadline(Instant::now()), self.screen.borrow().sync_deadline()];
                    next_refresh = deadlines.into_iter().flatten().min();
                }
                () = self.refresh_requested.notified() => next_refresh = schedule_refresh(next_refresh),
                read = self.pty.read(&mut buffer) => {
                    match read {
                        Ok(length @ 1..) => self.feed(&buffer[..length]),
                        // After a hang-up, every read fails immediately.
                        _ => tokio::time::sleep(Duration::from_millis(200)).await,
                    }
                    next_refresh = schedule_refresh(next_refresh);
                    // Continuous output must not starve the holder's socket.
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    pub fn feed(&self, bytes: &[u8]) {
        let (mut screen, mut detector) = (self.screen.borrow_mut(), self.detector.borrow_mut());
        let scanned = self.scanner.borrow_mut().scan(bytes);
        // A program ends its queries with one that every terminal supports, and treats unanswered queries as
        // unsupported once that response arrives. The OSC 7501 response must therefore come first.
        let mut responses: String =
            scanned.statuses.iter().filter_map(|body| detector.handle_status_report(body, Instant::now())).collect();
        let standard_responses = screen.feed(bytes);
        if self.writer_count.get() == 0 {
            responses += &standard_responses;
        }
        if scanned.overlong {
            screen.feed(b"\x18");
        }
        detector.record_output(Instant::now());
        if !responses.is_empty() {
            let _ = self.pty.try_write(responses.as_bytes());
        }
        if self.output.receiver_count() > 0 {
            let _ = self.output.send(bytes.into());
        }
    }

    /// Processes the agent's unread output, up to the amount that a terminal can buffer.
    pub fn drain(&self) {
        let mut buffer = [0; READ_BUFFER_BYTES];
        for _ in 0..32 {
            let Ok(length @ 1..) = self.pty.try_read(&mut buffer) else { break };
            self.feed(&buffer[..length]);
            self.refresh_requested.notify_one();
        }
    }

    /// Evaluates the current screen, and publishes the resulting status.
    pub fn refresh_status(&self, holder: &Holder) -> TerminalStatus {
        self.drain();
        let now = Instant::now();
        self.screen.borrow_mut().end_overdue_sync();
        let mut status = self.detector.borrow_mut().evaluate_screen(&self.screen.borrow(), now);
        status.is_attached = self.writer_count.get() > 0;
        if self.is_reserved.get() {
            (status.at_prompt, status.idle) = (false, false);
        }
        let stable = self.detector.borrow().is_stable(now);
        // A turn that starts and ends between two refreshes does not change `status`.
        let turn_count = self.detector.borrow().turn_count;
        let had_turn = self.last_turn_count.replace(turn_count) < turn_count;
        let turn_succeeded = self.detector.borrow_mut().turn_succeeded.take();
        let text = self.detector.borrow().turn_text.clone();
        holder.update(|run| {
            run.last_turn = (turn_count > 0).then_some(Turn { number: turn_count, text });
            (run.terminal_status, run.stable, run.session_state.has_turn) =
                (status.clone(), stable, run.session_state.has_turn || had_turn);
            match turn_succeeded {
                Some(true) => run.session_state.failure = None,
                Some(false) if !(run.monitor_config.hooks_report_failures && run.session_state.hook_received) => {
                    run.session_state.record_failure(None, None, "the CLI reported an error; see its terminal");
                }
                _ => {}
            }
        });
        self.status_refreshed.notify_waiters();
        status
    }

    pub fn resize(&self, size: Size) {
        let size = Size { columns: size.columns.clamp(20, 500), rows: size.rows.clamp(5, 200) };
        self.screen.borrow_mut().resize(size);
        self.pty.resize(size);
        // This makes each attached client learn the size, also if the agent draws nothing.
        let _ = self.output.send([].into());
    }
}
