//! The hidden verbs that hooks run. Both executables have them, and neither runs its argument parser for them.

use std::process::ExitCode;

use castctl_api::holder::{COST_VERB, GUARD_VERB, HOOK_VERB};
use castctl_platform::executor::block_on;

/// Runs the verb that `arguments` name. None if it is another one.
pub fn run_verb(arguments: &[String]) -> Option<ExitCode> {
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [GUARD_VERB, rules] => return Some(crate::guard_command::run_guard(rules)),
        // An exit code other than 0 could block the prompt.
        [HOOK_VERB, ..] => drop(block_on(crate::hook_command::report_hook_event())),
        [COST_VERB, total_pointer, session_pointer] => {
            drop(block_on(crate::cost::report_cost(total_pointer, session_pointer)));
        }
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}
