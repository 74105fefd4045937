//! An isolated environment for one test, with its own HOME, state directory, PATH and workspace.

use std::fmt::Display;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::{env, fs, thread};

use super::{Actor, JsonExt, TIMEOUT, Value, processes};

const CASTCTL: &str = env!("CARGO_BIN_EXE_castctl");
/// The only host programs on a sandbox's PATH.
const TOOLS: [&str; 7] = ["sh", "cat", "cp", "ln", "mkdir", "sleep", "tr"];

pub fn get_fake_agent_path() -> PathBuf {
    let path = Path::new(CASTCTL).with_file_name("examples/fake-agent");
    assert!(
        path.is_file(),
        "{} is missing; run `cargo build --example fake-agent`, or plain `cargo test`",
        path.display()
    );
    path
}

pub struct Sandbox {
    root: PathBuf,
    /// Kills every process of the sandbox and removes its directory when its standard input closes.
    cleanup_process: Child,
}

impl Sandbox {
    pub fn new() -> Self {
        let mut command = Command::new(get_fake_agent_path());
        let root = tempfile::Builder::new().prefix("castctl-").tempdir().unwrap().keep().canonicalize().unwrap();
        for directory in ["home", "bin", "work"] {
            fs::create_dir(root.join(directory)).unwrap();
        }
        // In its own process group, it survives a Ctrl-C that interrupts the tests.
        let cleanup_process =
            command.arg("--cleanup").env_clear().stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        write!(cleanup_process.stdin.as_ref().unwrap(), "{}", root.display()).unwrap();
        let sandbox = Self { root, cleanup_process };
        for tool in TOOLS {
            let search_path = env::var_os("PATH").unwrap();
            let tool_path =
                env::split_paths(&search_path).map(|directory| directory.join(tool)).find(|path| path.is_file());
            symlink(tool_path.unwrap_or_else(|| panic!("the tests need `{tool}`")), sandbox.bin(tool)).unwrap();
        }
        symlink(get_fake_agent_path(), sandbox.bin("fake-agent")).unwrap();
        symlink(CASTCTL, sandbox.bin("castctl")).unwrap();
        sandbox
    }

    /// A sandbox in which `team` is Ready.
    #[track_caller]
    pub fn with(team: &impl Display) -> Self {
        let sandbox = Self::new();
        sandbox.apply_and_wait(team);
        sandbox
    }

    pub fn bin(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }

    pub fn home(&self, name: &str) -> PathBuf {
        self.root.join("home").join(name)
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    /// The directory in which commands run.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    /// Replaces a file atomically. A relative `path` is resolved against [`Self::work`].
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let (path, temp_path) = (self.work().join(path), self.root.join("draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&temp_path, content).unwrap();
        fs::rename(temp_path, path).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.work().join(path)).unwrap_or_default()
    }

    /// Puts a shell script on the PATH. `cp` writes it, since a file that a forking process has open cannot be run.
    pub fn install_script(&self, name: &str, script: &str) {
        self.write("script", format!("#!{}\n{script}\n", self.bin("sh").display()));
        fs::set_permissions(self.work().join("script"), fs::Permissions::from_mode(0o755)).unwrap();
        assert!(self.command("cp").args(["script", "copy"]).status().unwrap().success());
        fs::rename(self.work().join("copy"), self.bin(name)).unwrap();
    }

    pub fn list_env_vars(&self) -> [(&str, PathBuf); 3] {
        [("HOME", self.root.join("home")), ("PATH", self.root.join("bin")), ("CASTCTL_HOME", self.state())]
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin(program));
        command.env_clear().envs(self.list_env_vars()).current_dir(self.work());
        command
    }

    /// `castctl` with the words of `line`.
    pub fn castctl(&self, line: &str) -> TestCommand {
        let mut command = self.command("castctl");
        command.args(line.split_whitespace());
        TestCommand { command, input: Vec::new() }
    }

    /// A line for `sh`.
    pub fn shell(&self, line: &str) -> TestCommand {
        TestCommand { command: self.command("sh"), input: Vec::new() }.arg("-ec").arg(line)
    }

    /// `castctl` under `ulimit`.
    pub fn prepare_with_ulimit(&self, limit: &str, line: &str) -> TestCommand {
        self.shell(&format!("ulimit {limit}; exec castctl {line}"))
    }

    #[track_caller]
    pub fn run_ok(&self, line: &str) -> String {
        self.castctl(line).run().assert_success()
    }

    #[track_caller]
    pub fn run_failing(&self, line: &str) -> String {
        self.castctl(line).run().assert_exit_code(1)
    }

    #[track_caller]
    pub fn run_json(&self, line: &str) -> Value {
        self.run_ok(&format!("{line} -o json")).parse().unwrap()
    }

    /// Writes `team.yaml`, and prepares a command that reads it.
    pub fn prepare_with_manifest(&self, team: &impl Display, line: &str) -> TestCommand {
        self.write("team.yaml", team.to_string());
        self.castctl(&format!("{line} -f team.yaml"))
    }

    #[track_caller]
    pub fn apply(&self, team: &impl Display) -> String {
        self.prepare_with_manifest(team, "apply").run().assert_success()
    }

    #[track_caller]
    pub fn apply_and_wait(&self, team: &impl Display) -> String {
        self.prepare_with_manifest(team, "apply --wait").run().assert_success()
    }

    /// Applies a team that stalls, and returns the output of `apply --wait`.
    #[track_caller]
    pub fn apply_expecting_stall(&self, team: &impl Display) -> String {
        let output = self.prepare_with_manifest(team, "apply --wait").run().assert_exit_code(1);
        super::assert_contains(&output, "is stalled");
        output
    }

    /// Runs `diff -o json`, and asserts that the exit code is consistent with the output.
    #[track_caller]
    pub fn diff(&self, team: &impl Display) -> Value {
        let result = self.prepare_with_manifest(team, "diff -o json").run();
        let diff: Value = result.out.parse().unwrap_or_else(|_| panic!("{result:?}"));
        result.assert_exit_code((!diff["changes"].as_list().is_empty() || !diff["steps"].as_list().is_empty()).into());
        diff
    }

    #[track_caller]
    pub fn assert_converged(&self) {
        self.run_ok("diff -f team.yaml");
    }

    /// `NAME` in the Group `crew`, or `GROUP/NAME`.
    pub fn actor<'a>(&'a self, name: &'a str) -> Actor<'a> {
        let (group, name) = name.split_once('/').unwrap_or(("crew", name));
        Actor { sandbox: self, group, name }
    }

    #[track_caller]
    pub fn get_controller_pid(&self) -> u32 {
        self.run_json("controller status")["pid"].as_u32()
    }

    pub fn list_messages(&self) -> Value {
        self.run_json("messages --limit 100000")["items"].take()
    }

    /// Sends as the user, and returns the message's id.
    #[track_caller]
    pub fn send(&self, to: &str, text: &str) -> u32 {
        self.castctl(&format!("send {to} -o json")).input(text).run().assert_success().parse::<Value>().unwrap()["id"]
            .as_u32()
    }

    pub fn get_message(&self, id: u32) -> Value {
        self.list_messages().as_list().iter().find(|message| message["id"] == id).expect("it is stored").clone()
    }

    #[track_caller]
    pub fn wait_for_delivery(&self, id: u32, state: &str) {
        super::wait_until(&format!("message {id} is {state}"), || self.get_message(id)["delivery"] == state);
    }

    /// Asserts that message `id` is still queued after the controller reconciles the team in `team.yaml`.
    #[track_caller]
    pub fn assert_stays_queued(&self, id: u32) {
        self.run_ok("apply -f team.yaml --wait");
        self.wait_for_delivery(id, "queued");
        assert_eq!(self.get_message(id)["deliveredAt"], Value::Null);
    }

    pub fn list_processes(&self) -> Vec<u32> {
        processes::find_by_sandbox(&self.root)
    }

    /// Without the fork server, which only a controller that has started a holder has.
    pub fn count_processes(&self) -> usize {
        let is_counted = |pid: &u32| !processes::read_proc_file(*pid, "cmdline").contains("fork-server");
        self.list_processes().into_iter().filter(is_counted).count()
    }

    /// The processes whose command line contains `pattern`.
    pub fn find_processes(&self, pattern: &str) -> Vec<u32> {
        self.list_processes()
            .into_iter()
            .filter(|pid| processes::read_proc_file(*pid, "cmdline").contains(pattern))
            .collect()
    }

    /// Every regular file in the state directory, other than castctl's own executables.
    pub fn read_state_files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let (mut files, mut directories) = (Vec::new(), vec![self.state()]);
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                match entry.file_type().unwrap() {
                    kind if kind.is_dir() => directories.push(entry.path()),
                    kind if kind.is_file() && !entry.path().starts_with(self.state().join("bin")) => {
                        files.push((entry.path(), fs::read(entry.path()).unwrap_or_default()));
                    }
                    _ => {}
                }
            }
        }
        files
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if thread::panicking() {
            for line in ["get actors -o wide", "events", "messages --limit 20"] {
                let output = self.command("castctl").args(line.split(' ')).output();
                eprintln!(
                    "$ castctl {line}\n{}",
                    String::from_utf8_lossy(&output.map(|it| it.stdout).unwrap_or_default())
                );
            }
        }
        let is_cleaned_up = self.cleanup_process.wait().is_ok_and(|status| status.success());
        assert!(is_cleaned_up || thread::panicking(), "{} was not cleared up", self.root.display());
    }
}

/// A command that has not been run yet.
pub struct TestCommand {
    command: Command,
    input: Vec<u8>,
}

impl TestCommand {
    pub fn arg(mut self, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    #[track_caller]
    pub fn run(mut self) -> CommandOutput {
        let line = format!("{:?}", self.command.get_args().collect::<Vec<_>>());
        let mut child =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, (sender, finished)) = (child.stdin.take().unwrap(), mpsc::channel());
        thread::spawn(move || stdin.write_all(&self.input));
        thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        let Ok(output) = finished.recv_timeout(2 * TIMEOUT) else { panic!("{line} did not end") };
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        CommandOutput { line, code: output.status.code(), out, err }
    }
}

#[derive(Debug, serde::Deserialize)]
#[must_use = "check how it exited"]
pub struct CommandOutput {
    #[serde(default)]
    line: String,
    code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl CommandOutput {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Returns standard output followed by standard error.
    #[track_caller]
    pub fn assert_exit_code(&self, code: i32) -> String {
        let output = format!("{}{}", self.out, self.err);
        assert_eq!(self.code, Some(code), "{} said:\n{output}", self.line);
        output
    }

    /// Returns standard output.
    #[track_caller]
    pub fn assert_success(self) -> String {
        self.assert_exit_code(0);
        self.out
    }
}
