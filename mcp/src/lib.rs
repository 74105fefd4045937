//! castctl's MCP servers.
//!
//! [`mailbox`] gives an agent the team's tools on standard input and output, and [`connector`] gives the same tools
//! over HTTP. [`proxy`] runs one of the actor's own `mcpServers`, so that no secret is written to a CLI's
//! configuration.

mod arguments;
pub mod connector;
pub mod mailbox;
mod merge_tools;
pub mod proxy;
mod receipts;
mod relay;
mod reporter;
mod work_tools;
