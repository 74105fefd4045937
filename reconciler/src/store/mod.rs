//! The SQLite store. The controller writes it, and every command reads it directly.

mod activity;
mod approvals;
mod bridges;
mod changes;
pub mod events;
pub mod history;
pub mod mail;
mod merges;
mod notes;
pub mod notifications;
mod purge;
pub mod schedules;
mod shared_mail;
pub mod task_mail;
pub mod tasks;
mod turns;
mod usage;
mod write_results;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use castctl_api::environment::Environment;
use castctl_platform::files;
use castctl_platform::home::Home;
use castctl_schema::status::Status;
use castctl_schema::{Key, Kind, Object, Objects};
use jiff::Timestamp;
use rusqlite::backup::Backup;
use rusqlite::config::DbConfig;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::clock::{Clock, SystemClock};
use crate::model::record::Record;

/// Each takes the store from the version of its index to the next. A released one never changes.
const MIGRATIONS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];
/// Tables and columns that are created when they are missing, each with a table that shows that they exist. They do not
/// raise the format, because the mailbox servers of running agents may be of an earlier build, which would refuse it.
const ADDITIONS: [(&str, &str); 6] = [
    ("changes", include_str!("change-log.sql")),
    ("write_results", include_str!("additions-1.sql")),
    ("notifications", include_str!("additions-2.sql")),
    ("tasks", include_str!("additions-3.sql")),
    ("merges", include_str!("additions-4.sql")),
    ("bridges", include_str!("additions-5.sql")),
];

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {0}: {1}")]
    Open(PathBuf, Box<dyn std::error::Error + Send + Sync>),
    #[error("the store, state.db in the state directory, failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("another process kept reading the store, so its write-ahead log could not be emptied")]
    CheckpointBusy,
}

// By hand, since `#[from]` would also make it the source, and have it printed again.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for castctl_api::Error {
    fn from(error: Error) -> Self {
        Self::new(castctl_api::ErrorKind::Internal, error)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// Survives a crash of the process. For what can be observed again.
    Written,
    /// On disk before the write returns. For anything that is acknowledged, or about to be acted on.
    Synced,
}

pub struct Store {
    db: Connection,
    file_id: Option<files::FileId>,
    clock: Arc<dyn Clock>,
    /// Set inside [`Self::defer_sync`].
    is_deferring: Cell<bool>,
    has_deferred_sync: Cell<bool>,
    recent_counts: RefCell<mail::RecentCounts>,
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have text keys and UTF-8 paths")
}

fn decode_json<T: DeserializeOwned>(row: &Row, index: usize) -> rusqlite::Result<T> {
    Ok(serde_json::from_str(row.get_ref(index)?.as_str()?).map_err(FromSqlError::other)?)
}

/// A status that this build cannot decode reads as empty, since the controller computes it again.
fn decode_status(row: &Row, index: usize) -> Status {
    decode_json(row, index).unwrap_or_default()
}

fn decode_time(row: &Row, index: usize) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(index)?.and_then(|micros| Timestamp::from_microsecond(micros).ok()))
}

fn decode_actor_key(row: &Row) -> rusqlite::Result<Key> {
    Ok(Key::actor(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?))
}

/// The key in the columns `namespace, name, kind`.
fn decode_key(row: &Row) -> rusqlite::Result<Key> {
    Ok(Key { kind: row.get_ref(2)?.as_str()?.parse().map_err(FromSqlError::other)?, ..decode_actor_key(row)? })
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// SQLite does not say what the system lacked.
fn build_open_error(home: &Home, error: &Failure) -> Error {
    let exhaustion = castctl_platform::sys::diagnose_resource_exhaustion(home.path())
        .map(|what| format!("; {what}"))
        .unwrap_or_default();
    Error::Open(home.store(), format!("{error}{exhaustion}").into())
}

impl Store {
    /// Opens the store for writing, and creates or migrates it.
    pub fn open(home: &Home) -> Result<Self> {
        let open = || -> std::result::Result<Self, Failure> {
            // Closing a file that exists would drop the locks of this process's other connections to it.
            if !std::fs::exists(home.store())? {
                files::build_append_options().open(home.store())?;
            }
            files::check_writable(&home.store())?;
            // A reader makes these with the store's mode, which may have been read-only then.
            for path in &home.list_store_files()[1..] {
                let _ = files::restrict_to_owner(path);
            }
            let store = Self::connect(Connection::open(home.store())?)?;
            let version = store.get_format_version()?;
            store.db.pragma_update(None, "journal_mode", "wal")?;
            store.migrate(version)?;
            Ok(store)
        };
        open().map_err(|error| build_open_error(home, &error))
    }

    /// Opens the store for reading, and changes nothing. One that does not exist reads as empty. One in an older format
    /// reads as a migrated copy, which does not follow later changes.
    pub fn read(home: &Home) -> Result<Self> {
        let open = || -> std::result::Result<Self, Failure> {
            if !std::fs::exists(home.store())? {
                return Ok(Self::in_memory()?);
            }
            let store = Self::connect(Connection::open_with_flags(home.store(), OpenFlags::SQLITE_OPEN_READ_ONLY)?)?;
            if store.get_format_version()? == MIGRATIONS.len() && store.has_table(ADDITIONS[ADDITIONS.len() - 1].0)? {
                return Ok(store);
            }
            let copy = store.copy_into(Connection::open_in_memory()?)?;
            copy.migrate(copy.get_format_version()?)?;
            Ok(copy)
        };
        open().map_err(|error| build_open_error(home, &error))
    }

    pub fn in_memory() -> Result<Self> {
        let empty = Self::connect(Connection::open_in_memory()?)?;
        empty.migrate(0)?;
        Ok(empty)
    }

    fn copy_into(&self, target: Connection) -> Result<Self> {
        let mut copy = Self::connect(target)?;
        Backup::new(&self.db, &mut copy.db)?.run_to_completion(i32::MAX, Duration::from_millis(10), None)?;
        Ok(copy)
    }

    /// Writes the database again from this connection, whose files were removed, and connects to the new one.
    pub fn restore_files(&mut self, home: &Home) -> Result<()> {
        let restore = || -> std::result::Result<(), Failure> {
            let temporary = home.store().with_extension("restored");
            files::write_private(&temporary, &[])?;
            drop(self.copy_into(Connection::open(&temporary)?)?);
            for path in &home.list_store_files()[1..] {
                files::ignore_not_found(std::fs::remove_file(path))?;
            }
            Ok(std::fs::rename(temporary, home.store())?)
        };
        restore().map_err(|error| build_open_error(home, &error))?;
        // SQLite shares a write-ahead log among a process's connections by the inode, so the two do not interfere.
        *self = Self::open(home)?.with_clock(self.clock.clone());
        Ok(())
    }

    /// Whether it shows what others write, which a copy or a file that was removed does not.
    pub fn is_live(&self) -> bool {
        self.file_id.is_some() && self.file_id == self.db.path().and_then(files::read_file_id)
    }

    fn connect(db: Connection) -> Result<Self> {
        db.busy_timeout(BUSY_TIMEOUT)?;
        // Otherwise SQLite plans a statement again for each value of its parameters.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        db.set_prepared_statement_cache_capacity(64);
        let (file_id, (is_deferring, has_deferred_sync, recent_counts)) =
            (db.path().and_then(files::read_file_id), Default::default());
        Ok(Self { db, file_id, clock: Arc::new(SystemClock), is_deferring, has_deferred_sync, recent_counts })
    }

    /// Replaces the clock that dates what is written.
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn get_format_version(&self) -> std::result::Result<usize, Failure> {
        let version = self.db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
        if version > MIGRATIONS.len() {
            return Err(format!(
                "a newer castctl wrote it (format {version}, and this one reads {}); upgrade castctl",
                MIGRATIONS.len()
            )
            .into());
        }
        Ok(version)
    }

    fn migrate(&self, from: usize) -> Result<()> {
        MIGRATIONS.iter().zip(1..).skip(from).try_for_each(|(migration, version): (_, u32)| {
            self.run_transaction(Durability::Synced, |store| {
                // Another process may have got there first.
                if store.db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? >= version {
                    return Ok(());
                }
                store.db.execute_batch(migration)?;
                Ok::<_, Error>(store.db.pragma_update(None, "user_version", version)?)
            })
        })?;
        for (table, addition) in ADDITIONS {
            if !self.has_table(table)? {
                self.run_transaction(Durability::Written, |store| {
                    if !store.has_table(table)? {
                        store.db.execute_batch(addition)?;
                    }
                    Ok::<_, Error>(())
                })?;
            }
        }
        Ok(())
    }

    fn has_table(&self, name: &str) -> Result<bool> {
        Ok(self.db.table_exists(None, name)?)
    }

    /// Runs `work` in one transaction: all of it is stored, or none.
    pub fn run_transaction<T, E: From<Error>>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let is_synced = durability == Durability::Synced && !self.is_deferring.get();
        self.db.pragma_update(None, "synchronous", if is_synced { "full" } else { "normal" }).map_err(Error::from)?;
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate).map_err(Error::from)?;
        let change_count = self.db.total_changes();
        let result = work(self)?;
        transaction.commit().map_err(Error::from)?;
        // A sync covers the whole write-ahead log, but a transaction that changes nothing makes none.
        if durability == Durability::Synced && self.db.total_changes() > change_count {
            self.has_deferred_sync.set(!is_synced);
        }
        Ok(result)
    }

    /// Runs `work`, whose `Synced` transactions are on disk only after [`Self::finish_sync`]. Several writes can then
    /// share one sync.
    pub fn defer_sync<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_deferring.set(true);
        let result = work();
        self.is_deferring.set(false);
        result
    }

    pub fn finish_sync(&self) -> Result<()> {
        if self.has_deferred_sync.get() {
            self.run_transaction(Durability::Synced, |store| {
                let version: u32 = store.db.pragma_query_value(None, "user_version", |row| row.get(0))?;
                // It writes a page, also with the same value.
                Ok::<_, Error>(store.db.pragma_update(None, "user_version", version)?)
            })?;
            self.has_deferred_sync.set(false);
        }
        Ok(())
    }

    /// Runs `work` on a consistent view of the store.
    pub fn read_snapshot<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let _transaction = self.db.unchecked_transaction().map_err(Error::from)?;
        work(self)
    }

    fn query_rows<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, map)?.collect::<rusqlite::Result<C>>()?)
    }

    fn query_row<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(params, map).optional()?)
    }

    fn count_rows(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.query_row(sql, params, |row| row.get::<_, u32>(0))?.unwrap_or(0) as usize)
    }

    fn execute_sql(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(params)?)
    }

    /// The objects of one Group, or of all.
    pub fn list_objects(&self, group: Option<&str>) -> Result<Objects> {
        self.query_rows("SELECT body FROM objects WHERE namespace = coalesce(?, namespace)", [group], |row| {
            decode_json(row, 0).map(|object: Object| (object.key(), Arc::new(object)))
        })
    }

    pub fn get_object(&self, key: &Key) -> Result<Option<Object>> {
        let sql = "SELECT body FROM objects WHERE (namespace, kind, name) = (?, ?, ?)";
        self.query_row(sql, (&key.namespace, key.kind.to_string(), &key.name), |row| decode_json(row, 0))
    }

    /// The keys of all objects, without reading the objects.
    pub fn list_keys(&self) -> Result<BTreeSet<Key>> {
        self.query_rows("SELECT namespace, name, kind FROM objects", (), decode_key)
    }

    /// One of the Groups that are a node's copies of a cluster's.
    pub fn find_copied_group(&self) -> Result<Option<String>> {
        let sql = "SELECT name FROM objects WHERE kind = ? AND body ->> 'placement' NOT NULL LIMIT 1";
        self.query_row(sql, [Kind::Group.to_string()], |row| row.get(0))
    }

    pub fn put_object(&self, object: &Object) -> Result<()> {
        let key = object.key();
        if object.group().is_some() && object.placement.is_none() {
            self.execute_sql("DELETE FROM shared WHERE namespace = ?", [&key.name])?;
        }
        self.execute_sql(
            "REPLACE INTO objects VALUES (?, ?, ?, ?)",
            (key.namespace, key.kind.to_string(), key.name, to_json(object)),
        )
        .map(drop)
    }

    pub fn remove_object(&self, key: &Key) -> Result<()> {
        self.execute_sql(
            "DELETE FROM objects WHERE (namespace, kind, name) = (?, ?, ?)",
            (&key.namespace, key.kind.to_string(), &key.name),
        )?;
        if key.kind == castctl_schema::Kind::Group {
            self.execute_sql("DELETE FROM environments WHERE namespace = ?", [&key.name])?;
        }
        Ok(())
    }

    pub fn list_environments(&self) -> Result<BTreeMap<String, Environment>> {
        self.query_rows("SELECT namespace, body FROM environments", (), |row| Ok((row.get(0)?, decode_json(row, 1)?)))
    }

    pub fn put_environment(&self, group: &str, environment: &Environment) -> Result<()> {
        self.execute_sql("REPLACE INTO environments VALUES (?, ?)", (group, to_json(environment))).map(drop)
    }

    /// The record of every actor, and whether it may still have processes.
    pub fn list_records(&self) -> Result<BTreeMap<Key, (Record, bool)>> {
        self.query_rows("SELECT namespace, name, record, status NOT NULL FROM actors", (), |row| {
            Ok((decode_actor_key(row)?, (Record::from_json(row.get_ref(2)?.as_str()?), row.get(3)?)))
        })
    }

    /// The actors that are deleted, and may still have processes.
    pub fn list_terminating_actors(&self) -> Result<Vec<Key>> {
        let sql = "SELECT namespace, name FROM actors WHERE status NOT NULL AND NOT EXISTS \
                   (SELECT 1 FROM objects WHERE (namespace, kind, name) = (actors.namespace, ?, actors.name))";
        self.query_rows(sql, [Kind::Actor.to_string()], decode_actor_key)
    }

    pub fn get_record(&self, actor: &Key) -> Result<Option<Record>> {
        self.query_row(
            "SELECT record FROM actors WHERE (namespace, name) = (?, ?)",
            (&actor.namespace, &actor.name),
            |row| Ok(Record::from_json(row.get_ref(0)?.as_str()?)),
        )
    }

    pub fn list_statuses(&self) -> Result<BTreeMap<Key, Status>> {
        self.query_rows("SELECT namespace, name, status FROM actors WHERE status NOT NULL", (), |row| {
            Ok((decode_actor_key(row)?, decode_status(row, 2)))
        })
    }

    pub fn get_status(&self, actor: &Key) -> Result<Option<Status>> {
        let sql = "SELECT status FROM actors WHERE (namespace, name) = (?, ?) AND status NOT NULL";
        self.query_row(sql, (&actor.namespace, &actor.name), |row| Ok(decode_status(row, 0)))
    }

    pub fn put_actor(&self, actor: &Key, record: &Record, status: Option<&Status>) -> Result<()> {
        self.execute_sql(
            "REPLACE INTO actors VALUES (?, ?, ?, ?)",
            (
                &actor.namespace,
                &actor.name,
                status.map(to_json),
                record.undecodable.clone().unwrap_or_else(|| to_json(record)),
            ),
        )
        .map(drop)
    }
}
