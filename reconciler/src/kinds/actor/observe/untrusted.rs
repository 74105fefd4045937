//! Whether an untrusted directory has configuration that its CLI cannot be launched with.

use std::path::{Path, PathBuf};

use castctl_api::environment::EnvVars;
use castctl_platform::files::real_path;
use castctl_schema::resolve::Actor;

use crate::host::config;
use crate::host::repository::Checkout;

/// The first of the Runtime's `projectFiles` that applies to `workdir`, with a message. None for a trusted workspace.
pub(super) fn find_project_file(actor: &Actor, env: &EnvVars, workdir: &Path) -> Option<(PathBuf, String)> {
    let entries = &actor.runtime.spec.project_files;
    if actor.trust_workspace || entries.is_empty() {
        return None;
    }
    // Outside a repository a CLI searches up to the root directory.
    let root = Checkout::find(workdir, env.get("HOME")).map_or("/".into(), |checkout| checkout.root);
    let user_home = env.get("HOME").map(|path| real_path(Path::new(path)));
    // The files in the home directory are the user's own configuration.
    let directories = workdir.ancestors().filter(|it| it.starts_with(&root) && Some(*it) != user_home.as_deref());
    let mut candidates = directories.flat_map(|directory| entries.iter().map(move |entry| (directory, entry)));
    candidates.find_map(|(directory, entry)| {
        let entry = match entry.strip_prefix("../") {
            Some(_) if directory == workdir => return None,
            stripped => stripped.unwrap_or(entry),
        };
        let (name, pointer) = entry.split_once('#').unwrap_or((entry, ""));
        let file = directory.join(name);
        // A file that does not parse may have the key.
        let has_key = || config::read_by_extension(&file).map_or(true, |document| document.pointer(pointer).is_some());
        let setting = if pointer.is_empty() {
            String::new()
        } else {
            format!("`{}` in ", pointer.trim_start_matches('/').replace('/', "."))
        };
        let message = format!(
            "its CLI has no trust dialog here, and would either load {setting}{} or run without that configuration; \
             set `trustWorkspace: true` if you trust the directory",
            file.display()
        );
        (file.exists() && (pointer.is_empty() || has_key())).then_some((file, message))
    })
}
