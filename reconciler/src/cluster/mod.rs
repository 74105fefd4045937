//! Kubernetes as the store. Planning and execution do not know of it.
//!
//! ```text
//! API server → api → cache → validation ──→ node ─→ the controller, as a commit
//!      ↑               └→ placement, mail ←──┘ ←─ statuses, events and mail, from the node's store
//!      └──────────────────── writes
//! ```
//!
//! [`node`] bridges a controller and the API server. [`ClusterBackend`] is how a client reaches a cluster.

mod api;
mod cache;
mod error;
mod events;
mod lease;
mod mail;
mod merges;
mod message_cache;
mod moves;
pub mod node;
mod node_options;
mod notes;
mod pacing;
mod placement;
mod remote;
mod tasks;
mod validation;

pub use self::api::Target;
use self::error::{Error, Result};
pub use self::node_options::NodeOptions;
pub use self::remote::ClusterBackend;
