//! `castctl-shim`: the small executable that hooks and MCP servers run, since each actor has its own.
//!
//! The controller installs it as `bin/castctl` in the state directory. It passes every other command to the main
//! executable beside it.

mod mcp;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use castctl_platform::{env, executable};

/// Returns only if the command is the shim's own, or after an error.
fn run_command(arguments: &[String]) -> io::Result<ExitCode> {
    match arguments {
        [flag] if flag == executable::SHIM_VERSION_FLAG => write!(io::stdout(), "{}", castctl_api::VERSION)?,
        [verb] if verb == "mcp" => mcp::serve(None)?,
        [verb, flag, home] if verb == "mcp" && flag == "--home" => mcp::serve(Some(PathBuf::from(home)))?,
        _ => return castctl_holder::verbs::run_verb(arguments).ok_or_else(executable::replace_with_main),
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run_command(&env::read_arguments()).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {error}");
        ExitCode::FAILURE
    })
}
