//! The real `castctl` binary against a fake agent, as a user would drive it.
//!
//! Each test has a [`support::Sandbox`] of its own, where no real agent CLI, key or configuration can be reached.
//! `cargo test` builds the fake agent. Before `cargo test --test cli`, run `cargo build --example fake-agent`.
#![cfg(target_os = "linux")]

mod activity;
mod apply;
mod approvals;
mod attach;
mod budget;
mod client;
mod commands;
mod config;
mod connector;
mod conversations;
mod delivery;
mod environment;
mod faults;
mod gitops;
mod headless;
mod input;
mod lifecycle;
mod limits;
mod mailbox;
mod masking;
mod merges;
mod notifications;
mod ordinary_files;
mod purge;
mod recovery;
mod replies;
mod rules;
mod runtimes;
mod shim;
mod status;
mod support;
mod suspension;
mod tasks;
mod telegram;
mod updates;
mod upgrades;
mod variables;
mod work;
