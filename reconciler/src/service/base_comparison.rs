//! `diff --base`: compares two versions of the manifests, with no machine and no store.

use std::io;
use std::path::{Path, PathBuf};

use castctl_api::write::{Comparison, Preview};
use castctl_api::{Result, ensure, error};
use castctl_conventions::canonicalize;
use castctl_platform::env::read_process_env;
use castctl_schema::Objects;
use castctl_schema::diagnostic::Diagnostic;
use castctl_schema::input::{Boundary, Input};
use jiff::Timestamp;
use serde_json::json;

use crate::admission::{ChangeSet, find_permission_escalations};
use crate::host::git::Git;
use crate::kinds::actor::plan::review::plan_transition;
use crate::model::members::add_members;

/// Reads the counterparts of `input` in `old_root`, with their paths as if they were in `new_root`. Also returns
/// whether they have errors.
fn read_base(input: &Input, old_root: &Path, new_root: &Path, boundary: Boundary) -> io::Result<(Objects, bool)> {
    let paths = input.roots.iter().filter_map(|root| Some(old_root.join(root.strip_prefix(new_root).ok()?)));
    let paths: Vec<_> = paths.filter(|path| path.exists()).collect();
    let base = Input::read_within(&paths, input.namespace.as_deref(), boundary, None);
    let [old_prefix, new_prefix] =
        [old_root, new_root].map(|root| json!(root).to_string().trim_end_matches('"').to_string());
    let rebase_paths = |object| serde_json::from_str(&json!(object).to_string().replace(&old_prefix, &new_prefix));
    let objects = base.objects.iter().map(|(key, object)| Ok((key.clone(), rebase_paths(object)?)));
    Ok((objects.collect::<serde_json::Result<_>>()?, base.validate().iter().any(Diagnostic::is_error)))
}

/// `base` is a Git revision, or a directory that corresponds to the first of `files` (or to that file's).
pub(super) async fn compare_with_base(input: &Input, files: &[PathBuf], base: &str) -> Result<Comparison> {
    ensure!(!input.has_stdin, Invalid, "--base compares files, and cannot read standard input");
    let first = input.roots.first().ok_or_else(|| error!(Invalid, "there is no input"))?;
    let directory = if first.is_dir() { first } else { first.parent().unwrap_or(first) };
    let (before, base_has_errors) = if Path::new(base).is_dir() {
        let boundary = Boundary::enclosing(&[files, &[base.into()]].concat());
        read_base(input, &canonicalize(base)?, directory, boundary)?
    } else {
        let (shell, scratch) = (read_process_env(), tempfile::tempdir()?);
        let to_error = |cause| {
            error!(
                NotFound,
                "`{base}` is neither a directory nor a revision of the repository that holds the input: {cause}"
            )
        };
        let root = Git::new(directory, shell.clone()).run(["rev-parse", "--show-toplevel"]).await.map_err(to_error)?;
        Git::new(&root, shell).export(base, scratch.path()).await.map_err(to_error)?;
        let exported = canonicalize(scratch.path())?;
        read_base(input, &exported, Path::new(&root), Boundary::enclosing(files).with_directory(exported.clone()))?
    };
    let change_set = ChangeSet::from_replacement(&before, &input.objects, before.keys(), Timestamp::now());
    let preview = Preview {
        result: change_set.to_result(true),
        plan: plan_transition(&add_members(&before), &add_members(&change_set.after)),
        gains: find_permission_escalations(&before, &change_set.after),
        ..Preview::default()
    };
    Ok(Comparison { preview, base_has_errors })
}
