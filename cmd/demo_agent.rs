//! The agents of `castctl demo`. Each waits for castctl to type a line, and then acts on its inbox.

use std::time::Duration;

use anyhow::{Context as _, Result};
use castctl_api::mailbox::{Message, SendRequest};
use castctl_api::task::{TaskOp, TaskRequest};
use castctl_client::{Client, NewTask, ReadOptions};
use castctl_schema::{Key, TaskSpec, USER};
use tokio::io::{AsyncBufReadExt, BufReader};

/// It keeps a worker busy, so that the ActorSet scales up.
const WORK_DURATION: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Role {
    Lead,
    Worker,
    Reviewer,
    /// What `init` writes on a machine with no agent CLI.
    Echo,
}

async fn create_tasks(client: &Client, caller: &Key, request: &Message) -> Result<()> {
    let create = async |name: String, actor: &str, prompt: &str, depends_on| {
        let spec =
            TaskSpec { prompt: Some(prompt.into()), actor: Some(actor.into()), depends_on, ..Default::default() };
        client.create_task(caller.clone(), NewTask { name: Some(name.clone()), spec }).await.map(|_| name)
    };
    let mut names = Vec::new();
    for (word, number) in request.text.split_whitespace().zip(1..) {
        names.push(create(format!("word-{}-{number}", request.id), "worker", word, Vec::new()).await?);
    }
    Ok(create(format!("review-{}", request.id), "reviewer", "Join the words", names).await.map(drop)?)
}

async fn handle_message(client: &Client, caller: &Key, role: Role, message: &Message) -> Result<()> {
    // A Task's prompt, or its result, follows the line that announces it.
    let last_line = message.text.lines().last().unwrap_or_default();
    let send_reply = async |to: &str, text, reply_to| {
        Ok(client.send_message(caller.clone(), SendRequest::new(to.into(), text, false, reply_to)).await.map(drop)?)
    };
    let result = match (role, message.from.as_str()) {
        (Role::Lead, USER) => return create_tasks(client, caller, message).await,
        (Role::Lead, "reviewer") => {
            let request_id =
                message.text.split_whitespace().find_map(|word| word.strip_prefix("review-")?.parse().ok());
            return send_reply(USER, format!("Done: {last_line}"), request_id).await;
        }
        (Role::Lead, _) => return Ok(()),
        (Role::Echo, sender) => return send_reply(sender, format!("got: {}", message.text), Some(message.id)).await,
        (Role::Worker, _) => {
            tokio::time::sleep(WORK_DURATION).await;
            last_line.to_uppercase()
        }
        (Role::Reviewer, _) => {
            let results = message.text.lines().filter_map(|line| line.strip_prefix("Result of Task")?.split_once(": "));
            results.map(|(_, result)| result.trim_matches('"')).chain(["(approved)"]).collect::<Vec<_>>().join(" ")
        }
    };
    let completion = TaskOp::Complete { name: None, result, has_failed: false };
    Ok(client.change_task(TaskRequest::new(caller.clone(), completion)).await.map(drop)?)
}

pub async fn run_agent(client: &Client, role: Role) -> Result<()> {
    let caller = client.identify_caller().context("--agent is for the actors of the demo")?.actor;
    let mut prompts = BufReader::new(tokio::io::stdin()).lines();
    while prompts.next_line().await?.is_some() {
        let options = ReadOptions { max_count: 100, max_bytes: usize::MAX, wait: false };
        for message in client.read_inbox(options, |unread| unread.messages.clone()).await? {
            if let Err(error) = handle_message(client, &caller, role, &message).await {
                crate::output::print_error(&error.to_string());
            }
        }
    }
    Ok(())
}
