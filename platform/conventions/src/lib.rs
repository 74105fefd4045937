//! The system's conventions for names and paths. It is a crate of its own because `schema` and `api`, which
//! `castctl-platform` imports, need them too.

use std::borrow::Cow;
use std::fs::Metadata;
use std::path::{Path, is_separator};

/// As `std::fs::canonicalize`, but without the `\\?\` prefix of Windows where the path is valid without it. Git and most
/// other programs do not accept that prefix.
pub use dunce::canonicalize;

/// Between the directories of `PATH`.
pub const SEARCH_PATH_SEPARATOR: &str = if cfg!(windows) { ";" } else { ":" };
/// Whether two names of environment variables that differ in case are one variable.
pub const VARIABLES_IGNORE_CASE: bool = cfg!(windows);

/// Whether agents run their commands, and their hooks, in a POSIX shell.
pub const HAS_POSIX_SHELL: bool = cfg!(unix);
/// The program of Python 3.
pub const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
/// The directory of the programs in a Python virtual environment.
pub const VENV_PROGRAM_DIRECTORY: &str = if cfg!(windows) { "Scripts" } else { "bin" };

/// The one spelling of all names that mean the variable `name`.
pub fn normalize_variable_name(name: &str) -> Cow<'_, str> {
    if VARIABLES_IGNORE_CASE { name.to_uppercase().into() } else { name.into() }
}

/// Whether `program` is a path, and not a name to look up on `PATH`.
pub fn is_path(program: &str) -> bool {
    program.contains(is_separator)
}

/// `path` with `/` between its components, as Git and glob patterns have it.
pub fn to_slash(path: &Path) -> String {
    path.to_string_lossy().replace(is_separator, "/")
}

/// Whether its owner may execute the file.
#[cfg(unix)]
pub fn has_executable_bit(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

#[cfg(windows)]
pub fn has_executable_bit(_metadata: &Metadata) -> bool {
    false
}
