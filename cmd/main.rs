//! The `castctl` binary: parses the command line and runs one verb.

#[macro_use]
mod output;
mod approvals;
mod backend;
mod changes;
mod demo_agent;
mod live_checks;
mod manifests;
mod markdown;
mod progress;
mod stdin;
mod tables;
mod telegram;
mod verbs;

use std::io::Write;
use std::process::ExitCode;

use castctl_api::bridge::BRIDGE_VERB;
use castctl_platform::{env, executor, supervisor};
use clap::Parser;

use crate::backend::GlobalFlags;
use crate::verbs::Verb;

/// Keeps a team of coding agents in the state that a YAML file describes. `castctl status` shows what needs you.
#[derive(Parser)]
#[command(name = "castctl", version, after_help = examples!("castctl init", "castctl diff -f team.yaml", "castctl apply -f team.yaml --wait", "castctl status -w"))]
pub struct Cli {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    flags: GlobalFlags,
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    executor::block_on(work)?
}

fn main() -> ExitCode {
    let arguments = env::read_arguments();
    castctl_holder::run_if_requested(&arguments);
    if let Some(exit_code) = castctl_holder::verbs::run_verb(&arguments) {
        return exit_code;
    }
    if let [verb, job] = &arguments[..]
        && verb == supervisor::VERB
    {
        let report = block_on(async { Ok(supervisor::supervise(job).await?) });
        let report = report.inspect_err(|error| output::print_error(&error.to_string())).ok().flatten();
        let is_written = report.is_some_and(|report| std::io::stdout().write_all((report + "\n").as_bytes()).is_ok());
        return ExitCode::from(u8::from(!is_written));
    }
    if arguments.first().is_some_and(|verb| verb == BRIDGE_VERB) {
        let result = block_on(telegram::run_bridge(&arguments));
        return ExitCode::from(u8::from(result.inspect_err(|error| output::print_error(&error.to_string())).is_err()));
    }
    let Cli { verb, flags } = Cli::parse();
    let failure = ExitCode::from(if matches!(verb, Verb::Diff(_) | Verb::Status(_)) { 2 } else { 1 });
    let result = block_on(Box::pin(verb.run(flags)));
    output::flush();
    result.unwrap_or_else(|error| {
        output::print_error(&format!("{error:#}"));
        failure
    })
}
