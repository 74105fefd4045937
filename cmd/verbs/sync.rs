use std::path::PathBuf;
use std::time::Duration;

use castctl_api::source::{Source, SyncRequest};

use super::{Client, Outcome, SUCCESS, apply};
use crate::manifests;
use crate::progress::{WaitFlags, parse_duration};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl sync git@example.com:acme/teams.git --path prod --workspace ~/src/app", "castctl sync ./teams", "castctl sync teams --once"))]
pub struct Args {
    /// A Git URL, a directory, or the name of a source to sync now
    source: String,
    /// A branch, tag or commit. It makes a local directory count as a repository [default: its default branch]
    #[arg(long = "ref", value_name = "REF")]
    git_ref: Option<String>,
    /// The file or directory of manifests, inside the source
    #[arg(long, default_value = ".")]
    path: PathBuf,
    /// How often to check for changes [default: 1m]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    interval: Option<Duration>,
    /// What relative workspaces resolve against, since agents never work in the checkout
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The source's name [default: the last part of its location]
    #[arg(long)]
    name: Option<String>,
    /// Apply only commits with a signature that your Git trusts
    #[arg(long)]
    require_signed: bool,
    /// Sync now, and do not follow it
    #[arg(long)]
    once: bool,
    /// This once, take over Groups that were applied from elsewhere
    #[arg(long)]
    force: bool,
    /// This once, let it remove every actor of a Group
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    wait: WaitFlags,
    /// A sync that the controller started.
    #[arg(long, hide = true)]
    scheduled: bool,
}

fn print_trust_notice(source: &Source) {
    let access = match source {
        Source { require_signed: true, .. } => "can sign for",
        Source { is_git: true, .. } => "can push to",
        _ => "can write to",
    };
    print_stderr!("Following it as source `{}`. Whoever {access} it can run commands on this machine.", source.name);
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let request = SyncRequest {
        source: args.source,
        git_ref: args.git_ref,
        path: args.path,
        interval: args.interval,
        workspace: args.workspace,
        name: args.name,
        namespace: client.namespace().map(Into::into),
        require_signed: args.require_signed,
        once: args.once,
        force: args.force,
        allow_empty: args.allow_empty,
        is_scheduled: args.scheduled,
    };
    let report = client.machine()?.sync_source(request).await?;
    // The error of `result` says more than this one.
    let _ = manifests::report_diagnostics(&report.diagnostics);
    report.followed.inspect(print_trust_notice);
    apply::report_result(client, &report.result?, args.wait).await?;
    SUCCESS
}
