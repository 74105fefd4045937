use castctl_api::spend::{GroupSpend, to_utc_date};
use serde_json::json;

use super::{Client, Outcome, SUCCESS};
use crate::output::{self, TextOrJson, format_or_dash};

#[derive(clap::Args)]
#[command(after_help = examples!("castctl budget", "castctl budget --day 2027-01-01 -o json"))]
pub struct Args {
    /// The day, in UTC [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    day: Option<jiff::civil::Date>,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TextOrJson,
}

fn format_rows(GroupSpend { namespace, total, budget, actors }: &GroupSpend) -> Vec<Vec<String>> {
    let format_usd = |usd: f64| format!("{usd:.2}");
    let format_limit = |limit: Option<String>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let rows = actors.iter().map(|actor| {
        vec![
            namespace.clone(),
            actor.name.clone(),
            format_or_dash(actor.tokens),
            format_or_dash(actor.usd.map(format_usd)),
        ]
    });
    let tokens = total.tokens.to_string() + &format_limit(budget.daily_tokens.map(|limit| limit.to_string()));
    let usd = format_usd(total.usd) + &format_limit(budget.daily_usd.map(format_usd));
    rows.chain([vec![namespace.clone(), "(all)".into(), tokens, usd]]).collect()
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let day = args.day.unwrap_or(to_utc_date(jiff::Timestamp::now()));
    let groups = client.machine()?.list_spend(client.namespace(), day)?;
    if args.output == TextOrJson::Json {
        output::print_json(&json!({"day": day, "items": groups}), true);
    } else {
        output::print_table("", &["GROUP", "ACTOR", "TOKENS", "USD"], groups.iter().flat_map(format_rows));
        print_stderr!("For {day} in UTC. A dash is something that the CLI does not report.");
    }
    SUCCESS
}
