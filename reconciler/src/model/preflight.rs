//! What a machine has of the things that one actor needs: its CLI, directory, secrets and configuration entries.

use std::collections::BTreeMap;
use std::path::PathBuf;

use castctl_schema::status::StatusError;

use super::entry::Entry;
use super::program::Program;
use super::worktree::Worktree;

#[derive(Clone, Debug, PartialEq)]
pub struct PreflightReport {
    pub program: Program,
    /// The actor's directory, without links.
    pub workdir: PathBuf,
    /// The digest of each secret that could be read without running anything.
    pub secrets: BTreeMap<String, String>,
    /// Each entry, and what is wrong with it, if anything. None if we cannot tell which it needs.
    pub entries: Option<Vec<(Entry, Option<String>)>>,
    pub status_error: Option<StatusError>,
    pub saved: SavedSession,
    pub logged_in: Option<bool>,
    /// Identifies the login that a launch may refresh. None if a key or a token replaces it.
    pub login_id: Option<String>,
    pub missing_worktree: Option<Worktree>,
    /// The worktree, if its `setup` has yet to succeed.
    pub pending_setup: Option<Worktree>,
    /// Files whose change would alter this.
    pub watch: Vec<PathBuf>,
}

impl PreflightReport {
    /// A report that has only `program`.
    pub fn from_program(program: Program) -> Self {
        let (workdir, secrets, saved, watch) = Default::default();
        Self {
            program,
            workdir,
            secrets,
            entries: None,
            status_error: None,
            saved,
            logged_in: None,
            login_id: Some(String::new()),
            missing_worktree: None,
            pending_setup: None,
            watch,
        }
    }

    /// The error that prevents a launch until a person fixes it.
    pub fn blocking_error(&self) -> Option<StatusError> {
        self.status_error.clone().or_else(|| match &self.program {
            Program::Found { .. } | Program::Installable(_) => None,
            program => Some(program.condition()).map(|it| StatusError::new(it.reason, it.message)),
        })
    }

    pub fn list_drifted(&self) -> impl Iterator<Item = (&Entry, &str)> {
        self.entries.iter().flatten().filter_map(|(entry, drift)| Some((entry, drift.as_deref()?)))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SavedSession {
    /// Where the CLI keeps conversations now.
    pub directory: String,
    /// An id, and whether the CLI has it on disk. None where the Runtime cannot tell, or the search failed.
    pub on_disk: Option<(String, bool)>,
    /// The newest conversation in a directory that is this actor's alone, and when it was last written.
    pub newest: Option<(String, jiff::Timestamp)>,
    /// `CASTCTL_RESUME=0` is set.
    pub resume_disabled: bool,
}
