//! The events of a CLI's hooks.

use std::path::PathBuf;

use castctl_schema::approval;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What we read of the JSON that a CLI gives its hooks. The rest, such as a tool's output, goes no further.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HookEvent {
    pub hook_event_name: String,
    pub session_id: String,
    pub turn_id: Option<String>,
    pub prompt_id: Option<String>,
    pub source: Option<String>,
    pub tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    pub error: Option<Value>,
    pub transcript_path: Option<PathBuf>,
    pub background_tasks: Vec<BackgroundTask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_assistant_message: Option<String>,
    /// Set in a subagent's events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
}

impl HookEvent {
    pub fn is_approval_request(&self) -> bool {
        self.hook_event_name == approval::HOOK_EVENT
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BackgroundTask {
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub r#type: String,
}
