use super::{Client, Outcome, SUCCESS, apply};
use crate::progress::WaitFlags;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl rollback web", "castctl rollback web 3 --wait"))]
pub struct Args {
    /// The Group
    group: String,
    /// The revision [default: the one before the last]
    revision: Option<i64>,
    #[command(flatten)]
    wait: WaitFlags,
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let result = client.write_objects(client.build_rollback(&args.group, args.revision)?).await?;
    apply::report_result(client, &result, args.wait).await?;
    SUCCESS
}
