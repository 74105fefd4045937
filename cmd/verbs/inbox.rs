use castctl_api::mailbox::Message;
use castctl_client::{ReadOptions, Unread};
use castctl_schema::text::is_control_or_bidi;
use serde_json::json;

use super::{Client, Outcome, SUCCESS};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = examples!("castctl inbox", "castctl inbox --wait --limit 1 -o tsv"))]
pub struct Args {
    /// Leave them unread
    #[arg(long)]
    peek: bool,
    /// Wait until there is a message
    #[arg(long)]
    wait: bool,
    /// At most this many from each Group
    #[arg(long, default_value_t = 500, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=500))]
    limit: u32,
    /// The format of the result. tsv is a line each of id, sender and text, escaped for `printf %b`
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Tsv,
}

/// Escapes `text` for `printf %b`, with the spaces at its ends, which the shell's `read` would remove.
fn escape_for_printf(text: &str) -> String {
    let escape_char = |(index, c): (usize, char)| match c {
        '\\' | '\t' | '\n' | '\r' => c.escape_default().to_string(),
        _ if is_control_or_bidi(c) || (c == ' ' && (index == 0 || index + 1 == text.len())) => {
            c.to_string().bytes().map(|byte| format!("\\0{byte:03o}")).collect::<Vec<_>>().concat()
        }
        _ => c.to_string(),
    };
    text.char_indices().map(escape_char).collect()
}

fn print_messages(messages: &[Message], format: Format) {
    if format == Format::Json {
        return output::print_json(&json!({"items": messages}), true);
    }
    for Message { id, from, namespace, text, reply_to, stored_at, .. } in messages {
        if format == Format::Tsv {
            print_stdout!("{id}\t{from}\t{}", escape_for_printf(text));
        } else {
            let reply = reply_to.map(|original| format!(", answering #{original}")).unwrap_or_default();
            output::print_styled(
                output::BOLD,
                &format!("#{id} from {from} ({namespace}), {} ago{reply}", output::format_age(*stored_at)),
            );
            text.lines().for_each(|line| print_stdout!("  {line}"));
        }
    }
}

pub async fn run(args: Args, client: &Client) -> Outcome {
    let options = ReadOptions { max_count: args.limit, max_bytes: usize::MAX, wait: args.wait };
    let deliver = |unread: &Unread| {
        print_messages(&unread.messages, args.output);
        output::flush();
        match unread.omitted_count() {
            _ if args.output != Format::Text => {}
            0 if unread.messages.is_empty() => print_stderr!("No unread messages."),
            0 => {}
            omitted_count => print_stderr!("{omitted_count} more are unread."),
        }
    };
    if args.peek {
        deliver(&client.peek_inbox(options).await?);
    } else {
        client.read_inbox(options, deliver).await?;
    }
    SUCCESS
}
