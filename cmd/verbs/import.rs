use std::path::PathBuf;

use castctl_schema::import;

use super::{Client, Outcome, SUCCESS};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl import teamctl .team > team.yaml", "castctl import cccc ~/.cccc/groups/g_1/group.yaml"))]
pub struct Args {
    /// The tool
    tool: Tool,
    /// teamctl's directory, or CCCC's group.yaml
    path: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    Teamctl,
    Cccc,
}

pub async fn run(args: Args, _: &Client) -> Outcome {
    let imported = match args.tool {
        Tool::Teamctl => import::teamctl(&args.path),
        Tool::Cccc => import::cccc(&args.path),
    };
    let imported = imported.map_err(anyhow::Error::msg)?;
    output::print_documents(&imported.manifests);
    imported.notes.iter().for_each(|note| output::print_warning(note));
    SUCCESS
}
