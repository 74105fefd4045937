//! Prints a preview as a comment for a pull request.

use std::collections::BTreeSet;

use castctl_api::plan::{Action, Conversation};
use castctl_api::write::Preview;
use castctl_schema::Key;
use castctl_schema::text::{escape_control_chars, truncate_line};

use crate::changes;

/// Text as Markdown code, which nothing inside it can end or turn into a link or a mention.
fn format_code(text: &str) -> String {
    format!("`{}`", truncate_line(text, 300).replace('`', "'"))
}

pub fn print_markdown(preview: &Preview) {
    print_stdout!("### castctl plan\n");
    if !preview.has_differences() {
        return print_stdout!("Nothing changes.");
    }
    let format_name = |key: &Key| format_code(&format!("{}/{}", key.namespace, key.name));
    let list_steps = |is_selected: &dyn Fn(Action, Conversation) -> bool| -> Vec<_> {
        preview
            .plan
            .steps
            .iter()
            .filter(|it| is_selected(it.action, it.conversation))
            .map(|it| format!("{}: {}", format_name(&it.key), format_code(&it.reason)))
            .collect()
    };
    let sections = [
        (
            "Gains permissions",
            preview.gains.iter().map(|(key, what)| format!("{}: {}", format_name(key), format_code(what))).collect(),
        ),
        (
            "Loses its conversation",
            list_steps(&|action, conversation| action == Action::Restart && conversation == Conversation::New),
        ),
        ("Restarts", list_steps(&|action, _| action == Action::Restart)),
        ("Starts", list_steps(&|action, _| action == Action::Launch)),
        ("Stops", list_steps(&|action, _| action == Action::Stop)),
    ];
    for (title, lines) in sections {
        print_stdout!("**{title}:**{}\n", if lines.is_empty() { " nobody" } else { "" });
        lines.iter().collect::<BTreeSet<_>>().iter().for_each(|line| print_stdout!("- {line}"));
        if !lines.is_empty() {
            print_stdout!("");
        }
    }
    // A sign colours a line only in the first column.
    let lines = changes::format_lines(&preview.result.changes).into_iter().map(|(_, line)| {
        match line.trim_start().split_at_checked(1) {
            Some((sign @ ("+" | "-"), _)) => format!("{sign}{}", line.replacen(sign, "", 1)),
            _ => line,
        }
    });
    let body = escape_control_chars(&lines.collect::<Vec<_>>().join("\n")).into_owned();
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    print_stdout!("<details><summary>Fields</summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>");
}
