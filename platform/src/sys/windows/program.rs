//! Finds the executable that a program's name means, and gives it the variables that Windows needs.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use castctl_api::environment::EnvVars;
use tokio::process::Command;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::sys::batch::{NpmShim, parse_npm_shim};

/// They describe the machine and the user, and no shell, so each process passes on its own. Without `SystemRoot`, for
/// example, no socket can be opened.
#[rustfmt::skip]
const SYSTEM_VARIABLES: [&str; 24] = [
    "SystemRoot", "SystemDrive", "windir", "ComSpec", "PATHEXT", "OS", "TEMP", "TMP", "USERPROFILE", "HOMEDRIVE",
    "HOMEPATH", "APPDATA", "LOCALAPPDATA", "USERNAME", "USERDOMAIN", "COMPUTERNAME", "ProgramData", "ProgramFiles",
    "ProgramFiles(x86)", "ProgramW6432", "CommonProgramFiles", "PSModulePath", "NUMBER_OF_PROCESSORS",
    "PROCESSOR_ARCHITECTURE",
];

pub(super) fn get_system_program(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into())).join("System32").join(name)
}

pub(super) fn is_batch_file(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("cmd") || it.eq_ignore_ascii_case("bat"))
}

/// Tries each extension of `PATHEXT`. The current directory counts only for a path.
fn find_program(program: &OsStr, env: &EnvVars) -> Option<PathBuf> {
    which::which_in(program, env.get("PATH"), std::env::current_dir().unwrap_or_default()).ok()
}

/// The program and the first arguments that the npm shim at `path` runs.
fn resolve_npm_shim(path: &Path, env: &EnvVars) -> Option<(PathBuf, Vec<OsString>)> {
    let text = is_batch_file(path).then(|| std::fs::read_to_string(path))?.ok()?;
    let NpmShim { interpreter, target } = parse_npm_shim(&text)?;
    let target = std::path::absolute(path.with_file_name(target)).ok()?;
    let [name, flags @ ..] = &interpreter[..] else { return Some((target, Vec::new())) };
    let sibling = Some(path.with_file_name(format!("{name}.exe"))).filter(|it| it.is_file());
    let program = sibling.or_else(|| find_program(name.as_ref(), env))?;
    Some((program, flags.iter().map(OsString::from).chain([target.into()]).collect()))
}

/// A command that runs `program` with the variables of `env`, and with [`SYSTEM_VARIABLES`].
pub fn build_command(env: &EnvVars, program: &OsStr) -> Command {
    let path = find_program(program, env).unwrap_or_else(|| program.into());
    let (path, arguments) = resolve_npm_shim(&path, env).unwrap_or((path, Vec::new()));
    let system = SYSTEM_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(path);
    // Otherwise cmd.exe would prefer a project's own `castctl.cmd` or `git.cmd` to those on PATH.
    command.args(arguments).env_clear().env("NoDefaultCurrentDirectoryInExePath", "1");
    command.env("PATHEXT", ".COM;.EXE;.BAT;.CMD").envs(system).envs(env.iter());
    command
}

/// Gives a helper a console of its own, which has no window.
pub fn detach(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW);
}
