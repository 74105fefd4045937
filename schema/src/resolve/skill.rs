//! The files of a skill. All actors that inherit it share one copy, and their records have only its digest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{FileContent, Skill};

type Files = BTreeMap<PathBuf, FileContent>;

/// Skills are equal if their digests are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredSkill", into = "StoredSkill")]
pub struct LoadedSkill {
    pub digest: String,
    /// Empty in a launch that was read from a record.
    pub files: Arc<Files>,
    stored: StoredSkill,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum StoredSkill {
    Digest(String),
    /// In the record of a launch by 0.2.0 or earlier.
    Files(Arc<Files>),
}

fn compute_digest(files: &Files) -> String {
    let mut hasher = Sha256::new();
    for (path, FileContent { text, base64, executable }) in files {
        hasher.update(format!("{}\0{base64} {executable} {}\0", path.display(), text.len()));
        hasher.update(text);
    }
    data_encoding::HEXLOWER.encode(&hasher.finalize())
}

impl From<StoredSkill> for LoadedSkill {
    fn from(stored: StoredSkill) -> Self {
        let digest = match &stored {
            StoredSkill::Digest(digest) => digest.clone(),
            StoredSkill::Files(files) => compute_digest(files),
        };
        Self { digest, files: Arc::default(), stored }
    }
}

impl From<LoadedSkill> for StoredSkill {
    fn from(skill: LoadedSkill) -> Self {
        skill.stored
    }
}

impl PartialEq for LoadedSkill {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

pub(crate) fn get_skill_name(skill: &Skill) -> String {
    let directory_name = || Some(skill.path.as_deref().and_then(Path::file_name)?.to_string_lossy().into_owned());
    skill.name.clone().or_else(directory_name).unwrap_or_default()
}

/// The files of `skill`: its own, and those of `stored` that are in its directory.
pub(super) fn collect_skill_files(skill: &Skill, stored: &Files) -> Files {
    let directory = skill.path.as_deref();
    let stored =
        stored.iter().filter_map(|(path, content)| Some((path.strip_prefix(directory?).ok()?.into(), content.clone())));
    let inline = [(&skill.files, false), (&skill.binary_files, true)].into_iter().flat_map(|(files, base64)| {
        files.iter().map(move |(path, text)| {
            (path.into(), FileContent { text: text.clone(), base64, executable: skill.executables.contains(path) })
        })
    });
    stored.chain(inline).collect()
}

pub(super) fn load_skill(skill: &Skill, stored: &Files) -> (String, LoadedSkill) {
    let files = Arc::new(collect_skill_files(skill, stored));
    (get_skill_name(skill), LoadedSkill { files: files.clone(), ..StoredSkill::Digest(compute_digest(&files)).into() })
}
