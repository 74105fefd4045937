use castctl_api::backend::InputPurpose;
use castctl_schema::mask;
use serde_json::json;

use super::{Client, Outcome, SUCCESS};
use crate::manifests::{self, Files};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl render -f teams/ > all.yaml", "castctl render -f team.yaml --with-namespace | kubectl apply -f -"))]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Begin with a Kubernetes Namespace for each Group, which must then state its workspace
    #[arg(long)]
    with_namespace: bool,
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let mut input = client.read_input(&args.files.files, client.namespace(), InputPurpose::Render).await?;
    if args.with_namespace {
        input.check_for_cluster();
    }
    manifests::report_diagnostics(&input.validate())?;
    anyhow::ensure!(!input.objects.is_empty(), "the input holds no objects");
    let groups = input.groups().into_iter().filter(|_| args.with_namespace);
    let namespaces = groups.map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    let objects = input.order.iter().map(|key| mask::mask_manifest(input.objects[key].manifest()));
    output::print_documents(&namespaces.chain(objects).collect::<Vec<_>>());
    SUCCESS
}
