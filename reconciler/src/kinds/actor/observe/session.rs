//! What the machine has of an actor's saved conversation.

use std::path::{Path, PathBuf};

use castctl_schema::Session;

use crate::host::render::{Error, Renderer};
use crate::model::preflight::SavedSession;

/// None if a directory on the way could not be read.
fn find_files(directory: &str, pattern: &str) -> Option<Vec<PathBuf>> {
    glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(directory))).ok()?.collect::<Result<_, _>>().ok()
}

pub(super) fn inspect_session(rules: &Session, renderer: &Renderer, id: Option<&str>) -> Result<SavedSession, Error> {
    let directory =
        rules.directory.as_ref().map(|directory| renderer.render_text(directory, "")).transpose()?.unwrap_or_default();
    let mut saved = SavedSession::default();
    if let (Some(pattern), Some(id)) = (&rules.saved, id) {
        saved.on_disk = find_files(&directory, &renderer.render_text(pattern, &glob::Pattern::escape(id))?)
            .map(|files| (id.into(), !files.is_empty()));
    }
    let read_time_and_id = |path: &Path| {
        Some((path.metadata().ok()?.modified().ok()?.try_into().ok()?, path.file_stem()?.to_str()?.to_string()))
    };
    let files = rules.newest.as_ref().and_then(|pattern| find_files(&directory, pattern)).unwrap_or_default();
    saved.newest = files.iter().filter_map(|path| read_time_and_id(path)).max().map(|(at, id)| (id, at));
    Ok(SavedSession { directory, ..saved })
}
