//! Reports the state of one of an actor's MCP servers to its holder.

use castctl_api::holder::Request;
use castctl_platform::holder;
use castctl_platform::home::Home;
use castctl_schema::Key;

pub(crate) struct Reporter<'a> {
    pub home: &'a Home,
    pub actor: &'a Key,
    pub name: &'a str,
}

impl Reporter<'_> {
    /// `error` is none for a server that works.
    pub async fn report(&self, error: Option<String>) {
        let _ =
            holder::send_request(self.home, self.actor, &Request::ReportServer { name: self.name.into(), error }).await;
    }
}
