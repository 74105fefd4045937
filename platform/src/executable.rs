//! castctl's own executables. An upgrade may remove the paths that they were installed at, so everything that outlives a
//! command runs the copies in the state directory.
//!
//! `bin/castctl` there is the shim, and `bin/castctl-main` is the executable with every command. If no shim of this
//! version is installed beside the main executable, both are the main one.

use std::env::consts::EXE_EXTENSION;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use castctl_api::environment::EnvVars;
use tokio::process::Command;

use crate::files::{create_private, ignore_not_found, lock_directory};
use crate::home::Home;
use crate::sys::{self, os};

/// The one argument on which the shim prints its version.
pub const SHIM_VERSION_FLAG: &str = "--shim-version";
const SHIM_NAME: &str = "castctl-shim";
const MAIN_NAME: &str = "castctl-main";

/// The same for a file and for the copy that [`install`] makes of it. Empty if `path` does not exist.
pub fn read_build_id(path: &Path) -> String {
    let format_id = |it: fs::Metadata| {
        let age = it.modified().ok()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        Some(format!("{}-{}-{}.{}", castctl_api::VERSION, it.len(), age.as_secs(), age.subsec_nanos()))
    };
    path.metadata().ok().and_then(format_id).unwrap_or_default()
}

/// The executable `name` in the directory of `path`.
fn get_sibling(path: &Path, name: &str) -> PathBuf {
    path.with_file_name(name).with_extension(EXE_EXTENSION)
}

/// The executable for a new controller. Windows cannot replace one that is running, so there it is the copy.
pub(crate) fn prepare_controller_path(home: &Home) -> io::Result<PathBuf> {
    if cfg!(windows) {
        home.create().and_then(|()| install(home)).map(|()| get_own_path(home))
    } else {
        std::env::current_exe()
    }
}

/// A shell command that runs `verb` with the actors' executable. On Windows, a CLI may pass it to cmd, PowerShell or
/// Git Bash, which share no quoting, so a path that needs quotes is left to the actor's `PATH`.
pub fn format_shell_command(home: &Home, verb: &str) -> String {
    let path = castctl_conventions::to_slash(&home.executable());
    if cfg!(unix) {
        return shlex::try_join([&path, verb]).unwrap_or_default();
    }
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-".contains(c));
    format!("{} {verb}", if is_plain { &path } else { castctl_schema::CASTCTL })
}

/// As [`format_shell_command`], for a POSIX shell. Git Bash would otherwise convert each argument that starts with `/`.
pub fn format_posix_command(home: &Home, verb: &str) -> String {
    format!("{}{}", if cfg!(windows) { "MSYS_NO_PATHCONV=1 " } else { "" }, format_shell_command(home, verb))
}

/// A path at which a controller can start its own executable, also after an upgrade has removed the original.
pub fn get_own_path(home: &Home) -> PathBuf {
    if cfg!(target_os = "linux") { sys::get_own_executable() } else { get_sibling(&home.executable(), MAIN_NAME) }
}

/// A command that runs castctl's executable at `path`, with only the variables of `env`.
pub fn build_own_command(env: &EnvVars, path: &Path) -> Command {
    let mut command = crate::env::build_command(env, path);
    os::set_program_name(command.as_std_mut(), castctl_schema::CASTCTL.as_ref());
    command
}

/// Runs this process's command line again in its place, with only the variables of `env`. It returns only an error.
pub fn restart_with_env(home: &Home, env: &EnvVars) -> io::Error {
    repeat_command_line(build_own_command(env, &get_own_path(home)).into_std())
}

fn repeat_command_line(mut command: std::process::Command) -> io::Error {
    command.args(std::env::args_os().skip(1));
    os::replace_process(command)
}

/// Replaces this process with `command`. It returns only an error.
pub fn replace_process(command: Command) -> io::Error {
    os::replace_process(command.into_std())
}

/// In the shim, a command that runs the main executable with this process's variables.
pub fn build_main_command() -> io::Result<std::process::Command> {
    let shim = std::env::current_exe()?;
    let mut command = std::process::Command::new(get_sibling(&shim, MAIN_NAME));
    os::set_program_name(&mut command, &std::env::args_os().next().unwrap_or_default());
    Ok(command)
}

#[expect(clippy::needless_pass_by_value, reason = "it is the argument of `map_err`")]
pub fn describe_main_error(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot run {MAIN_NAME} beside this executable: {error}; {SHIM_NAME} is internal, so run `castctl`"
    ))
}

/// In the shim, runs this process's command line with the main executable in its place. It returns only an error.
pub fn replace_with_main() -> io::Error {
    describe_main_error(build_main_command().map_or_else(|error| error, repeat_command_line))
}

/// Whether `path` can be run, and is a shim of this version.
fn is_current_shim(path: &Path) -> bool {
    let mut command = build_own_command(&EnvVars::default(), path);
    os::detach(&mut command);
    let output = command.into_std().arg(SHIM_VERSION_FLAG).stderr(Stdio::null()).output();
    output.is_ok_and(|output| output.stdout == castctl_api::VERSION.as_bytes())
}

/// Puts the executables in the state directory: as hard links, or as copies across file systems.
pub fn install(home: &Home) -> io::Result<()> {
    let (own, entry) = (sys::get_own_executable(), home.executable());
    let (main, shim) = (get_sibling(&entry, MAIN_NAME), get_sibling(&std::env::current_exe()?, SHIM_NAME));
    let directory = entry.parent().unwrap_or(&entry);
    let _lock = create_private(directory).and_then(|()| lock_directory(directory))?;
    let was_installed = is_copy(&own, &main);
    if !was_installed && let Err(error) = replace_with_copy(&own, &main, |_| true) {
        // A full disk must not keep the controller from supervising its agents. The next start tries the copy again.
        tracing::warn!("cannot copy the executable to {}, so that is a link: {error}", main.display());
        os::files::alias_executable(&std::env::current_exe()?, &main)?;
    }
    // A service runs the copies, which have no shim beside them.
    let has_shim = if is_copy(&shim, &entry) || (was_installed && !shim.exists()) {
        is_current_shim(&entry)
    } else {
        replace_with_copy(&shim, &entry, is_current_shim).is_ok()
    };
    if has_shim { Ok(()) } else { os::files::alias_executable(&main, &entry) }
}

/// Installs the executables again if one has been removed.
pub fn restore(home: &Home) -> io::Result<()> {
    let entry = home.executable();
    if entry.exists() && get_sibling(&entry, MAIN_NAME).exists() { Ok(()) } else { install(home) }
}

fn is_copy(source: &Path, target: &Path) -> bool {
    target.exists() && !target.is_symlink() && read_build_id(source) == read_build_id(target)
}

/// Fails also if `is_usable` refuses the copy.
fn replace_with_copy(source: &Path, target: &Path, is_usable: fn(&Path) -> bool) -> io::Result<()> {
    let temporary = target.with_extension("new").with_added_extension(EXE_EXTENSION);
    ignore_not_found(fs::remove_file(&temporary))?;
    let check = |()| is_usable(&temporary).then_some(()).ok_or(io::ErrorKind::InvalidData.into());
    let result = link_or_copy(source, &temporary)
        .and_then(check)
        .and_then(|()| os::files::replace_executable(&temporary, target));
    result.inspect_err(|_| drop(fs::remove_file(&temporary)))
}

fn link_or_copy(source: &Path, target: &Path) -> io::Result<()> {
    if os::files::link_executable(source, target).is_err() {
        fs::copy(source, target)?;
        File::options().read(true).write(cfg!(windows)).open(target)?.set_modified(source.metadata()?.modified()?)?;
    }
    Ok(())
}
