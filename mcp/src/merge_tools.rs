//! The tools for the merge queue. Only authors and approvers have them.

use castctl_api::merge::{MergeFilter, RequestedMerge};
use castctl_api::worktree::encode_diff_page;
use castctl_api::{Result, ensure, error};
use castctl_client::Client;
use castctl_schema::Key;
use castctl_schema::status::Review;
use castctl_schema::text::truncate_line;
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::arguments::parse_arguments;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestArguments {
    title: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Approve,
    Reject,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReviewArguments {
    name: String,
    verdict: Option<Verdict>,
    comment: Option<String>,
    path: Option<String>,
    offset: Option<usize>,
}

pub(crate) async fn request_merge(client: &Client, actor: &Key, arguments: JsonObject) -> Result<Value> {
    let RequestArguments { title } = parse_arguments(arguments)?;
    let RequestedMerge { merge, has_uncommitted_files } =
        client.machine()?.request_merge(actor.clone(), actor, title).await?;
    let mut result = json!({"name": merge.name(), "commit": merge.spec().commit, "approvers": merge.status.approvers});
    if has_uncommitted_files {
        result["warning"] =
            "Your uncommitted and untracked files are no part of it. To add them, commit and call this again.".into();
    }
    Ok(result)
}

pub(crate) async fn review_merge(client: &Client, actor: &Key, arguments: JsonObject) -> Result<Value> {
    let ReviewArguments { name, verdict, comment, path, offset } = parse_arguments(arguments)?;
    let name = name.strip_prefix("merge/").unwrap_or(&name);
    if let Some(verdict) = verdict {
        let has_comment = comment.as_ref().is_some_and(|comment| !comment.trim().is_empty());
        ensure!(verdict == Verdict::Approve || has_comment, Invalid, "a rejection needs a `comment` for the author");
        let review = Review { approved: verdict == Verdict::Approve, author: actor.name.clone(), comment };
        client.submit_review(actor.clone(), name, review).await?;
        return Ok(json!({"ok": true}));
    }
    let merge = client.list_merges(Some(&actor.namespace), MergeFilter::Named(name)).await?.pop();
    let merge = merge.ok_or_else(|| error!(NotFound, "there is no merge `{}`", truncate_line(name, 70)))?;
    let (spec, offset) = (merge.spec(), offset.unwrap_or(0));
    let mut result = encode_diff_page(&client.machine()?.read_merge_diff(&merge, path.as_deref()).await?, offset);
    if offset == 0 {
        let task = spec.task.as_ref().map(|name| ("task", name));
        let fields =
            [("author", &spec.actor), ("title", &spec.title), ("commit", &spec.commit), ("summary", &spec.summary)];
        fields.into_iter().chain(task).for_each(|(name, value)| result[name] = value.as_str().into());
        result["phase"] = json!(merge.status.phase);
    }
    Ok(result)
}
