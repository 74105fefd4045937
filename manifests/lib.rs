//! The built-in Runtimes: every `NAME.yaml` in `runtimes/`, embedded as text.

use include_dir::{Dir, include_dir};

static RUNTIMES: Dir = include_dir!("$CARGO_MANIFEST_DIR/runtimes");

/// Each built-in Runtime's name and manifest, sorted by name.
pub fn runtimes() -> impl Iterator<Item = (&'static str, &'static str)> {
    RUNTIMES.files().filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)))
}
