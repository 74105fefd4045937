//! I/O on this machine that several reconcilers and services share.

pub mod actor_env;
pub mod config;
pub mod context;
pub mod git;
pub mod git_access;
mod install;
pub mod login;
pub mod merge;
mod populate;
mod ports;
pub mod program;
pub mod project_command;
pub mod purge;
pub mod query;
pub mod render;
pub mod repository;
pub mod secrets;
pub mod skills;
pub mod ssh_agent;
pub mod target_branch;
pub mod tasks;
pub mod worktree;
pub mod worktree_removal;
pub mod worktree_state;
