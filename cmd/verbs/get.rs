use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use castctl_api::approval::{ActorApproval, ApprovalQuery};
use castctl_api::documents::{ApprovalDocument, ObjectList};
use castctl_api::resource::{DetailLevel, List, ListOptions, Resource, Selection};
use castctl_api::selector::{LabelSelector, Target, parse_targets};
use castctl_client::ObjectWatch;
use castctl_schema::Kind;
use castctl_schema::text::format_count;
use serde_json::{Value, json};

use super::{Client, Outcome, SUCCESS};
use crate::{approvals, output, tables};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl get actors", "castctl get actors -l tier=worker -o wide", "castctl get actor/lead -o yaml", "castctl get tasks -w", "castctl get runtimes", "castctl get approvals --all"))]
pub struct Args {
    /// KIND [NAME...], KIND/NAME... or all. The kinds are actors, actorsets, approvals, groups, merges, runtimes, schedules and tasks. all is
    /// groups, actorsets, actors and schedules
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<String>,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Labels to match, such as tier=worker,team!=ops,canary
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Go on printing objects as they change
    #[arg(short, long)]
    watch: bool,
    /// Also list the approvals that are no longer pending
    #[arg(long)]
    all: bool,
    /// The default; accepted as kubectl has it
    #[arg(short = 'A', long, hide = true)]
    all_namespaces: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Wide,
    Yaml,
    Json,
    Name,
}

/// Prints `manifests` as JSON or YAML.
fn print_manifests(args: &Args, manifests: impl Iterator<Item = Value>, as_list: bool) {
    let documents = if as_list { vec![json!(manifests.collect::<ObjectList<_>>())] } else { manifests.collect() };
    for document in &documents {
        if args.output == Some(Format::Json) {
            output::print_json(document, !args.watch);
            continue;
        }
        if args.watch {
            print_stdout!("---");
        }
        output::print_yaml(document);
    }
}

fn print_items(args: &Args, items: &[Resource], as_list: bool) {
    match args.output {
        Some(Format::Json | Format::Yaml) => print_manifests(args, items.iter().map(Resource::to_manifest), as_list),
        Some(Format::Name) => items.iter().for_each(|item| print_stdout!("{}", item.object.key())),
        None | Some(Format::Wide) => {
            for (index, items) in items.chunk_by(|a, b| a.object.kind() == b.object.kind()).enumerate() {
                if index > 0 {
                    print_stdout!("");
                }
                tables::print_table(items, args.output.is_some());
            }
        }
    }
}

/// Built-in Runtimes belong to no Group, so a list of several kinds that can be applied again leaves them out.
fn drop_builtin_runtimes(args: &Args, targets: &[Target], list: &mut List) {
    let is_document = matches!(args.output, Some(Format::Json | Format::Yaml));
    if is_document && targets.len() > 1 && targets.iter().all(|target| target.name.is_none()) {
        list.items.retain(|item| !item.object.metadata.namespace.is_empty());
    }
}

/// Why the statuses in `list` are Unknown, if they are. A Runtime's status needs no controller.
fn get_warning(list: &List) -> Option<&str> {
    let has_statuses = list.items.iter().any(|item| item.object.kind() != Kind::Runtime);
    list.lost_state.as_deref().or(list.unavailable_reason.as_deref().filter(|_| has_statuses))
}

async fn print_changes(args: &Args, targets: &[Target], mut watch: ObjectWatch) -> Result<std::convert::Infallible> {
    let mut last_reason = None;
    loop {
        let mut changes = watch.next().await?;
        drop_builtin_runtimes(args, targets, &mut changes.applied);
        get_warning(&changes.applied).filter(|cause| Some(*cause) != last_reason.as_deref()).map(output::print_warning);
        for key in &changes.deleted {
            print_stderr!("{key} deleted");
        }
        print_items(args, &changes.applied.items, false);
        output::flush();
        last_reason = changes.applied.unavailable_reason;
    }
}

async fn print_approvals(args: &Args, names: &[&str], client: &Client) -> Outcome {
    ensure!(args.selector.is_none(), "an approval has no labels");
    let mut watch = if args.watch { Some(client.watch_changes(None).await?) } else { None };
    let (query, mut printed) = (if args.all { ApprovalQuery::All } else { ApprovalQuery::Pending }, BTreeSet::new());
    if let Some(cause) = client.get_unavailable_reason().await? {
        output::print_warning(&format!("this list may be out of date: {cause}"));
    }
    loop {
        let mut items = approvals::list_selected(client, names, query).await?;
        let identify = |item: &ActorApproval| (item.approval.name.clone(), item.approval.is_pending());
        let earlier = std::mem::replace(&mut printed, items.iter().map(identify).collect());
        items.retain(|item| !earlier.contains(&identify(item)));
        match args.output {
            Some(Format::Json | Format::Yaml) => {
                print_manifests(
                    args,
                    items.iter().map(|item| json!(ApprovalDocument::from(item))),
                    !args.watch && names.len() != 1,
                );
            }
            Some(Format::Name) => items.iter().for_each(|item| print_stdout!("approval/{}", item.approval.name)),
            _ if !items.is_empty() => approvals::print_table(&items, args.output.is_some()),
            _ if args.watch => {}
            _ => print_stderr!("Nothing found."),
        }
        let Some(watch) = &mut watch else { return SUCCESS };
        output::flush();
        watch.next().await?;
    }
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    if let Some(names) = approvals::parse_names(&args.targets) {
        return print_approvals(&args, &names, client).await;
    }
    let (targets, is_table) = (parse_targets(&args.targets)?, matches!(args.output, None | Some(Format::Wide)));
    let selector = args.selector.as_deref().map_or(Ok(LabelSelector::default()), str::parse)?;
    let options = ListOptions {
        namespace: client.namespace().map(Into::into),
        selection: Selection::Targets(targets.clone()),
        detail_level: if is_table { DetailLevel::Summary } else { DetailLevel::None },
    };
    if options.selection.includes_kind(Kind::Actor) && args.output.is_some_and(|format| format != Format::Name) {
        client.refresh_worktrees(client.namespace()).await?;
    }
    if args.watch {
        match print_changes(&args, &targets, client.watch_objects(options, selector).await?).await? {}
    }
    // The process ends next, so dropping it would only cost time.
    let mut list = std::mem::ManuallyDrop::new(client.list_objects(&options).await?);
    list.items.retain(|item| selector.matches(&item.object));
    drop_builtin_runtimes(&args, &targets, &mut list);
    get_warning(&list).map(output::print_warning);
    if list.items.is_empty() && is_table {
        print_stderr!("Nothing found.");
    }
    print_items(&args, &list.items, !matches!(targets[..], [Target { name: Some(_), .. }]));
    if list.remote_actor_count > 0
        && targets
            .iter()
            .any(|target| matches!(target.kind, Kind::Group | Kind::ActorSet | Kind::Actor) && target.name.is_none())
    {
        let actors = format_count(list.remote_actor_count, "actor");
        print_stderr!("This node does not run {actors}; --context or --kubeconfig shows all.");
    }
    SUCCESS
}
