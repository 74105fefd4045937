//! Types one prompt into an agent's input box. Enter is sent once, and never while a dialog is open or the user has a
//! draft.

use std::time::Duration;

use castctl_api::holder::{Phase, SubmitResult};
use castctl_api::mailbox::PROMPT_SUFFIX;
use castctl_platform::terminal::compute_submit_delay_ms;
use castctl_schema::status::Activity;
use tokio::time::Instant;

use super::Holder;
use super::detector::ResidualInput;
use super::terminal::Terminal;

const CONFIRM_TIMEOUT: Duration = Duration::from_secs(8);
const ECHO_TIMEOUT: Duration = Duration::from_secs(8);
const CLEAR_TIMEOUT: Duration = Duration::from_secs(2);
/// Ctrl-U, which empties a line in every line editor.
const CLEAR_LINE: &[u8] = b"\x15";

pub(super) fn can_submit(holder: &Holder, terminal: &Terminal) -> bool {
    let status = terminal.refresh_status(holder);
    status.at_prompt
        && !status.draft
        && holder.state.borrow().run.as_ref().is_some_and(|run| run.phase == Phase::Running)
}

/// Evaluates `condition` now and after each status refresh of `terminal`. Returns `false` if `timeout` elapses first.
async fn wait_until(terminal: &Terminal, timeout: Duration, condition: impl Fn() -> bool) -> bool {
    let wait = async {
        while !condition() {
            terminal.status_refreshed.notified().await;
        }
    };
    tokio::time::timeout(timeout, wait).await.is_ok()
}

/// Whether the text before the cursor ends as `prompt` does.
pub(super) fn is_in_input_box(terminal: &Terminal, prompt: &str) -> bool {
    let last_word = prompt.rsplit(' ').next().unwrap_or(prompt);
    terminal.screen.borrow().read_before_cursor().trim_end().ends_with(last_word)
}

/// What the echo of `prompt` changes, also if the TUI abbreviates a paste or keeps the cursor outside its input box.
fn read_echo(terminal: &Terminal, prompt: &str) -> impl PartialEq + use<> {
    let (screen, first_word) = (terminal.screen.borrow(), prompt.split(' ').next().unwrap_or(prompt));
    (screen.read_input_area(), screen.read_text().matches(first_word).count())
}

fn clear_line(terminal: &Terminal) {
    // An editor may clear one screen row for each key.
    let _ = terminal.pty.try_write(&CLEAR_LINE.repeat(40));
}

/// Clears an unconfirmed prompt from the input box, so that the next prompt is not appended to it.
async fn clear_residual_input(terminal: &Terminal) {
    clear_line(terminal);
    let is_cleared = wait_until(terminal, CLEAR_TIMEOUT, || !is_in_input_box(terminal, PROMPT_SUFFIX)).await;
    terminal.detector.borrow_mut().residual_input = if is_cleared { ResidualInput::None } else { ResidualInput::Stuck };
}

/// Sends `key` during a turn, unless a dialog would take it or a person is attached.
pub(super) async fn interrupt_turn(holder: &Holder, terminal: &Terminal, key: &str) {
    let _guard = terminal.submit_lock.lock().await;
    let status = terminal.refresh_status(holder);
    if status.activity != Activity::Working || status.shows_dialog || status.draft || status.is_attached {
        return;
    }
    {
        let mut detector = terminal.detector.borrow_mut();
        detector.record_keys(key.as_bytes(), Instant::now());
        // A CLI may put the prompt of an interrupted turn back in its input box.
        detector.residual_input = ResidualInput::Unconfirmed;
    }
    let _ = terminal.pty.try_write(key.as_bytes());
}

fn mark_unconfirmed(terminal: &Terminal, cause: &str) -> SubmitResult {
    terminal.detector.borrow_mut().residual_input = ResidualInput::Unconfirmed;
    SubmitResult::Unconfirmed(cause.into())
}

/// Types `prompt` and its Enter. Returns the test of whether the agent has taken it. The caller holds the submit lock.
pub(super) async fn type_prompt<'a>(
    holder: &Holder,
    terminal: &'a Terminal,
    prompt: &'a str,
) -> Result<impl Fn() -> bool + use<'a>, SubmitResult> {
    if can_submit(holder, terminal) && terminal.detector.borrow().residual_input == ResidualInput::Unconfirmed {
        clear_residual_input(terminal).await;
    }
    if !can_submit(holder, terminal) {
        return Err(SubmitResult::NotReady);
    }
    let (initial_turn_count, reports_turns, delay_ms) = {
        let mut detector = terminal.detector.borrow_mut();
        detector.has_input = true;
        (
            detector.turn_count,
            detector.reports_turns(),
            compute_submit_delay_ms(detector.config.submit_delay_ms.unwrap_or(0)),
        )
    };
    let mut keys = if terminal.screen.borrow().has_bracketed_paste() {
        format!("\x1b[200~{prompt}\x1b[201~")
    } else {
        prompt.into()
    };
    // A TUI that is still starting, or short of CPU time, drops an Enter which it reads together with the paste.
    let reports_status = terminal.detector.borrow().config.reports_status == Some(true);
    let awaits_echo = keys.len() > prompt.len() && (reports_status || delay_ms > 0);
    let initial_echo = read_echo(terminal, prompt);
    let is_enter_immediate = delay_ms == 0 && !awaits_echo;
    if is_enter_immediate {
        keys.push('\r');
    }
    let line_buffered = terminal.pty.is_line_buffered();
    let mut new_output = terminal.output.subscribe();
    match terminal.pty.try_write(keys.as_bytes()) {
        Ok(written) if written == keys.len() => {}
        Ok(_) => return Err(mark_unconfirmed(terminal, "the prompt was only partly written to the terminal")),
        Err(error) => return Err(SubmitResult::Failed(format!("the agent does not read its input: {error}"))),
    }
    if !is_enter_immediate {
        let is_echoed =
            || is_in_input_box(terminal, prompt) || (!reports_status && read_echo(terminal, prompt) != initial_echo);
        wait_until(terminal, ECHO_TIMEOUT, || !awaits_echo || is_echoed()).await;
        tokio::time::sleep(Duration::from_millis(delay_ms.into())).await;
        terminal.refresh_status(holder);
        new_output = new_output.resubscribe();
        if terminal.detector.borrow().is_input_blocked(&terminal.screen.borrow())
            || terminal.pty.try_write(b"\r").is_err()
        {
            return Err(mark_unconfirmed(terminal, "the agent left its prompt before Enter could be sent"));
        }
    }
    Ok(move || {
        if reports_turns {
            terminal.detector.borrow().turn_count > initial_turn_count
        } else {
            line_buffered || (!new_output.is_empty() && !is_in_input_box(terminal, prompt))
        }
    })
}

pub(super) async fn submit_prompt(holder: &Holder, terminal: &Terminal, prompt: &str) -> SubmitResult {
    let _guard = terminal.submit_lock.lock().await;
    match type_prompt(holder, terminal, prompt).await {
        Ok(is_submitted) if wait_until(terminal, CONFIRM_TIMEOUT, &is_submitted).await => SubmitResult::Accepted,
        Ok(_) => {
            let result = mark_unconfirmed(terminal, "the submission of the prompt was not confirmed");
            // If the text hides the `ready` pattern, no later prompt would come to clear it.
            let hides_prompt = terminal.refresh_status(holder).draft;
            if hides_prompt && !terminal.detector.borrow().is_input_blocked(&terminal.screen.borrow()) {
                clear_line(terminal);
            }
            result
        }
        Err(result) => result,
    }
}
