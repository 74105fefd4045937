//! The state directory, and the caches and locks that concurrent observations and operations share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use castctl_api::environment::Digester;
use castctl_platform::holder_spawner::HolderSpawner;
use castctl_platform::home::Home;
use parking_lot::Mutex;

pub struct HostContext {
    pub home: Home,
    pub digester: Digester,
    /// Whether probe results may be cached on disk. `diff` writes nothing.
    pub is_caching: bool,
    pub holder_spawner: HolderSpawner,
    pub(super) versions: KeyedMutex<Option<CachedVersion>>,
    pub(super) logins: KeyedMutex<Option<CachedLogin>>,
    /// Serialises work that several actors may request at once.
    pub(crate) locks: KeyedMutex<()>,
}

impl HostContext {
    pub fn new(home: Home, digester: Digester, is_caching: bool) -> Arc<Self> {
        Arc::new(Self {
            home,
            digester,
            is_caching,
            holder_spawner: HolderSpawner::default(),
            versions: KeyedMutex::default(),
            logins: KeyedMutex::default(),
            locks: KeyedMutex::default(),
        })
    }
}

/// A lock and a value for each name.
#[derive(Default)]
pub(crate) struct KeyedMutex<T>(Mutex<HashMap<String, Arc<tokio::sync::Mutex<T>>>>);

impl<T: Default> KeyedMutex<T> {
    pub async fn lock(&self, name: &str) -> tokio::sync::OwnedMutexGuard<T> {
        let mutex = self.0.lock().entry(name.into()).or_default().clone();
        mutex.lock_owned().await
    }
}

pub(super) struct CachedLogin {
    pub result: Option<bool>,
    /// That of the CLI's credentials file.
    pub fingerprint: Option<String>,
    pub at: Instant,
}

pub(super) struct CachedVersion {
    pub result: Result<String, String>,
    pub at: Instant,
}
