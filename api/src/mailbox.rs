//! Messages, and the operations of the team mailbox.

use castctl_schema::status::{Activity, WorktreeStatus};
use castctl_schema::{Delivery, Key, MessageSpec};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// The end of the line that announces a message to an agent.
pub const PROMPT_SUFFIX: &str = "[read with inbox_read, answer with send]";

/// A message as one recipient has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub id: i64,
    pub namespace: String,
    pub from: String,
    pub to: String,
    pub text: String,
    pub mail: bool,
    pub reply_to: Option<i64>,
    #[schemars(with = "String")]
    pub stored_at: Timestamp,
    pub delivery: Delivery,
    pub detail: Option<String>,
    #[schemars(with = "Option<String>")]
    pub delivered_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub read_at: Option<Timestamp>,
    pub answered_by: Option<i64>,
    /// Why the turn that it began failed.
    pub turn_failure: Option<String>,
    /// The recipient's last text, once its turn has ended without a reply. Empty if its CLI reported none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn_text: Option<String>,
}

impl Message {
    /// Whether the recipient has yet to finish a turn with it.
    pub fn is_outstanding(&self) -> bool {
        self.answered_by.is_none() && self.turn_failure.is_none() && self.turn_text.is_none()
    }
}

/// Selects stored messages. The result is ordered by id.
#[derive(Clone)]
pub enum MessageQuery {
    /// The last `limit` messages whose id exceeds `after`, from or to `party` if that is given.
    Recent { namespace: Option<String>, party: Option<String>, after: i64, limit: i64 },
    /// What `from` has sent to `to` since message `after`.
    SentSince { from: Key, to: String, after: i64 },
    /// One recipient's copy of a message.
    Copy { id: i64, recipient: Key },
}

impl MessageQuery {
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Recent { namespace, .. } => namespace.as_deref(),
            Self::SentSince { from, .. } => Some(&from.namespace),
            Self::Copy { recipient, .. } => Some(&recipient.namespace),
        }
    }
}

/// Every operation is idempotent, so a request whose response was lost can be sent again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// An actor, or `user` in some Group.
    pub caller: Key,
    pub op: Op,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Op {
    Send(SendRequest),
    Unread { limit: u32 },
    Ack(Vec<i64>),
    Team,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SendRequest {
    /// Unique to this send, and the same in each repeat of it.
    pub token: String,
    pub to: String,
    pub text: String,
    pub mail: bool,
    pub reply_to: Option<i64>,
    /// A label selector that narrows `@all`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
}

impl SendRequest {
    pub fn new(to: String, text: String, mail: bool, reply_to: Option<i64>) -> Self {
        Self { token: uuid::Uuid::new_v4().to_string(), to, text, mail, reply_to, selector: None }
    }

    pub fn to_spec(&self, from: &str, to: Vec<String>) -> MessageSpec {
        let Self { token, text, mail, reply_to, .. } = self.clone();
        MessageSpec { token, from: from.into(), to, text, mail, reply_to, sent_at: None }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Sent { id: i64, to: Vec<String> },
    Unread { messages: Vec<Message>, total: u32 },
    Acked,
    Team(TeamInfo),
}

#[derive(Serialize, Deserialize)]
pub struct TeamInfo {
    pub you: String,
    pub group: String,
    pub role: String,
    pub foreman: Option<String>,
    pub members: Vec<Member>,
    #[serde(default, rename = "actorSets", skip_serializing_if = "Vec::is_empty")]
    pub actor_sets: Vec<ActorSetInfo>,
}

/// It takes Tasks also while it has no members.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ActorSetInfo {
    pub name: String,
    pub role: String,
    pub max_replicas: u32,
    pub may_message: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    pub role: String,
    pub runtime: Option<String>,
    pub reports_to: Option<String>,
    pub state: String,
    pub activity: Activity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<WorktreeStatus>,
    pub may_message: bool,
}
