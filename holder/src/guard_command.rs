//! The hidden verb that a `PreToolUse` hook runs to enforce an actor's deny rules.

use std::io::Write;
use std::process::ExitCode;

use castctl_schema::Permissions;
use castctl_schema::permissions::ToolCall;
use castctl_schema::text::escape_control_chars;

/// The exit code with which a hook denies a call. Its standard error is the reason for the model.
const DENIED: u8 = 2;

fn check_call(rules: &str) -> Result<(), String> {
    let permissions: Permissions =
        serde_json::from_str(rules).map_err(|error| format!("cannot parse the deny rules: {error}"))?;
    let call: ToolCall = serde_json::from_reader(std::io::stdin().lock())
        .map_err(|error| format!("cannot parse the tool call: {error}"))?;
    permissions.check_tool_call(&call)
}

/// Checks the tool call on standard input against `rules`, which is JSON. A call that cannot be checked is denied.
pub fn run_guard(rules: &str) -> ExitCode {
    check_call(rules).map_or_else(
        |reason| {
            let _ = writeln!(std::io::stderr(), "error: {}", escape_control_chars(&reason));
            ExitCode::from(DENIED)
        },
        |()| ExitCode::SUCCESS,
    )
}
