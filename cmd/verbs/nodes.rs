use castctl_api::node::{Node, NodeRemovalProgress};
use castctl_schema::text::format_count;
use serde_json::json;

use super::{Client, Outcome, SUCCESS};
use crate::output::{self, TextOrJson, format_or_dash};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl nodes --context work", "castctl nodes remove build-2 --context work"))]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TextOrJson,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Let a silent node's actors start elsewhere, in new conversations. Be sure first that its agents have stopped
    #[command(after_help = examples!("castctl nodes remove build-2 --context work"))]
    Remove {
        /// The node
        name: String,
    },
}

fn format_row(node: Node) -> Vec<String> {
    let labels = node.labels.iter().map(|(name, value)| format!("{name}={value}")).reduce(|a, b| a + "," + &b);
    vec![
        node.namespace,
        node.name,
        if node.is_live { "Live" } else { "Silent" }.into(),
        output::format_age(node.renewed_at),
        node.actor_count.to_string(),
        node.version,
        format_or_dash(labels),
    ]
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    if let Some(Action::Remove { name }) = &args.action {
        let report = |progress: NodeRemovalProgress| match progress {
            NodeRemovalProgress::Checking => print_stderr!("Making sure that {name} is silent..."),
            NodeRemovalProgress::Removed { namespace, released_actor_count } => {
                print_stdout!(
                    "node/{name} removed from {namespace}, which frees {}",
                    format_count(released_actor_count, "actor")
                );
            }
        };
        client.cluster()?.remove_node(name, &report).await?;
        return SUCCESS;
    }
    let nodes = client.cluster()?.list_nodes().await?;
    match args.output {
        TextOrJson::Json => output::print_json(&json!({"items": nodes}), true),
        TextOrJson::Text if nodes.is_empty() => print_stderr!("No node serves a namespace here."),
        TextOrJson::Text => {
            let header = ["GROUP", "NAME", "STATUS", "HEARD", "ACTORS", "VERSION", "LABELS"];
            output::print_table("", &header, nodes.into_iter().map(format_row));
        }
    }
    SUCCESS
}
