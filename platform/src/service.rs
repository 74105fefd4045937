//! The controller as a user service. Stopping or restarting the service ends the controller alone.

use std::path::PathBuf;
use std::time::Duration;

use castctl_api::{Result, ensure, error};
use plist::{Dictionary, Value};

use crate::home::Home;
use crate::sys;

const RESTART_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Manager {
    Systemd,
    Launchd,
    TaskScheduler,
}

pub struct Service {
    pub text: String,
    pub path: PathBuf,
    /// What starts it, now and after each reboot.
    pub enable_command: String,
    /// Whether the controller must be stopped before `restart_command`.
    pub(crate) needs_stop: bool,
    restart_command: [String; 4],
}

fn build_systemd_unit(name: &str, executable: &str, home: &str, flags: &[String]) -> String {
    let quote = |word: &str| format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"));
    let argument = |word: &str| format!(" {}", quote(word).replace('$', "$$"));
    let command = |verb: &str| format!("{} controller {verb} --home{}", quote(executable), argument(home));
    format!(
        "[Unit]
Description=castctl controller

[Service]
# Keys for the agents, one NAME=value to a line, so that the team can start after a reboot.
EnvironmentFile=-%E/castctl/{name}.env
ExecStartPre=-{}
ExecStart={}
# The agents share this unit's cgroup, and must outlive it.
KillMode=process
Restart=on-failure

[Install]
WantedBy=default.target
",
        command("stop"),
        flags.iter().fold(command("run"), |line, flag| line + &argument(flag))
    )
}

fn build_launchd_agent(name: &str, executable: &str, home: &str, flags: &[String]) -> String {
    let words = [executable, "controller", "run", "--home", home].into_iter().chain(flags.iter().map(String::as_str));
    let agent = Dictionary::from_iter([
        ("Label", Value::from(format!("dev.{name}"))),
        ("ProgramArguments", words.map(Value::from).collect::<Vec<_>>().into()),
        ("RunAtLoad", true.into()),
        ("KeepAlive", Dictionary::from_iter([("SuccessfulExit", false)]).into()),
        ("AbandonProcessGroup", true.into()),
    ]);
    let mut xml = Vec::new();
    Value::from(agent).to_writer_xml(&mut xml).expect("the values are strings and booleans");
    String::from_utf8_lossy(&xml).into_owned() + "\n"
}

/// A task that runs at this user's logon. `conhost --headless` gives the controller a console without a window.
fn build_scheduled_task(executable: &str, home: &str, flags: &[String]) -> Result<String> {
    let words = [executable, "controller", "run", "--home", home].into_iter().chain(flags.iter().map(String::as_str));
    let arguments = sys::command_line::join_arguments(words);
    ensure!(!arguments.contains('%'), Invalid, "Task Scheduler would expand the `%` in `{arguments}`");
    // `schtasks` reads a file without a byte order mark in the ANSI code page.
    let to_ascii = |c: char| if c.is_ascii() { c.into() } else { format!("&#{};", u32::from(c)) };
    let arguments: String = quick_xml::escape::escape(&arguments).chars().map(to_ascii).collect();
    let user_id = sys::os::get_user_id();
    Ok(format!(
        r#"<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>castctl controller</Description></RegistrationInfo>
  <Triggers><LogonTrigger><UserId>{user_id}</UserId></LogonTrigger></Triggers>
  <Principals>
    <Principal id="user"><UserId>{user_id}</UserId><LogonType>InteractiveToken</LogonType></Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>Queue</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="user">
    <Exec>
      <Command>%SystemRoot%\System32\conhost.exe</Command>
      <Arguments>--headless {arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"#
    ))
}

impl Service {
    /// `flags` are for `controller run`.
    pub fn new(manager: Option<Manager>, home: &Home, flags: &[String]) -> Result<Self> {
        let (name, executable, user) = (
            home.entry_name(),
            home.executable(),
            std::env::home_dir().ok_or_else(|| error!(Invalid, "HOME is not set"))?,
        );
        let (executable, state) = (executable.to_string_lossy(), home.path().to_string_lossy());
        ensure!(
            ![&executable, &*state, &flags.concat()].concat().contains(char::is_control),
            Invalid,
            "a service file cannot hold a path with a control character"
        );
        let default_manager = cfg_select! {
            windows => Manager::TaskScheduler,
            target_os = "macos" => Manager::Launchd,
            _ => Manager::Systemd,
        };
        Ok(match manager.unwrap_or(default_manager) {
            Manager::TaskScheduler => {
                let path = home.path().join("task.xml");
                Self {
                    text: build_scheduled_task(&executable, &state, flags)?,
                    enable_command: format!(
                        "castctl controller stop\n  schtasks /Create /F /TN {name} /XML \"{}\"\n  schtasks /Run /TN {name}",
                        path.display()
                    ),
                    path,
                    needs_stop: true,
                    restart_command: ["schtasks", "/Run", "/TN", &name].map(Into::into),
                }
            }
            Manager::Systemd => Self {
                text: build_systemd_unit(&name, &executable, &state, flags),
                path: std::env::var_os("XDG_CONFIG_HOME")
                    .map_or(user.join(".config"), PathBuf::from)
                    .join(format!("systemd/user/{name}.service")),
                enable_command: format!(
                    "systemctl --user daemon-reload && systemctl --user enable --now {name} && loginctl enable-linger"
                ),
                needs_stop: false,
                restart_command: ["systemctl", "--user", "restart", &name].map(Into::into),
            },
            Manager::Launchd => Self {
                text: build_launchd_agent(&name, &executable, &state, flags),
                path: user.join(format!("Library/LaunchAgents/dev.{name}.plist")),
                enable_command: format!(
                    "castctl controller stop && launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/dev.{name}.plist"
                ),
                needs_stop: false,
                restart_command: [
                    "launchctl",
                    "kickstart",
                    "-k",
                    &format!("gui/{}/dev.{name}", sys::os::get_user_id()),
                ]
                .map(Into::into),
            },
        })
    }

    pub(crate) async fn restart(&self) -> Result<()> {
        let ([program, arguments @ ..], line) = (&self.restart_command, self.restart_command.join(" "));
        let mut command = tokio::process::Command::new(program);
        command.args(arguments);
        let output =
            sys::run(command, RESTART_TIMEOUT).await.map_err(|cause| error!(Unavailable, "`{line}`: {cause}"))?;
        ensure!(
            output.status.success(),
            Unavailable,
            "`{line}` ended with {}: {}",
            output.status,
            output.stderr.trim()
        );
        Ok(())
    }

    /// Writes the file, unless a different one is there: the user may have edited it.
    pub fn install(&self) -> Result<()> {
        let parse_plist = |text: &str| Value::from_reader_xml(text.as_bytes()).ok();
        // Two property lists that differ only in their layout are the same.
        let is_same = |present: &str| {
            present == self.text || parse_plist(present).is_some_and(|value| Some(value) == parse_plist(&self.text))
        };
        let (path, present) = (self.path.display(), std::fs::read_to_string(&self.path).ok());
        ensure!(
            present.as_deref().is_none_or(is_same),
            Conflict,
            "{path} exists and differs; remove it first, or merge the two by hand"
        );
        if present.is_some() {
            return Ok(());
        }
        std::fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
        std::fs::write(&self.path, &self.text).map_err(|cause| error!(Internal, "cannot write {path}: {cause}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scheduled_task_keeps_each_path_as_one_argument_in_ascii() {
        let task = build_scheduled_task(r"C:\castctl.exe", r"C:\José & co", &[]).unwrap();
        assert!(task.contains(r"C:\castctl.exe controller run --home &quot;C:\Jos&#233; &amp; co&quot;<"), "{task}");
        assert!(build_scheduled_task("castctl", r"C:\%TEMP%", &[]).unwrap_err().message.contains('%'));
    }
}
