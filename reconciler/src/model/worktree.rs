//! The location of an actor's Git worktree.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub struct Worktree {
    /// The root of the user's checkout.
    pub repository: PathBuf,
    pub path: PathBuf,
    /// `GROUP/NAME`, with which the name of its branch ends.
    pub suffix: String,
}
