//! Runs `castctl sync` for one source, at its interval and after a change to its directory.

use std::path::{Component, Path};
use std::time::Duration;

use castctl_api::environment::EnvVars;
use castctl_api::source::Source;
use castctl_platform::home::Home;
use castctl_platform::{executable, sys};
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;

const SYNC_TIMEOUT: Duration = Duration::from_mins(15);
/// A directory must be unchanged for this long before it is read, so that a checkout or a save is not caught half done.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(400);

/// Follows `source` until the task is dropped.
pub(super) async fn poll_source(home: Home, source: Source, env: EnvVars) {
    let Some(interval) = source.interval_seconds.map(Duration::from_secs).filter(|_| !source.suspend) else { return };
    let (change_sender, mut change_events) = mpsc::channel(1);
    let (root, sender) = (Path::new(&source.location).to_owned(), change_sender.clone());
    let is_visible = move |path: &Path| {
        let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
        !path.strip_prefix(&root).is_ok_and(|inner| inner.components().any(is_hidden))
    };
    let report = move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| event.paths.iter().any(|path| is_visible(path))) {
            let _ = sender.try_send(());
        }
    };
    let watch = || {
        let mut watcher = RecommendedWatcher::new(report, Config::default().with_event_kinds(EventKindMask::CORE))?;
        watcher.watch(Path::new(&source.location), RecursiveMode::Recursive).map(|()| watcher)
    };
    let _watcher = (!source.is_git)
        .then(|| watch().inspect_err(|error| tracing::warn!("cannot watch {}: {error}", source.location)));
    loop {
        let mut command = executable::build_own_command(&env, &sys::get_own_executable());
        command.args(["sync", "--scheduled", "--home"]).arg(home.path()).arg(&source.name).current_dir("/");
        if let Err(error) = sys::run(command, SYNC_TIMEOUT).await {
            tracing::warn!("source {}: {error}", source.name);
        }
        let wait = async {
            change_events.recv().await;
            while tokio::time::timeout(DEBOUNCE_INTERVAL, change_events.recv()).await.is_ok() {}
        };
        let _ = tokio::time::timeout(interval, wait).await;
    }
}
