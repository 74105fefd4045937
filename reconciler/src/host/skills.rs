//! Each skill's files on disk, once, under its digest. A launch directory has hard links to them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use castctl_platform::files::{WriteMode, create_private, replace_private};
use castctl_platform::home::Home;
use castctl_schema::FileContent;
use castctl_schema::resolve::LoadedSkill;
use parking_lot::Mutex;

/// Concurrent launches must not each write a copy.
static WRITE_LOCK: Mutex<()> = Mutex::new(());

/// Writes `file`, unless `path` has its content. An agent may have changed it in spite of its mode.
fn ensure_file(path: &Path, file: &FileContent) -> io::Result<()> {
    let content = file.decode_bytes().map_err(io::Error::other)?;
    let _guard = WRITE_LOCK.lock();
    if fs::read(path).is_ok_and(|stored| stored == *content) {
        return Ok(());
    }
    create_private(path.parent().unwrap_or(path))?;
    replace_private(path, &content, if file.executable { WriteMode::Executable } else { WriteMode::Transient })?;
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(true);
    fs::set_permissions(path, permissions)
}

/// Returns the stored files by their paths inside a launch directory.
pub fn store_skills(home: &Home, skills: &BTreeMap<String, LoadedSkill>) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let mut links = BTreeMap::new();
    for (name, skill) in skills {
        for (path, file) in skill.files.iter() {
            let stored = home.skills().join(&skill.digest).join(path);
            ensure_file(&stored, file)?;
            links.insert(Path::new("skills").join(name).join(path), stored);
        }
    }
    Ok(links)
}

/// Removes all skills but those of `used_digests`. A running agent keeps its links.
pub fn remove_unused_skills(home: &Home, used_digests: &BTreeSet<&str>) {
    for entry in home.skills().read_dir().into_iter().flatten().flatten() {
        if !used_digests.contains(&*entry.file_name().to_string_lossy()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
