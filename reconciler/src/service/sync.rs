//! `castctl sync`: fetches a source, and applies its manifests with pruning.

use std::fs::File;
use std::path::{Component, Path};

use castctl_api::control::Request;
use castctl_api::source::{Failure, Op, Source, SourceStatus, SyncReport, SyncRequest};
use castctl_api::write::{ApplyOptions, Manifests, WriteRequest, WriteResult};
use castctl_api::{Error, ErrorKind, Result, ensure, error};
use castctl_conventions::canonicalize;
use castctl_platform::env::read_process_env;
use castctl_schema::diagnostic::{Diagnostic, FieldDiagnostic, ObjectDiagnostic};
use castctl_schema::input::{Boundary, Input};
use castctl_schema::{mask, text};
use jiff::Timestamp;

use super::local::{LocalBackend, NodePolicy};
use crate::admission::Change;
use crate::host::git::Git;
use crate::host::tasks::run_blocking;
use crate::store::Store;

/// The outcome of one sync that reached a verdict on its source.
struct Attempt {
    /// After a failure nothing was changed.
    result: Result<WriteResult, (Failure, String)>,
    diagnostics: Vec<Diagnostic>,
    /// The commit that was applied.
    revision: Option<String>,
}

impl Attempt {
    fn from_failure(failure: Failure, message: String, diagnostics: Vec<Diagnostic>) -> Self {
        Self { result: Err((failure, message)), diagnostics, revision: None }
    }
}

/// The source that `request` describes.
fn build_source(request: &SyncRequest, store: &Store) -> Result<Source> {
    ensure!(
        !mask::contains_secret(&request.source),
        Invalid,
        "the URL holds a password or token, which would be stored; use a Git credential helper"
    );
    ensure!(request.interval.is_none_or(|it| it.as_secs() >= 1), Invalid, "--interval is at least 1s");
    ensure!(
        request.path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
        Invalid,
        "--path must stay inside the source"
    );
    let local = canonicalize(&request.source).ok();
    ensure!(
        local.as_ref().map_or(request.source.contains(':'), |path| path.is_dir()),
        Invalid,
        "`{}` is neither a directory, a Git URL nor a source",
        request.source
    );
    let is_git = request.git_ref.is_some()
        || local
            .as_ref()
            .is_none_or(|directory| directory.join("HEAD").is_file() && directory.join("objects").is_dir());
    let location = local.map_or(request.source.clone(), |directory| directory.to_string_lossy().into_owned());
    let last = location.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or_default();
    let name = text::label(request.name.as_deref().unwrap_or(last));
    let known = store.get_source(&name)?;
    if let Some(known) =
        known.as_ref().filter(|known| (&known.location, &known.path) != (&location, &request.path) && !request.force)
    {
        return Err(error!(
            Conflict,
            "source `{name}` follows {} at {}; give this one another --name, or pass --force to move it",
            known.location,
            known.path.display()
        ));
    }
    Ok(Source {
        name,
        location,
        is_git,
        r#ref: request.git_ref.clone(),
        path: request.path.clone(),
        interval_seconds: if request.once {
            known.as_ref().and_then(|it| it.interval_seconds)
        } else {
            Some(request.interval.map_or(60, |it| it.as_secs()))
        },
        workspace: request.workspace.as_deref().map(std::path::absolute).transpose()?,
        namespace: request.namespace.clone(),
        // Forgetting the flag once must not switch the check off.
        require_signed: request.require_signed || known.as_ref().is_some_and(|it| it.require_signed),
        suspend: false,
        base_env: read_process_env().select_basic(),
        status: known.map(|known| known.status).unwrap_or_default(),
        ..Source::default()
    })
}

/// The workspaces and workdirs of `input` that are inside `checkout`.
fn check_directories(input: &Input, checkout: &Path) -> Vec<ObjectDiagnostic> {
    let mut findings = Vec::new();
    for (key, object) in &input.objects {
        let workspace = ("/spec/workspace".into(), object.group().and_then(|spec| spec.workspace.as_ref()));
        let workdir =
            (format!("{}/workdir", object.fields_pointer()), object.actor_fields().and_then(|it| it.workdir.as_ref()));
        for (pointer, _) in
            [workspace, workdir].into_iter().filter(|(_, path)| path.is_some_and(|path| path.starts_with(checkout)))
        {
            let help = "name an absolute directory, or pass --workspace";
            findings.push((
                key.clone(),
                FieldDiagnostic::error(pointer, "agents would work in the checkout that sync overwrites", help),
            ));
        }
    }
    findings
}

/// The diagnostics of `input`, with file names relative to `root`.
fn locate_findings(input: &Input, root: &Path, findings: Vec<ObjectDiagnostic>) -> Vec<Diagnostic> {
    let mut diagnostics = input.diagnose(findings);
    for Diagnostic { file, .. } in &mut diagnostics {
        *file = Path::new(file).strip_prefix(root).map_or(file.clone(), |inner| inner.display().to_string());
    }
    diagnostics
}

impl LocalBackend {
    pub(super) async fn send_source_operation(&self, op: Op) -> Result<()> {
        self.send_management_request(Request::Source(op), NodePolicy::Refuse).await
    }

    pub(super) async fn run_sync(&self, request: &SyncRequest) -> Result<SyncReport> {
        self.require_manager()?;
        let (mut source, is_registered) = self.read_store(|store| select_source(request, store))?;
        let (home, name) = (self.get_home()?, source.name.clone());
        home.create()?;
        std::fs::create_dir_all(home.source(&name))?;
        let lock = File::open(home.source(&name))?;
        let _lock = run_blocking(move || lock.lock().map(|()| lock)).await?;
        source.status = self.read_store(|store| Ok(store.get_source(&name)?))?.map(|it| it.status).unwrap_or_default();

        let attempt = if source.is_git {
            self.sync_repository(request, &source).await
        } else {
            self.sync_directory(request, &source).await
        };
        let attempt = match attempt {
            Err(error) if is_registered => Attempt::from_failure(Failure::Invalid, error.message, Vec::new()),
            attempt => attempt?,
        };
        self.record_attempt(request, &source, is_registered, &attempt).await?;
        Ok(SyncReport {
            followed: (!is_registered && !request.once && attempt.result.is_ok()).then_some(source),
            result: attempt.result.map_err(|(failure, cause)| {
                let kind = if failure == Failure::Unreachable { ErrorKind::Unavailable } else { ErrorKind::Invalid };
                Error::new(kind, format!("{cause}; nothing was changed"))
            }),
            diagnostics: attempt.diagnostics,
        })
    }

    /// Registers a new source after its first success, and otherwise updates its status and variables.
    async fn record_attempt(
        &self,
        request: &SyncRequest,
        source: &Source,
        is_registered: bool,
        attempt: &Attempt,
    ) -> Result<()> {
        let (old, failure) = (&source.status, attempt.result.as_ref().err().cloned());
        let was_fetched = !matches!(failure, Some((Failure::Unreachable | Failure::Unsigned, _)));
        let revision = if failure.is_some() { old.revision.clone() } else { attempt.revision.clone() };
        let (status, has_status) =
            (SourceStatus { revision, failure, since: old.since }, old.since != Timestamp::UNIX_EPOCH);
        let new_status = (status != *old || !has_status).then(|| SourceStatus { since: Timestamp::now(), ..status });
        let private_env = source.select_private_env(read_process_env());
        if !is_registered && attempt.result.is_ok() {
            let source = Source { status: new_status.unwrap_or(old.clone()), ..source.clone() };
            return self.send_source_operation(Op::Register(source.into(), private_env)).await;
        }
        if is_registered && !request.is_scheduled && was_fetched && !private_env.is_empty() {
            self.send_source_operation(Op::UpdateEnv(source.name.clone(), private_env)).await?;
        }
        match new_status.filter(|_| is_registered || has_status) {
            Some(status) => self.send_source_operation(Op::Report(source.name.clone(), status)).await,
            None => Ok(()),
        }
    }

    async fn sync_directory(&self, request: &SyncRequest, source: &Source) -> Result<Attempt> {
        let location = &source.location;
        match std::fs::read_dir(location).map(drop) {
            Ok(()) => self.apply_directory(request, source, Path::new(location), location.clone()).await,
            Err(cause) => {
                Ok(Attempt::from_failure(Failure::Unreachable, format!("cannot read {location}: {cause}"), Vec::new()))
            }
        }
    }

    /// A commit that is rejected is removed from the checkout again, since running agents may use its scripts.
    async fn sync_repository(&self, request: &SyncRequest, source: &Source) -> Result<Attempt> {
        let git = Git::new(self.get_home()?.source(&source.name).join("checkout"), read_process_env());
        let commit = match git.fetch(source).await {
            Ok(commit) => commit,
            Err((failure, cause)) => {
                let lost = source.describe_lost_env(&read_process_env()).filter(|_| request.is_scheduled);
                // It comes first, since a table truncates the message.
                return Ok(Attempt::from_failure(
                    failure,
                    lost.map(|lost| format!("{lost}: {cause}")).unwrap_or(cause),
                    Vec::new(),
                ));
            }
        };
        let description = format!("commit {commit:.12} of {}", source.location);
        let attempt = match git.check_out(source, &commit).await {
            Ok(()) => self.apply_directory(request, source, &git.directory, description).await,
            Err(cause) => Err(error!(Invalid, "cannot check out {description}: {cause}")),
        };
        let is_applied = attempt.as_ref().is_ok_and(|attempt| attempt.result.is_ok());
        if let Some(last_applied) = source.status.revision.as_ref().filter(|_| !is_applied) {
            // The error of the new commit is the one to report.
            let _ = git.check_out(source, last_applied).await;
        }
        Ok(Attempt { revision: Some(commit), ..attempt? })
    }

    async fn apply_directory(
        &self,
        request: &SyncRequest,
        source: &Source,
        root: &Path,
        description: String,
    ) -> Result<Attempt> {
        let boundary = if source.is_git { Boundary::enclosing(&[root.into()]) } else { Boundary::default() };
        let input = Input::read_within(
            &[root.join(&source.path)],
            source.namespace.as_deref(),
            boundary,
            source.workspace.clone(),
        );
        let mut findings = if source.is_git { check_directories(&input, root) } else { Vec::new() };
        let mut manifests = Manifests { description: description.clone(), ..Manifests::from(&input) };
        if manifests.objects.is_empty() && !manifests.has_errors && !request.allow_empty {
            return Ok(Attempt::from_failure(Failure::Empty, format!("{description} holds no manifests"), Vec::new()));
        }
        manifests.has_errors |= !findings.is_empty();
        let (allow_empty, force, source) = (request.allow_empty, request.force, Some(source.name.clone()));
        let write = WriteRequest::Apply(
            manifests,
            ApplyOptions { prune: true, allow_empty, force, source, ..ApplyOptions::default() },
        );
        let result = match self.admit_locally(&write) {
            // A write would retry every failed operation, which a scheduled sync must not do at each interval.
            Ok((_, change_set)) if request.is_scheduled && !change_set.changes.iter().any(Change::needs_storing) => {
                Ok(change_set.to_result(false))
            }
            Ok(_) => self.send_write(&write, request.is_scheduled).await,
            Err(error) => Err(error),
        };
        match result {
            Ok(result) => {
                let diagnostics = locate_findings(&input, root, result.warnings.clone());
                Ok(Attempt { result: Ok(result), diagnostics, revision: None })
            }
            Err(Error { kind: ErrorKind::InvalidObjects(rejected), .. }) => {
                findings.extend(rejected);
                let diagnostics = locate_findings(&input, root, findings);
                let errors: Vec<_> =
                    diagnostics.iter().filter(|it| it.is_error()).take(3).map(Diagnostic::summary).collect();
                Ok(Attempt::from_failure(
                    Failure::Invalid,
                    format!("{description}: {}", errors.join("; ")),
                    diagnostics,
                ))
            }
            Err(error) => Err(error),
        }
    }
}

/// The source that `request` names or describes, and whether it is registered.
fn select_source(request: &SyncRequest, store: &Store) -> Result<(Source, bool)> {
    let name = &request.source;
    // A source is named after its directory, so a bare name means the source, unless flags describe the directory.
    let registered = store.get_source(name)?.filter(|_| !(request.has_settings() && Path::new(name).exists()));
    let is_registered = registered.is_some();
    ensure!(is_registered || !request.is_scheduled, NotFound, "the source is gone");
    ensure!(
        !is_registered || !request.has_settings(),
        Invalid,
        "`{name}` is synced as it was registered; to change that, run `castctl sync LOCATION --name {name}` with all its flags"
    );
    let source = registered.map_or_else(|| build_source(request, store), Ok)?;
    ensure!(
        source.is_git || !source.require_signed,
        Invalid,
        "source `{}` requires signatures, which needs a repository; give --ref",
        source.name
    );
    Ok((source, is_registered))
}
