//! An entry that castctl keeps in a CLI's own configuration file.

use std::path::PathBuf;

use castctl_schema::ConfigFormat;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A location in a CLI's own file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId {
    pub file: PathBuf,
    #[serde(rename = "under")]
    pub parent_keys: Vec<String>,
    pub key: String,
    /// Where the key holds a list that others share: the one item that is ours.
    pub item: Option<String>,
}

impl EntryId {
    pub fn path(&self) -> Vec<&str> {
        self.parent_keys.iter().chain([&self.key]).map(String::as_str).collect()
    }

    /// What `document` has at this location.
    pub fn lookup<'a>(&self, document: &'a Value) -> Option<&'a Value> {
        let value = self.path().iter().try_fold(document, |value, key| value.get(key))?;
        match &self.item {
            Some(item) => value.as_array()?.iter().find(|candidate| *candidate == item),
            None => Some(value),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Needed for as long as the actor runs.
    Mcp,
    /// Needed only as it starts.
    Trust,
}

/// A value that a CLI's own file must hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: EntryId,
    pub value: Value,
    pub purpose: Purpose,
    pub format: ConfigFormat,
    pub lock_suffix: Option<String>,
    pub shadowed_by: Vec<PathBuf>,
}
