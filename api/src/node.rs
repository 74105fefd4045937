//! The nodes of a cluster.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

/// One node in one namespace.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub namespace: String,
    pub name: String,
    /// Its Lease has not expired.
    #[serde(rename = "live")]
    pub is_live: bool,
    pub renewed_at: Timestamp,
    #[serde(rename = "actors")]
    pub actor_count: usize,
    pub version: String,
    pub labels: BTreeMap<String, String>,
}

pub enum NodeRemovalProgress<'a> {
    /// It waits to see whether the node still renews its Lease.
    Checking,
    Removed {
        namespace: &'a str,
        released_actor_count: usize,
    },
}
