use std::ffi::OsString;
use std::process::ExitCode;

use castctl_api::worktree::ExecTarget;
use castctl_platform::{env, executable};

use super::{Client, Outcome};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl exec developer -- git status", "castctl exec developer -- sh -c 'echo $CASTCTL_PORT'"))]
pub struct Args {
    /// The actor
    name: String,
    /// The program and its arguments. It runs outside any sandbox, and its exit code is that of this command
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let actor = client.resolve_actor(&args.name).await?;
    client.require_local_actor(&actor).await?;
    let ExecTarget { directory, env } = client.machine()?.prepare_exec(&actor).await?;
    let is_path = castctl_conventions::is_path(&args.command[0].to_string_lossy());
    let program = if is_path { directory.join(&args.command[0]).into() } else { args.command[0].clone() };
    let mut command = env::build_command(&env, program);
    command.args(&args.command[1..]).env("PWD", &directory).current_dir(directory);
    let error = executable::replace_process(command);
    output::print_error(&format!("cannot run `{}`: {error}", args.command[0].display()));
    // A shell has the same codes.
    Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
}
