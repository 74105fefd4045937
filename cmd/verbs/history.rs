use castctl_api::change::encode_changes;
use serde_json::json;

use super::{Client, Outcome, SUCCESS};
use crate::changes;
use crate::output::{self, TextOrJson};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl history web", "castctl history web 4", "castctl history web 2 5"))]
pub struct Args {
    /// The Group, which may have been deleted
    group: String,
    /// Show what this revision changed, or with TO, all from here to there
    revision: Option<i64>,
    /// The revision to compare with
    to: Option<i64>,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TextOrJson,
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let group = client.resolve_group_with_history(&args.group)?;
    let Some(revision) = args.revision else {
        let revisions = client.machine()?.list_revisions(&group)?;
        if args.output == TextOrJson::Json {
            output::print_json(&json!({"items": revisions}), true);
        } else {
            let rows = revisions.into_iter().map(|it| {
                vec![
                    it.number.to_string(),
                    it.created_at.strftime("%F %T UTC").to_string(),
                    it.provenance.author,
                    it.provenance.cause,
                ]
            });
            output::print_table("", &["REVISION", "TIME", "BY", "FROM"], rows);
        }
        return SUCCESS;
    };
    let (from, to) = args.to.map_or((revision - 1, revision), |to| (revision, to));
    let changes = client.machine()?.compare_revisions(&group, from, to)?;
    match args.output {
        TextOrJson::Json => output::print_json(&json!({"changes": encode_changes(&changes)}), true),
        TextOrJson::Text => changes::print_fields(&changes),
    }
    SUCCESS
}
