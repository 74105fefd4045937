//! Finds and reads the files that `-f` names.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use walkdir::{DirEntry, WalkDir};

use super::Boundary;
use crate::diagnostic::{Diagnostic, FieldDiagnostic};
use crate::text;
use crate::yaml::Position;
use castctl_conventions::canonicalize;

const MAX_FILE_MIB: u64 = 32;

/// The text of one file, or of standard input.
pub struct Source {
    /// The path as given on the command line.
    pub name: String,
    /// None for standard input.
    pub path: Option<PathBuf>,
    /// The base directory for relative paths in `text`.
    pub directory: PathBuf,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: impl Into<String>, path: Option<PathBuf>, directory: PathBuf, text: String) -> Self {
        Self { name: name.into(), path, directory, text, line_starts: OnceLock::new() }
    }

    pub(super) fn diagnostic(&self, position: Position, mut diagnostic: FieldDiagnostic) -> Diagnostic {
        let starts = self
            .line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|(index, _)| index + 1)).collect());
        let get_line = |index: usize| self.text[*starts.get(index)?..].lines().next();
        let previous_line = position.line.checked_sub(2).and_then(get_line).unwrap_or_default();
        if let Some(name) = get_line(position.line - 1).and_then(text::find_confusable_char)
            && !diagnostic.message.contains(name)
        {
            diagnostic.help = format!("this line has {name}, which YAML reads as text; {}", diagnostic.help);
        }
        Diagnostic::with_position(
            &self.name,
            previous_line,
            get_line(position.line - 1).unwrap_or_default(),
            position,
            diagnostic,
        )
    }
}

/// Fails if `reader` has more than `limit` bytes, so that a wrong path such as a device cannot exhaust memory.
pub(super) fn read_bytes(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {} KiB", limit >> 10)));
    }
    Ok(bytes)
}

/// The text of a regular file of at most `limit` bytes. A pipe or device is refused, since it could block indefinitely.
pub fn read_file(path: &Path, limit: u64) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    read_text(File::open(path)?, limit)
}

fn read_text(reader: impl Read, limit: u64) -> io::Result<String> {
    text::decode(&read_bytes(reader, limit)?).map_err(io::Error::other)
}

/// The files below `directory`, in a stable order, without the names that `is_excluded` selects. A directory outside `boundary`
/// is an error, and is not entered.
pub(super) fn walk(
    directory: &Path,
    boundary: &Boundary,
    is_excluded: fn(&str) -> bool,
) -> impl Iterator<Item = io::Result<PathBuf>> {
    let is_hidden = move |path: &Path| path.file_name().is_some_and(|name| is_excluded(&name.to_string_lossy()));
    let is_dot_path = move |path: &Path| {
        path.strip_prefix(directory).into_iter().flatten().any(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let is_visible = move |entry: &DirEntry| entry.depth() == 0 || !is_hidden(entry.path());
    let mut entries =
        WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
    std::iter::from_fn(move || {
        loop {
            match entries.next()? {
                // A link is followed before the filter sees it, and an editor's lock file is a dangling link.
                Err(error) if error.depth() > 0 && error.path().is_some_and(|it| is_hidden(it) || is_dot_path(it)) => {}
                Err(error) => return Some(Err(error.into())),
                Ok(entry) if entry.file_type().is_file() => return Some(Ok(entry.into_path())),
                Ok(entry)
                    if entry.file_type().is_dir()
                        && let Err(error) = boundary.check_path(entry.path()) =>
                {
                    entries.skip_current_dir();
                    return Some(Err(error));
                }
                Ok(_) => {}
            }
        }
    })
}

fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".yaml", ".yml", ".json"].iter().any(|extension| name.ends_with(extension))
        && !name.starts_with("kustomization.")
        && !name.ends_with(".schema.json")
}

/// Makes `path` absolute and resolves the symlinks in its directories. If the file itself is a symlink, it keeps its
/// name.
fn canonicalize_parent(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolved = match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if !path.is_dir() => canonicalize(directory)?.join(name),
        _ => canonicalize(&path)?,
    };
    resolved.to_str().ok_or_else(|| io::Error::other("its path is not UTF-8"))?;
    Ok(resolved)
}

fn open_source(path: &Path, boundary: &Boundary) -> io::Result<Source> {
    let build_piped_source = |name: &str, text| Ok(Source::new(name, None, std::env::current_dir()?, text));
    if path == "-" {
        return build_piped_source("<stdin>", read_text(io::stdin(), MAX_FILE_MIB << 20)?);
    }
    boundary.check_path(path)?;
    let (name, text) = (path.display().to_string(), read_text(File::open(path)?, MAX_FILE_MIB << 20)?);
    if !path.is_file() {
        return build_piped_source(&name, text);
    }
    let path = canonicalize_parent(path)?;
    Ok(Source::new(name, Some(path.clone()), path.parent().unwrap_or(&path).into(), text))
}

/// Returns the sources that `arguments` name, the arguments as absolute paths, and a diagnostic for each read error.
pub(super) fn read(arguments: &[PathBuf], boundary: &Boundary) -> (Vec<Source>, Vec<PathBuf>, Vec<Diagnostic>) {
    let (mut sources, mut diagnostics, mut seen_paths) = (Vec::new(), Vec::new(), BTreeSet::new());
    for argument in arguments {
        let paths: Vec<_> = if argument.is_dir() {
            walk(argument, boundary, |name| name.starts_with('.'))
                .filter(|path| path.as_ref().map_or(true, |path| is_manifest(path)))
                .collect()
        } else {
            vec![Ok(argument.clone())]
        };
        for path in paths {
            let name = path.as_ref().unwrap_or(argument).display().to_string();
            match path.and_then(|path| open_source(&path, boundary)) {
                Ok(source) if source.path.clone().is_none_or(|path| seen_paths.insert(path)) => sources.push(source),
                Ok(_) => {}
                Err(error) => {
                    let help = "-f takes a YAML or JSON file, a directory of them, or - for standard input";
                    diagnostics.push(Diagnostic::without_position(
                        &name,
                        FieldDiagnostic::error("", format!("cannot read {name}: {error}"), help),
                    ));
                }
            }
        }
    }
    (
        sources,
        arguments
            .iter()
            .filter(|path| *path != Path::new("-"))
            .filter_map(|path| canonicalize_parent(path).ok())
            .collect(),
        diagnostics,
    )
}
