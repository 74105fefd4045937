//! The arguments of a tool call.

use castctl_api::{Result, error};
use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;

pub(crate) fn parse_arguments<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_json::from_value(arguments.into()).map_err(|cause| error!(Invalid, "wrong arguments: {cause}"))
}
