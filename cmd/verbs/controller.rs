use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use castctl_platform::executable;
use castctl_platform::service::{self, Service};
use castctl_reconciler::cluster::node::run_node;
use castctl_reconciler::cluster::{NodeOptions, Target};
use castctl_reconciler::controller::daemon::run_controller;
use serde_json::json;

use super::{Client, Outcome, SUCCESS};
use crate::backend::GlobalFlags;
use crate::output::{self, TextOrJson};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl controller status"))]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start it in the background, and adopt the agents that are running
    #[command(after_help = examples!("castctl controller start"))]
    Start,
    /// Stop it, and leave the agents running
    #[command(after_help = examples!("castctl controller stop"))]
    Stop,
    /// Say whether it is running
    #[command(after_help = examples!("castctl controller status -o json"))]
    Status {
        /// The format of the result
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: TextOrJson,
    },
    /// Print a systemd user unit, launchd agent or Task Scheduler task that runs it, so that the team comes back after a reboot
    #[command(after_help = examples!("castctl controller service --install"))]
    Service {
        /// Write the file where the service manager looks for it
        #[arg(long)]
        install: bool,
        /// The service manager [default: this system's]
        #[arg(long)]
        manager: Option<Manager>,
        #[command(flatten)]
        node: NodeFlags,
    },
    /// Run it in the foreground. Its own variables stand in for any that a Group lacks
    #[command(after_help = examples!("castctl controller run", "castctl controller run --kubeconfig node.yaml --node build-1 --namespace web docs"))]
    Run {
        #[arg(long, hide = true)]
        detached: bool,
        #[command(flatten)]
        node: NodeFlags,
    },
}

#[derive(clap::Args)]
struct NodeFlags {
    /// Be a node of the cluster that --kubeconfig or --context names, under this name
    #[arg(long, value_name = "NAME", requires = "namespace", value_parser = parse_name)]
    node: Option<String>,
    /// The namespaces whose Actors may run here. Whoever can write an Actor in one can run commands on this machine
    #[arg(id = "namespace", long, short = 'n', value_name = "GROUP", num_args = 1.., requires = "node", value_parser = parse_name)]
    namespaces: Vec<String>,
    /// A label for `nodeSelector` to match; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", requires = "node", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// How long this node may be silent before its actors are reported as unknown
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(3..=3600))]
    lease_seconds: u64,
}

fn parse_name(name: &str) -> Result<String> {
    ensure!(castctl_schema::is_dns_label(name), "a name has up to 63 lower-case letters, digits and inner hyphens");
    Ok(name.into())
}

fn parse_label(label: &str) -> Result<(String, String)> {
    label.split_once('=').map(|(name, value)| (name.into(), value.into())).context("write it as KEY=VALUE")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
    TaskScheduler,
}

impl From<Manager> for service::Manager {
    fn from(manager: Manager) -> Self {
        match manager {
            Manager::Systemd => Self::Systemd,
            Manager::Launchd => Self::Launchd,
            Manager::TaskScheduler => Self::TaskScheduler,
        }
    }
}

impl NodeFlags {
    fn into_options(self, target: Option<Target>) -> Result<Option<NodeOptions>> {
        let (name, mut target) = match (self.node, target) {
            (None, None) => return Ok(None),
            (Some(name), Some(target)) => (name, target),
            _ => bail!("a node needs --node, --namespace, and --kubeconfig or --context"),
        };
        target.kubeconfig = target.kubeconfig.map(std::path::absolute).transpose()?;
        let namespaces = BTreeSet::from_iter(self.namespaces).into_iter().collect();
        let (labels, lease) = (self.labels.into_iter().collect(), Duration::from_secs(self.lease_seconds));
        Ok(Some(NodeOptions { target, name, namespaces, labels, lease }))
    }
}

/// The flags that give `options` again.
fn format_flags(options: NodeOptions) -> Vec<String> {
    let NodeOptions { target, name, namespaces, labels, lease } = options;
    let mut flags = vec![format!("--node={name}"), format!("--lease-seconds={}", lease.as_secs())];
    flags.extend(target.kubeconfig.map(|file| format!("--kubeconfig={}", file.display())));
    flags.extend(target.context.map(|context| format!("--context={context}")));
    flags.extend(namespaces.iter().map(|namespace| format!("--namespace={namespace}")));
    flags.extend(labels.iter().map(|(name, value)| format!("--label={name}={value}")));
    flags
}

fn print_service(client: &Client, service: &Service, install: bool) -> Result<()> {
    if install {
        client.authorize_management()?;
    }
    // The unit runs this copy, also if it is only printed.
    if client.identify_caller().is_none() {
        let home = client.get_home()?;
        home.create().and_then(|()| executable::install(&home)).context("cannot prepare the state directory")?;
    }
    if install {
        service.install()?;
        print_stdout!("wrote {}\nTo start it, run: {}", service.path.display(), service.enable_command);
    } else {
        print_stdout!("{}", service.text.trim_end());
    }
    Ok(())
}

async fn print_status(client: &Client, format: TextOrJson) -> Result<()> {
    let home = client.get_home()?;
    match (client.machine()?.ping_controller().await?, format) {
        (pong, TextOrJson::Json) => {
            let (pid, version) = (pong.as_ref().map(|it| it.pid), pong.as_ref().map(|it| &it.version));
            output::print_json(
                &json!({"running": pong.is_some(), "pid": pid, "version": version, "home": home.path(), "log": home.log(), "node": pong.as_ref().map(|it| &it.node)}),
                true,
            );
        }
        (Some(pong), TextOrJson::Text) => {
            print_stdout!("controller {} is running as pid {}, in {}", pong.version, pong.pid, home.path().display());
            for (node, (namespace, sync_error)) in
                pong.node.iter().flat_map(|it| std::iter::repeat(&it.name).zip(&it.namespaces))
            {
                print_stdout!(
                    "as node {node} in {namespace}: {}",
                    sync_error.as_deref().unwrap_or("synced with the API server")
                );
            }
            pong.store_error.inspect(|error| output::print_warning(error));
        }
        (None, TextOrJson::Text) => print_stdout!("controller is not running"),
    }
    Ok(())
}

/// It always acts on this machine. `--kubeconfig` and `--context` name the cluster that it is to be a node of.
pub async fn run(args: Args, flags: &GlobalFlags) -> Outcome {
    let (target, client) =
        (flags.to_target(), &GlobalFlags { home: flags.home.clone(), ..GlobalFlags::default() }.into());
    let home = Client::get_home(client)?;
    match args.action {
        Action::Run { detached, node } => match node.into_options(target)? {
            Some(options) => run_node(&home, detached, options).await?,
            None => run_controller(&home, detached).await?,
        },
        Action::Service { install, manager, node } => {
            let node_flags = node.into_options(target)?.map(format_flags).unwrap_or_default();
            print_service(client, &Service::new(manager.map(Into::into), &home, &node_flags)?, install)?;
        }
        _ if target.is_some() => bail!("only `controller run` and `controller service` take a cluster"),
        Action::Stop if client.machine()?.stop_controller().await? => {
            print_stdout!("controller stopped; the agents keep running");
        }
        Action::Stop => print_stdout!("controller is not running"),
        Action::Start => {
            client.machine()?.start_controller().await?;
            print_status(client, TextOrJson::Text).await?;
        }
        Action::Status { output } => print_status(client, output).await?,
    }
    SUCCESS
}
