//! Runs `worktree.setup` and `merge.check`.

use std::io;
use std::path::Path;
use std::time::Duration;

use castctl_platform::home::Home;
use castctl_platform::supervisor::{Report, run_supervised};
use castctl_platform::sys::InheritedLock;
use castctl_schema::DEFAULT_COMMAND_TIMEOUT_SECONDS;
use castctl_schema::mask::{MASK, mask_text};
use castctl_schema::text::{escape_control_chars, truncate_line};

use super::actor_env::ActorEnv;

pub struct CommandFailure {
    /// Such as "`cargo test` exited with code 1".
    pub cause: String,
    /// Its end, without secrets or control characters.
    pub output: String,
}

pub struct CommandRunner<'a> {
    pub home: &'a Home,
    pub directory: &'a Path,
    pub env: &'a ActorEnv,
    pub lock: &'a InheritedLock,
}

impl CommandRunner<'_> {
    /// Fails if the program is not installed.
    pub fn check_program(&self, argv: &[String]) -> io::Result<()> {
        let program = argv.first().map_or("", String::as_str);
        if castctl_conventions::is_path(program)
            || which::which_in(program, self.env.values.get("PATH"), self.directory).is_ok()
        {
            return Ok(());
        }
        let advice = "install it, or run `castctl apply` in a shell that has it";
        Err(io::Error::other(format!("`{program}` is not on the Group's PATH; {advice}")))
    }

    /// The error is for what is wrong with the machine, and not with the project.
    pub async fn run_command(
        &self,
        argv: &[String],
        timeout_seconds: Option<u32>,
    ) -> io::Result<Option<CommandFailure>> {
        self.check_program(argv)?;
        let Self { home, directory, env, lock } = *self;
        let timeout = Duration::from_secs(timeout_seconds.unwrap_or(DEFAULT_COMMAND_TIMEOUT_SECONDS).into());
        let Report { failure, output } = run_supervised(home, argv, (directory, &env.values), lock, timeout).await?;
        Ok(failure.map(|failure| {
            let output = anstream::adapter::strip_str(&output).to_string().replace('\r', "");
            let mut secrets = env.list_secret_values(std::iter::empty());
            secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
            let output = secrets.iter().fold(output, |output, secret| output.replace(secret, MASK));
            let cause = format!("`{}` {failure}", truncate_line(&mask_text(&argv.join(" ")), 100));
            CommandFailure { cause, output: escape_control_chars(&output).into_owned() }
        }))
    }
}
