use castctl_api::selector::parse_kind;
use castctl_schema::json_schema;

use super::{Client, Outcome, SUCCESS};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl schema > castctl.schema.json", "castctl schema actor"))]
pub struct Args {
    /// Only this kind
    kind: Option<String>,
}

pub async fn run(args: Args, _: &Client) -> Outcome {
    output::print_json(&json_schema::build_published_schema(args.kind.as_deref().map(parse_kind).transpose()?), true);
    SUCCESS
}
