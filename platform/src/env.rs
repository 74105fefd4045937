//! This process's environment, and the commands that run with another one.

use std::ffi::OsStr;

use castctl_api::environment::{EnvVars, Shell};
use castctl_conventions::normalize_variable_name;
use tokio::process::Command;

use crate::sys::os;

/// The setting under which Git runs no hook. On Windows, any user could create the directory `\dev\null`.
pub const GIT_NO_HOOKS: &str =
    if cfg!(windows) { "core.hooksPath=%(prefix)/no-hooks" } else { "core.hooksPath=/dev/null" };

/// This process's variables, without those that are not UTF-8. On Windows, `HOME` defaults to the user's profile.
pub fn read_process_env() -> EnvVars {
    let home = cfg!(windows).then(std::env::home_dir).flatten().map(|path| ("HOME".into(), path.into_os_string()));
    (home.into_iter().chain(std::env::vars_os()))
        .filter_map(|(name, value)| Some((normalize_variable_name(name.to_str()?).into(), value.into_string().ok()?)))
        .collect()
}

/// This process's arguments after the program, without those that are not UTF-8.
pub fn read_arguments() -> Vec<String> {
    std::env::args_os().skip(1).filter_map(|argument| argument.into_string().ok()).collect()
}

pub fn read_shell(is_borrowed: bool) -> Shell {
    Shell { values: read_process_env(), umask: os::get_umask(), is_borrowed, ..Shell::default() }
}

/// The login name, or else the user id.
pub fn get_user_name() -> String {
    let login_name = ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
    login_name.unwrap_or_else(|| format!("uid {}", os::get_user_id()))
}

/// A command that runs `program` with the variables of `env`, and with no others than the system itself needs.
pub fn build_command(env: &EnvVars, program: impl AsRef<OsStr>) -> Command {
    os::build_command(env, program.as_ref())
}
