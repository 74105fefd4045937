//! A scratch home directory, in which castctl runs with none of this machine's variables.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use castctl_api::environment::EnvVars;
use castctl_platform::sys::{self, socket};
use castctl_platform::{env, executor};
use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_mins(1);

#[track_caller]
pub fn wait_for_value<T>(description: &str, mut read: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(value) = read() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out until {description}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_for_exit(pid: u32) {
    wait_for_value(&format!("process {pid} has exited"), || sys::find_process(pid).is_none().then_some(()));
}

pub fn kill_process(pid: u32) {
    assert!(Command::new("taskkill").args(["/F", "/PID", &pid.to_string()]).output().unwrap().status.success());
    wait_for_exit(pid);
}

pub fn to_pid(value: &Value) -> u32 {
    value.as_u64().unwrap().try_into().unwrap()
}

pub struct Sandbox {
    _root: tempfile::TempDir,
    pub home: PathBuf,
    pub state: PathBuf,
}

impl Sandbox {
    /// `agent.exe` is in `bin`, which is on PATH.
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = castctl_conventions::canonicalize(root.path()).unwrap().join("Zoë & co");
        fs::create_dir_all(home.join("bin")).unwrap();
        let agent = Path::new(env!("CARGO_BIN_EXE_castctl")).with_file_name(r"examples\windows-agent.exe");
        fs::copy(agent, home.join(r"bin\agent.exe")).unwrap();
        Self { _root: root, state: home.join(r"local\castctl"), home }
    }

    /// The names are not in upper case, as in a real shell.
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = env::build_command(&EnvVars::default(), env!("CARGO_BIN_EXE_castctl")).into_std();
        command.args(arguments).current_dir(&self.home).stdin(Stdio::null()).env("Shell_Token", "s3cret-value");
        command.env("Path", self.home.join("bin")).env("Home", &self.home).env("UserProfile", &self.home);
        command.env("LocalAppData", self.home.join("local")).env("Castctl_Home", &self.state);
        command
    }

    /// The exit code, and standard output followed by standard error.
    pub fn run(&self, arguments: &[&str]) -> (i32, String) {
        let output = self.build_command(arguments).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    pub fn run_ok(&self, line: &str) -> String {
        let (code, text) = self.run(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(code, 0, "`castctl {line}`: {text}");
        text
    }

    pub fn run_json(&self, line: &str) -> Value {
        self.run_ok(&format!("{line} -o json")).parse().unwrap()
    }

    /// Writes `team.yaml` as Notepad does, with the Group `crew`, the Runtime `piped` and `actors`.
    pub fn write_team(&self, actors: &[(&str, Value)]) {
        let defaults = json!({"runtime": "custom", "stopGraceSeconds": 2});
        let piped = json!({"binary": "agent", "headless": {"protocol": "streamJson", "args": ["--stream"]}});
        let others = [("Group", "crew", &json!({"defaults": defaults})), ("Runtime", "piped", &piped)];
        let objects = others.into_iter().chain(actors.iter().map(|(name, spec)| ("Actor", *name, spec)));
        let format_object = |(kind, name, spec)| {
            format!("apiVersion: castctl.dev/v1\r\nkind: {kind}\r\nmetadata: {{name: {name}}}\r\nspec: {spec}\r\n")
        };
        let text = objects.map(format_object).collect::<Vec<_>>().join("---\r\n");
        fs::write(self.home.join("team.yaml"), format!("\u{feff}{text}")).unwrap();
    }

    pub fn apply_team(&self, actors: &[(&str, Value)]) {
        self.write_team(actors);
        self.run_ok("apply -f team.yaml --wait");
    }

    pub fn list_events(&self, actor: &str, event: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.home.join(format!("{actor}.jsonl"))).unwrap_or_default();
        let events = text.lines().filter_map(|line| line.parse::<Value>().ok());
        events.filter(|it| it["event"] == event).map(|it| it["value"].clone()).collect()
    }

    #[track_caller]
    pub fn wait_for_event(&self, actor: &str, event: &str, index: usize) -> Value {
        wait_for_value(&format!("{actor} has {event} {index}"), || self.list_events(actor, event).get(index).cloned())
    }

    pub fn get_holder_pid(&self, actor: &str) -> u32 {
        let path = self.state.join(format!(r"actors\crew\{actor}\holder.sock"));
        executor::block_on(async { socket::get_peer_pid(&socket::connect(&path).await.unwrap().unwrap()).unwrap() })
            .unwrap()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for group in ["crew", "demo"] {
            self.run(&["delete", "group", group, "--ignore-not-found", "--timeout", "30s"]);
        }
        self.run(&["controller", "stop"]);
    }
}
