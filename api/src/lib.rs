//! The types that castctl's crates exchange. This crate does no I/O.
//!
//! A front end calls a [`backend::Backend`], which is one machine or a cluster. [`control`] and [`holder`] are the two
//! socket protocols. Every operation fails with the one [`Error`] type.

pub mod activity;
pub mod approval;
pub mod attention;
pub mod backend;
pub mod bridge;
pub mod caller;
pub mod change;
pub mod control;
pub mod documents;
pub mod environment;
mod error;
pub mod event;
pub mod holder;
pub mod jsonrpc;
pub mod mailbox;
pub mod mcp;
pub mod merge;
pub mod node;
pub mod notes;
pub mod plan;
pub mod resource;
pub mod runtime;
pub mod selector;
pub mod source;
pub mod spend;
pub mod task;
pub mod watch;
pub mod worktree;
pub mod write;

pub use error::{Error, ErrorKind, Result};

/// The version of castctl. All its crates have the same one.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
