use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use castctl_api::selector::{LabelSelector, parse_targets};
use castctl_client::WaitCondition;
use castctl_schema::Key;
use castctl_schema::status::{Activity, ConditionStatus, ConditionType};
use castctl_schema::text::suggest;
use strum::VariantNames;

use super::{Client, Outcome, SUCCESS};
use crate::output;
use crate::progress::parse_duration;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl wait --for=condition=Ready actor/lead", "castctl wait --for=activity=idle actors -n web", "castctl wait --for=delete group/web"))]
pub struct Args {
    /// KIND [NAME...], or KIND/NAME...
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<String>,
    /// condition=TYPE, condition=TYPE=False, activity=STATE (idle, working, waiting or unknown) or delete
    #[arg(long = "for", value_name = "WHAT", value_parser = parse_wait_condition)]
    condition: WaitCondition,
    /// Labels to match
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// The default where no name is given; accepted as kubectl has it
    #[arg(long, hide = true)]
    all: bool,
    /// How long to wait
    #[arg(long, default_value = "60s", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Duration,
}

fn parse_wait_condition(text: &str) -> anyhow::Result<WaitCondition> {
    let condition = |name: &str| {
        name.parse()
            .map_err(|_| anyhow!("unknown condition; {}", suggest(name, ConditionType::VARIANTS.iter().copied())))
    };
    Ok(match text.split('=').collect::<Vec<_>>()[..] {
        ["delete"] => WaitCondition::Delete,
        ["activity", state] => WaitCondition::Activity(
            state
                .parse()
                .map_err(|_| anyhow!("unknown activity; {}", suggest(state, Activity::VARIANTS.iter().copied())))?,
        ),
        ["condition", name] => WaitCondition::Condition(condition(name)?, ConditionStatus::True),
        ["condition", name, truth] => WaitCondition::Condition(
            condition(name)?,
            truth.parse().ok().context("a condition is True, False or Unknown")?,
        ),
        _ => bail!("write condition=TYPE, condition=TYPE=False, activity=STATE or delete"),
    })
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let targets = parse_targets(&args.targets)?;
    let selector = args.selector.as_deref().map_or(Ok(LabelSelector::default()), str::parse)?;
    let report = |key: &Key| {
        print_stdout!("{key} {}", if args.condition == WaitCondition::Delete { "deleted" } else { "condition met" });
        output::flush();
    };
    client.wait_for_condition(targets, &selector, args.condition, args.timeout, &report).await?;
    SUCCESS
}
