use super::{Client, Outcome, SUCCESS};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl crds | kubectl apply -f -"))]
pub struct Args {}

pub async fn run(_: Args, _: &Client) -> Outcome {
    crate::output::print_documents(&castctl_schema::crd::build_manifests());
    SUCCESS
}
