//! The Message kind, which carries mail between the nodes of a cluster. Its name is its number in its Group.

use std::collections::BTreeMap;

use jiff::Timestamp;
use macro_rules_attribute::apply;

use crate::kinds::DNS_LABEL;

/// The field of a Message's spec and status that lists those of the messages which were written together with it.
pub const BATCH_FIELD: &str = "batch";

#[apply(manifest)]
#[schemars(extend("required" = ["token", "from", "to", "text"]))]
/// One message. castctl writes these; send with `castctl send`.
pub struct MessageSpec {
    /// Unique to one send, so that a repeat stores nothing.
    #[schemars(length(min = 1, max = 64))]
    pub token: String,
    /// The sender.
    #[schemars(regex(pattern = DNS_LABEL))]
    pub from: String,
    /// The recipients.
    #[schemars(inner(regex(pattern = DNS_LABEL)))]
    pub to: Vec<String>,
    /// What it says.
    #[schemars(length(max = 262_144))]
    pub text: String,
    /// It is left in the inbox, with at most a notice that there is mail.
    pub mail: bool,
    /// The number of the message that it answers.
    pub reply_to: Option<i64>,
    /// When it was first stored.
    #[schemars(with = "Option<String>")]
    pub sent_at: Option<Timestamp>,
}

#[apply(manifest)]
/// How far it has come.
pub struct MessageStatus {
    /// By recipient. One that is left out is queued.
    pub deliveries: BTreeMap<String, Progress>,
}

impl MessageStatus {
    pub fn is_read_by(&self, recipient: &str) -> bool {
        self.deliveries.get(recipient).is_some_and(|progress| progress.read_at.is_some())
    }
}

#[apply(manifest)]
pub struct Progress {
    pub state: Delivery,
    pub detail: Option<String>,
    #[schemars(with = "Option<String>")]
    pub delivered_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub read_at: Option<Timestamp>,
    /// Why the turn that it began failed.
    pub turn_failure: Option<String>,
    /// The recipient's last text, if its turn has ended without a reply.
    pub turn_text: Option<String>,
}

#[apply(choice)]
#[derive(Default, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Delivery {
    // No delivery has been attempted.
    #[default]
    Queued,
    // Delivery is in progress. Set before any I/O.
    Claimed,
    Accepted,
    // Nothing reached the agent.
    Failed,
    // It may have reached the agent, so it is not typed again.
    Ambiguous,
    // The recipient read the message before it was delivered.
    Fetched,
}
