//! Keeps our entries in the CLIs' own files, and changes nothing else there.
//!
//! Each entry is recorded in a journal before it is added, with what is needed to take it out again. If nobody
//! else has written the file since, that restores it byte for byte.

mod file;
mod formats;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use castctl_platform::failpoint;
use castctl_platform::files::{ignore_not_found, write_private};
use castctl_platform::home::Home;
use castctl_schema::ConfigFormat;
use castctl_schema::status::{Reason, StatusError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::formats::parse;
use crate::model::entry::{Entry, EntryId, Purpose};

fn build_repair_error(file: &Path, cause: impl std::fmt::Display) -> StatusError {
    StatusError::new(Reason::ConfigRepairFailed, format!("{} was left as it is: {cause}", file.display()))
}

fn contains_entry(entry: &Entry, document: &Value) -> bool {
    entry.id.lookup(document).is_some_and(|found| entry.id.item.is_some() || *found == entry.value)
}

fn read(format: ConfigFormat, path: &Path) -> Result<Value, String> {
    parse(format, &file::read(path).map_err(|error| error.to_string())?.unwrap_or_default())
}

/// The text of a CLI's or a project's settings file. One that does not exist is empty.
pub fn read_bounded(path: &Path) -> Result<String, String> {
    const MAX_BYTES: u64 = 4 << 20;
    let text = match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(String::new()),
        // A project can link a settings file to a device or a FIFO, whose content never ends.
        Ok(metadata) if !metadata.is_file() => Err(std::io::Error::other("it is not a regular file")),
        _ => castctl_schema::input::read_file(path, MAX_BYTES),
    };
    text.map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// The content of a TOML, YAML or JSON file. One that does not exist is an empty object.
pub fn read_by_extension(path: &Path) -> Result<Value, String> {
    let format = match path.extension().and_then(|extension| extension.to_str()) {
        Some("toml") => ConfigFormat::Toml,
        Some("yaml" | "yml") => ConfigFormat::Yaml,
        _ => ConfigFormat::Json,
    };
    let text = read_bounded(path)?;
    if text.trim().is_empty() {
        return Ok(serde_json::json!({}));
    }
    parse(format, &text).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// What is wrong with an entry, if anything.
pub fn inspect(entry: &Entry) -> Result<Option<String>, StatusError> {
    let (id, file) = (&entry.id, entry.id.file.display());
    if let Some(shadow) = entry
        .shadowed_by
        .iter()
        .find(|path| read(entry.format, path).is_ok_and(|it| id.lookup(&it).is_some() && !contains_entry(entry, &it)))
    {
        let message = format!(
            "{} has its own `{}`, which would win over ours; remove or rename it there",
            shadow.display(),
            id.path().join(".")
        );
        return Err(StatusError::new(Reason::McpShadowed, message));
    }
    let document = read(entry.format, &id.file).map_err(|cause| build_repair_error(&id.file, cause))?;
    Ok(match id.lookup(&document) {
        _ if contains_entry(entry, &document) => None,
        _ if entry.purpose == Purpose::Trust => Some(format!("{file} does not trust the directory")),
        None => Some(format!("{file} has no `{}` entry", id.key)),
        Some(found) if found["command"].is_string() && found["command"] != entry.value["command"] => {
            Some(format!("{file} points to an old executable"))
        }
        Some(_) => Some(format!("the `{}` entry in {file} was changed", id.key)),
    })
}

/// One of our entries, and how to take it out.
#[derive(Serialize, Deserialize)]
struct Edit {
    id: EntryId,
    format: ConfigFormat,
    lock_suffix: Option<String>,
    at: jiff::Timestamp,
    /// The file did not exist.
    created: bool,
    /// How many of the keys above the entry existed.
    depth: usize,
    /// The switch that it replaced, such as a directory's `false`.
    previous: Option<bool>,
    undo: Option<Undo>,
}

/// Turns the text that we left back into the one that we found.
#[derive(Serialize, Deserialize)]
struct Undo {
    digest: String,
    /// The old text, as runs of the new one with the white space and punctuation that we displaced after each.
    #[serde(rename = "pieces")]
    segments: Vec<(Range<usize>, String)>,
}

impl Undo {
    /// An editor adds text, and may move white space and commas. None if it dropped a word: the journal must not
    /// keep that, since it could be a secret.
    fn between(before: &str, after: &str) -> Option<Self> {
        let (mut pieces, mut at): (Vec<(Range<usize>, String)>, _) = (vec![(0..0, String::new())], 0);
        for c in before.chars() {
            let last = pieces.last_mut()?;
            match after[at..].find(c).filter(|skipped| *skipped == 0 || c.is_alphanumeric()) {
                Some(0) if last.1.is_empty() => last.0.end += c.len_utf8(),
                Some(skipped) => pieces.push((at + skipped..at + skipped + c.len_utf8(), String::new())),
                None if c.is_alphanumeric() => return None,
                None => last.1.push(c),
            }
            at = pieces.last()?.0.end;
        }
        Some(Self { digest: blake3::hash(after.as_bytes()).to_string(), segments: pieces })
    }

    fn apply(&self, text: &str) -> Option<String> {
        let restore = || self.segments.iter().flat_map(|(kept, displaced)| [&text[kept.clone()], displaced]).collect();
        (blake3::hash(text.as_bytes()).to_string() == self.digest).then(restore)
    }
}

fn get_journal_path(home: &Home, id: &EntryId) -> PathBuf {
    home.edit_journal()
        .join(format!("{}.json", &blake3::hash(serde_json::json!(id).to_string().as_bytes()).to_hex()[..24]))
}

fn read_journal(home: &Home) -> Vec<Edit> {
    let files = fs::read_dir(home.edit_journal()).into_iter().flatten().flatten();
    let mut edits: Vec<Edit> =
        files.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok()).collect();
    edits.sort_by_key(|edit| edit.at);
    edits
}

/// The entries that we have added and not yet taken out.
pub fn list_edits(home: &Home) -> Vec<EntryId> {
    read_journal(home).into_iter().map(|edit| edit.id).collect()
}

fn group_by_file<T>(items: impl Iterator<Item = T>, file: impl Fn(&T) -> &Path) -> BTreeMap<PathBuf, Vec<T>> {
    items.fold(BTreeMap::new(), |mut files, item| {
        files.entry(file(&item).into()).or_insert_with(Vec::new).push(item);
        files
    })
}

/// Makes the entries right, with one write for each file, and reads them back.
pub fn ensure(home: &Home, entries: &[Entry]) -> Result<(), StatusError> {
    for (path, entries) in group_by_file(entries.iter(), |entry| &entry.id.file) {
        let known = read_journal(home);
        let add_all = |found: Option<&str>| {
            let mut text = found.map(String::from);
            let mut siblings: Vec<_> = known
                .iter()
                .filter(|edit| edit.id.file == path)
                .map(|edit| (edit.id.parent_keys.clone(), edit.depth, edit.created))
                .collect();
            for entry in &entries {
                let before = text.clone().unwrap_or_default();
                let document = parse(entry.format, &before)?;
                if contains_entry(entry, &document) {
                    continue;
                }
                let (id, after) = (&entry.id, formats::set(entry, &before)?);
                let depth = id
                    .path()
                    .iter()
                    .scan(&document, |value, key| value.get(key).inspect(|inner| *value = inner))
                    .count();
                let alike = siblings
                    .iter()
                    .filter(|(under, ..)| under.first() == id.parent_keys.first())
                    .map(|(_, depth, _)| *depth);
                let edit = Edit {
                    id: id.clone(),
                    format: entry.format,
                    lock_suffix: entry.lock_suffix.clone(),
                    at: jiff::Timestamp::now(),
                    created: found.is_none() || siblings.iter().any(|(.., created)| *created),
                    depth: alike.fold(depth, usize::min),
                    previous: id.lookup(&document).and_then(Value::as_bool),
                    undo: Undo::between(&before, &after).filter(|_| id.lookup(&document).is_none()),
                };
                // The repair of an entry that is already ours keeps the way back to the user's own text.
                if id.lookup(&document).is_none() || !known.iter().any(|edit| edit.id == *id) {
                    write_private(&get_journal_path(home, id), serde_json::json!(edit).to_string().as_bytes())
                        .map_err(|error| error.to_string())?;
                    failpoint::after(home, "ledger");
                }
                siblings.push((id.parent_keys.clone(), edit.depth, edit.created));
                text = Some(after);
            }
            Ok(text)
        };
        file::update(home, &path, entries[0].lock_suffix.as_deref(), add_all)
            .map_err(|cause| build_repair_error(&path, cause))?;
        for entry in entries {
            inspect(entry)?.map_or(Ok(()), |drift| {
                Err(StatusError::new(Reason::ConfigRepairFailed, format!("after its repair, {drift}")))
            })?;
        }
    }
    Ok(())
}

/// Takes our entries out again, newest first.
pub fn remove(home: &Home, unused: &[EntryId]) -> Result<(), StatusError> {
    let mut result = Ok(());
    for (path, edits) in
        group_by_file(read_journal(home).into_iter().rev().filter(|edit| unused.contains(&edit.id)), |edit| {
            &edit.id.file
        })
    {
        let remove_all = |found: Option<&str>| {
            let Some(mut text) = found.map(String::from) else { return Ok(None) };
            for edit in &edits {
                let exact = edit.undo.as_ref().and_then(|undo| undo.apply(&text));
                text = exact
                    .map_or_else(|| formats::unset(edit.format, &text, &edit.id, edit.depth, edit.previous), Ok)?;
            }
            let only_ours =
                edits.iter().any(|edit| edit.created) && text.chars().all(|c| c.is_whitespace() || "{}".contains(c));
            Ok(Some(text).filter(|_| !only_ours))
        };
        failpoint::before(home, "removal");
        let forget = |()| {
            failpoint::after(home, "removal");
            edits
                .iter()
                .try_for_each(|edit| ignore_not_found(fs::remove_file(get_journal_path(home, &edit.id))).map(drop))
                .map_err(|error: io::Error| error.to_string())
        };
        result = result.and(
            file::update(home, &path, edits[0].lock_suffix.as_deref(), remove_all)
                .and_then(forget)
                .map_err(|cause| build_repair_error(&path, cause)),
        );
    }
    result
}

#[test]
fn a_released_edit_keeps_its_format() {
    let line = include_str!("../../../../tests/formats/released/config-edit.jsonl").trim_end();
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Edit>(line).unwrap()).unwrap(), line);
}
