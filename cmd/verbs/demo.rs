use std::time::Duration;

use anyhow::{bail, ensure};
use castctl_api::mailbox::SendRequest;
use castctl_api::resource::{DetailLevel, ListOptions, Selection};
use castctl_api::selector::Target;
use castctl_client::Answer;
use castctl_schema::input::{Input, Source};
use castctl_schema::{Key, Kind, USER};

use super::{Client, Outcome, SUCCESS, apply};
use crate::manifests::Options;
use crate::progress::WaitFlags;
use crate::{demo_agent, tables};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl demo", "castctl demo --print > team.yaml"))]
pub struct Args {
    /// Print the team's manifest instead
    #[arg(long)]
    print: bool,
    #[arg(long, hide = true)]
    agent: Option<demo_agent::Role>,
}

const TEAM: &str = include_str!("../../examples/demo/team.yaml");
const GROUP: &str = "demo";
const REQUEST: &str = "ship the release";
const TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run(args: Args, client: &Client) -> Outcome {
    if let Some(role) = args.agent {
        return demo_agent::run_agent(client, role).await.and(SUCCESS);
    }
    // The team's workspace is this machine's current directory.
    client.machine()?;
    if args.print {
        print_stdout!("{}", TEAM.trim_end());
        return SUCCESS;
    }
    if let Some(caller) = client.identify_caller() {
        bail!("the demo sends a message as the user, so it cannot run inside {}", caller.actor);
    }
    let input = Input::from_sources(vec![Source::new("demo", None, std::env::current_dir()?, TEAM.into())], None);
    let (key, namespace) = (Key::group(GROUP), Some(GROUP.to_string()));
    let selection = Selection::Keys(vec![key.clone()]);
    let stored = client
        .list_objects(&ListOptions { namespace: namespace.clone(), selection, detail_level: DetailLevel::None })
        .await?;
    let is_demo = stored.items.iter().all(|group| group.object.metadata.labels == input.objects[&key].metadata.labels);
    ensure!(is_demo, "you have a Group of your own named `{GROUP}`, so the demo was not started");
    let result = apply::apply_input(client, &input, Options { force: true, prune: true, ..Options::default() }).await?;
    apply::report_result(client, &result, WaitFlags { wait: true, timeout: TIMEOUT }).await?;

    print_stdout!("\n$ castctl send lead \"{REQUEST}\" --wait");
    crate::output::flush();
    let sent = client
        .send_message(Key::actor(GROUP, USER), SendRequest::new("lead".into(), REQUEST.into(), false, None))
        .await?;
    let deadline = tokio::time::Instant::now() + TIMEOUT;
    let Some(Answer::Reply(reply)) = client.wait_for_reply(&sent, "lead", deadline).await? else {
        bail!("the team did not answer");
    };
    print_stdout!("{}", reply.text);
    for kind in [Kind::Task, Kind::ActorSet] {
        print_stdout!("\n$ castctl get {kind}s{}", if kind == Kind::Task { " -o wide" } else { "" });
        let selection = Selection::Targets(vec![Target::new(kind, None)]);
        let options = ListOptions { namespace: namespace.clone(), selection, detail_level: DetailLevel::Summary };
        tables::print_table(&client.list_objects(&options).await?.items, kind == Kind::Task);
    }
    print_stderr!(
        "\nThe team is still running. Look at it with `castctl status`, and end it with `castctl delete group {GROUP}`."
    );
    SUCCESS
}
