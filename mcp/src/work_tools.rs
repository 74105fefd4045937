//! The tools for Tasks and notes.

use castctl_api::notes::{NoteOp, NoteRequest};
use castctl_api::task::{Task, TaskFilter, TaskOp, TaskRequest};
use castctl_api::{Result, error};
use castctl_client::{Client, NewTask};
use castctl_schema::text::truncate_line;
use castctl_schema::{Key, Note, TaskSpec};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::arguments::parse_arguments;

/// The size is limited because CLIs truncate long tool results.
const MAX_LISTED_TASKS: usize = 40;
const PREVIEW_BYTES: usize = 80;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CreateArguments {
    prompt: String,
    actor: Option<String>,
    name: Option<String>,
    depends_on: Option<Vec<String>>,
    priority: Option<i32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CompleteArguments {
    name: Option<String>,
    result: Option<String>,
    failed: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NameArguments<T> {
    name: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum NoteAction {
    List,
    Get,
    Set,
    Delete,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoteArguments {
    action: NoteAction,
    key: Option<String>,
    text: Option<String>,
    if_version: Option<u32>,
}

fn encode_task(task: &Task, format_text: impl Fn(&str) -> String) -> Value {
    let (spec, status) = (task.spec(), &task.status);
    let mut encoded = json!({
        "name": task.name(), "phase": status.phase, "actor": status.actor.as_ref().or(spec.actor.as_ref()),
        "created_by": task.get_sender(), "prompt": spec.prompt.as_deref().map(&format_text),
        "message": (status.result.is_none() || !status.phase.is_finished()).then(|| format_text(&status.message)),
        "result": status.result.as_deref().map(&format_text),
    });
    encoded.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    encoded
}

/// The unfinished Tasks, oldest first, and then the finished ones, newest first.
async fn list_tasks(client: &Client, actor: &Key) -> Result<Value> {
    let tasks = client.list_tasks(Some(&actor.namespace), TaskFilter::All).await?;
    let (finished, unfinished): (Vec<_>, Vec<_>) = tasks.iter().partition(|task| task.status.phase.is_finished());
    let listed = unfinished.into_iter().chain(finished.into_iter().rev()).take(MAX_LISTED_TASKS);
    let encoded: Value = listed.map(|task| encode_task(task, |text| truncate_line(text, PREVIEW_BYTES))).collect();
    Ok(json!({"tasks": encoded, "omitted": tasks.len().saturating_sub(MAX_LISTED_TASKS)}))
}

async fn run_note_tool(client: &Client, actor: &Key, arguments: NoteArguments) -> Result<Value> {
    let NoteArguments { action, key, text, if_version } = arguments;
    let require = |value: Option<String>, name| value.ok_or_else(|| error!(Invalid, "this action needs `{name}`"));
    let op = match action {
        NoteAction::List => NoteOp::List,
        NoteAction::Get => NoteOp::Get(require(key, "key")?),
        NoteAction::Set => NoteOp::Write { key: require(key, "key")?, text: Some(require(text, "text")?), if_version },
        NoteAction::Delete => NoteOp::Write { key: require(key, "key")?, text: None, if_version },
    };
    let notes = client.call_notes(NoteRequest::new(actor.clone(), op)).await?;
    let encode = |Note { key, version, author, .. }: &Note, text: String| json!({"key": key, "version": version, "author": author, "text": text});
    Ok(match (action, notes.first()) {
        (NoteAction::List, _) => {
            json!({"notes": notes.iter().map(|note| encode(note, truncate_line(&note.text, PREVIEW_BYTES))).collect::<Value>()})
        }
        (NoteAction::Get, Some(note)) => encode(note, note.text.clone()),
        (NoteAction::Set, Some(note)) => json!({"key": note.key, "version": note.version}),
        _ => json!({"ok": true}),
    })
}

/// None if `name` is none of these tools.
pub(crate) async fn run_tool(client: &Client, actor: &Key, name: &str, arguments: JsonObject) -> Result<Option<Value>> {
    let change_task = async |op| client.change_task(TaskRequest::new(actor.clone(), op)).await;
    let task = match name {
        "notes" => return run_note_tool(client, actor, parse_arguments(arguments)?).await.map(Some),
        "task_list" => {
            let NameArguments::<Option<String>> { name } = parse_arguments(arguments)?;
            let Some(name) = name else { return list_tasks(client, actor).await.map(Some) };
            return Ok(Some(encode_task(&client.get_task(&Key::task(&actor.namespace, &name)).await?, str::to_owned)));
        }
        "task_create" => {
            let CreateArguments { prompt, actor: target, name, depends_on, priority } = parse_arguments(arguments)?;
            let (depends_on, priority) = (depends_on.unwrap_or_default(), priority.unwrap_or(0));
            let spec = TaskSpec { prompt: Some(prompt), actor: target, depends_on, priority, ..TaskSpec::default() };
            client.create_task(actor.clone(), NewTask { name, spec }).await?
        }
        "task_complete" => {
            let CompleteArguments { name, result, failed } = parse_arguments(arguments)?;
            change_task(TaskOp::Complete { name, result: result.unwrap_or_default(), has_failed: failed == Some(true) })
                .await?
        }
        "task_cancel" => change_task(TaskOp::Cancel(parse_arguments::<NameArguments<String>>(arguments)?.name)).await?,
        _ => return Ok(None),
    };
    let mut result = json!({"name": task.name(), "phase": task.status.phase});
    if let Some(merge) = task.status.get_open_merge() {
        result["note"] =
            format!("It succeeds when merge {} is merged. End your turn: a failure is announced to you.", merge.name)
                .into();
    }
    Ok(Some(result))
}
