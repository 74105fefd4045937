use anyhow::Context as _;
use castctl_api::selector::parse_kind;
use castctl_schema::json_schema::{self, fields, format_type_name};
use castctl_schema::text::suggest;
use serde_json::Value;

use super::{Client, Outcome, SUCCESS};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl explain actor.spec", "castctl explain actor.spec.secretEnv"))]
pub struct Args {
    /// KIND, then fields after dots
    path: String,
}

fn print_field(indent: &str, name: &str, schema: &Value) {
    output::print_styled(output::BOLD, &format!("{indent}{name} <{}>", format_type_name(schema)));
    print_stdout!(
        "{}",
        textwrap::fill(
            schema["description"].as_str().unwrap_or_default(),
            textwrap::Options::new(100)
                .initial_indent(&format!("{indent}  "))
                .subsequent_indent(&format!("{indent}  "))
        )
    );
}

pub async fn run(args: Args, _: &Client) -> Outcome {
    let mut steps = args.path.split('.');
    let mut schema = json_schema::get_schema(parse_kind(steps.next().unwrap_or_default())?);
    for step in steps {
        let unknown =
            || format!("there is no field `{step}` here; {}", suggest(step, fields(schema).map(|(name, _)| name)));
        schema = fields(schema).find(|(name, _)| *name == step).with_context(unknown)?.1;
    }
    print_field("", &args.path, schema);
    for (name, field) in fields(schema) {
        print_stdout!("");
        print_field("  ", name, field);
    }
    SUCCESS
}
