use clap::CommandFactory;

use super::{Client, Outcome, SUCCESS};

#[derive(clap::Args)]
#[command(after_help = examples!("source <(castctl completion bash)", "castctl completion fish > ~/.config/fish/completions/castctl.fish"))]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub async fn run(args: Args, _: &Client) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "castctl", &mut script);
    print_stdout!("{}", String::from_utf8(script)?);
    SUCCESS
}
