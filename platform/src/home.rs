//! The state directory, and where each thing is in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use castctl_api::environment::Digester;
use castctl_schema::{CASTCTL, Key};
use etcetera::BaseStrategy;

use crate::files::{create_private, ignore_not_found, real_path, restrict_to_owner, write_private};
use crate::sys::os;

/// SQLite opens no path of more than 512 bytes, and the store's journal must fit.
const MAX_PATH_BYTES: usize = 480;

#[derive(Clone, Debug, PartialEq)]
pub struct Home(Arc<Path>);

fn get_default_path() -> io::Result<PathBuf> {
    let to_error = |_| io::Error::other("set HOME or CASTCTL_HOME");
    if cfg!(windows) {
        // That is %LOCALAPPDATA%, which does not roam to other machines.
        return Ok(etcetera::base_strategy::Windows::new().map_err(to_error)?.cache_dir().join(CASTCTL));
    }
    let xdg = etcetera::base_strategy::Xdg::new().map_err(to_error)?;
    Ok(xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join(CASTCTL))
}

impl Home {
    /// `given`, else `$CASTCTL_HOME`, else the system's directory for a user's state.
    pub fn locate(given: Option<PathBuf>) -> io::Result<Self> {
        let named = given.or_else(|| std::env::var_os("CASTCTL_HOME").filter(|it| !it.is_empty()).map(PathBuf::from));
        let path = real_path(&std::path::absolute(named.map_or_else(get_default_path, Ok)?)?);
        path.to_str().ok_or_else(|| io::Error::other("the path of the state directory is not UTF-8"))?;
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(io::Error::other(format!(
                "the path of the state directory is too long; it may have {MAX_PATH_BYTES} bytes"
            )));
        }
        Ok(Self(path.into()))
    }

    /// `path` must be that of a [`Home`], and so is not resolved again.
    pub fn from_resolved(path: &Path) -> Self {
        Self(path.into())
    }

    /// Without a key there are no digests to compare with, so the default key is used.
    pub fn load_digester(&self) -> io::Result<Digester> {
        Ok(ignore_not_found(fs::read(self.digest_key()))?.map(|key| Digester::from_key(&key)).unwrap_or_default())
    }

    /// Creates the key if there is none.
    pub fn create_digester(&self) -> io::Result<Digester> {
        if !fs::exists(self.digest_key())? {
            let key = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()];
            write_private(&self.digest_key(), key.as_flattened())?;
        }
        self.load_digester()
    }

    /// Makes the directory, for its owner alone.
    pub fn create(&self) -> io::Result<()> {
        create_private(&self.0)?;
        let (is_owned, is_private) = os::files::inspect_access(&self.0)?;
        if !is_owned {
            return Err(io::Error::other("it belongs to another user"));
        }
        if is_private {
            return Ok(());
        }
        if !self.store().exists() && self.0.read_dir()?.next().is_some() {
            return Err(io::Error::other("it holds other files, and other users can enter it; name a new directory"));
        }
        restrict_to_owner(&self.0)
    }

    /// The flags that select it.
    pub fn to_flags(&self) -> Vec<String> {
        vec!["--home".into(), self.path().to_string_lossy().into_owned()]
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("state.db")
    }

    /// The database, and then the two files of its write-ahead log.
    pub fn list_store_files(&self) -> [PathBuf; 3] {
        ["db", "db-wal", "db-shm"].map(|extension| self.store().with_extension(extension))
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("controller.sock")
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("controller.lock")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("controller.log")
    }

    pub fn digest_key(&self) -> PathBuf {
        self.0.join("digest.key")
    }

    /// A page that sends a browser to the dashboard with its token, which is thereby in no command line.
    pub fn web_redirect(&self) -> PathBuf {
        self.0.join("dashboard.html")
    }

    /// The salt of one of the HTTP API's tokens.
    pub fn token_salt(&self, label: &str) -> PathBuf {
        self.0.join(format!("{label}.salt"))
    }

    /// The shim, which runs any command. Actors and the service call this path, so it stays the same across upgrades.
    pub fn executable(&self) -> PathBuf {
        self.0.join("bin").join(CASTCTL).with_extension(std::env::consts::EXE_EXTENSION)
    }

    pub fn versions(&self) -> PathBuf {
        self.0.join("versions")
    }

    pub fn installs(&self) -> PathBuf {
        self.0.join("installs")
    }

    /// The files of each skill that an actor has, by its digest.
    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    pub fn source(&self, name: &str) -> PathBuf {
        self.0.join("sources").join(name)
    }

    /// Apart from the actor's own directory, which `--purge` removes.
    pub fn worktrees(&self, actor: &Key) -> PathBuf {
        self.group_worktrees(&actor.namespace).join(&actor.name)
    }

    pub fn group_worktrees(&self, group: &str) -> PathBuf {
        self.0.join("worktrees").join(group)
    }

    /// The private checkouts of a Group's merge queue.
    pub fn merges(&self, group: &str) -> PathBuf {
        self.0.join("merges").join(group)
    }

    /// The state of each bot.
    pub fn bridges(&self) -> PathBuf {
        self.0.join("bridges")
    }

    /// Where `setup --telegram` keeps the token of a bot.
    pub fn bot_token(&self, bot_id: u64) -> PathBuf {
        self.0.join(format!("secrets/telegram-{bot_id}.token"))
    }

    /// One link for each port range that is taken.
    pub fn ports(&self) -> PathBuf {
        self.0.join("ports")
    }

    pub fn ssh_agent(&self, group: &str) -> PathBuf {
        self.0.join("ssh").join(group)
    }

    pub fn edit_journal(&self) -> PathBuf {
        self.0.join("edits")
    }

    pub fn actor(&self, key: &Key) -> ActorDirectory {
        ActorDirectory(self.0.join("actors").join(&key.namespace).join(&key.name))
    }

    /// The actors that have a directory or a worktree here, deleted or not.
    pub fn list_actors_on_disk(&self) -> impl Iterator<Item = Key> {
        let list_entries = |directory: PathBuf| directory.read_dir().into_iter().flatten().flatten();
        let groups = ["actors", "worktrees"].map(|it| self.0.join(it)).into_iter().flat_map(list_entries);
        groups.flat_map(move |group| {
            let name = group.file_name().to_string_lossy().into_owned();
            let used = list_entries(group.path()).filter(move |actor| list_entries(actor.path()).next().is_some());
            used.map(move |actor| Key::actor(&name, &actor.file_name().to_string_lossy()))
        })
    }

    /// Marks the processes of one actor of this home. See [`crate::sys::find_tagged_processes`].
    pub fn tag(&self, key: &Key) -> u64 {
        let hash = blake3::hash(self.actor(key).0.as_os_str().as_encoded_bytes());
        u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")) >> 2 | 1 << 61
    }

    pub fn is_default(&self) -> bool {
        get_default_path().is_ok_and(|default| real_path(&default) == *self.0)
    }

    /// What our entries in a CLI's own file are called. Two homes must not fight over one name.
    pub fn entry_name(&self) -> String {
        if self.is_default() {
            return CASTCTL.into();
        }
        format!("{CASTCTL}-{}", &blake3::hash(self.0.as_os_str().as_encoded_bytes()).to_hex()[..4])
    }
}

pub struct ActorDirectory(pub PathBuf);

impl ActorDirectory {
    pub fn socket(&self) -> PathBuf {
        self.0.join("holder.sock")
    }

    /// The files of one launch. They go when it ends.
    pub fn launch(&self) -> PathBuf {
        self.0.join("launch")
    }

    /// What a Runtime keeps for one actor from launch to launch.
    pub fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// The cookies and settings of its browser.
    pub fn browser_profile(&self) -> PathBuf {
        self.0.join("browser")
    }

    /// An external actor's `salt` or `address`.
    pub fn connector(&self, part: &str) -> PathBuf {
        self.0.join(format!("connector.{part}"))
    }

    /// The first port of its range.
    pub fn port(&self) -> PathBuf {
        self.0.join("port")
    }

    pub fn transcript(&self) -> PathBuf {
        self.0.join("transcript.log")
    }

    /// The output of the run that ended last.
    pub fn log(&self) -> PathBuf {
        self.0.join("last.log")
    }
}
