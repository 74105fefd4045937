use castctl_mcp::mailbox::{self, SessionOptions};

use super::{Client, Outcome, SUCCESS};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl mcp"))]
pub struct Args {
    /// Be this one of the actor's own `mcpServers` instead
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    #[arg(long = castctl_api::mcp::RESUME_FLAG, hide = true)]
    is_resumed: bool,
    #[arg(long = castctl_api::mcp::ON_DEMAND_FLAG, hide = true)]
    is_on_demand: bool,
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let options = SessionOptions { is_resumed: args.is_resumed, is_on_demand: args.is_on_demand };
    match args.server {
        Some(name) => castctl_mcp::proxy::serve(client, &name).await?,
        None => mailbox::serve(client, options).await?,
    }
    SUCCESS
}
