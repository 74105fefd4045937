//! Adds a Runtime's `costReport` to the document that configures it.

use castctl_api::holder::COST_VERB;
use serde_json::Value;

use super::{Error, Renderer, functions, merge};

impl Renderer<'_> {
    /// `document` must already have the actor's own settings, which the report may wrap.
    pub(super) fn add_cost_report(&self, name: &str, document: &mut Value) -> Result<(), Error> {
        let report = self.actor.runtime.spec.cost_report.as_ref().filter(|report| report.document == name);
        let Some(report) = report else { return Ok(()) };
        let scope = functions::add_functions(&self.scope)
            .with("cost_command", castctl_platform::executable::format_posix_command(self.home, COST_VERB))
            .with("args", self.actor.launch.list_user_args().collect::<Vec<_>>())
            .with("document", &*document);
        merge(document, scope.json(&report.merge.clone().into())?);
        Ok(())
    }
}
