//! A pseudo-terminal that simulates the user's, with one castctl command running in it.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Sandbox, wait_for_value, wait_until};

pub struct Terminal {
    master: Box<dyn MasterPty>,
    writer: Box<dyn Write>,
    child: Box<dyn Child>,
    output: Arc<Mutex<Vec<u8>>>,
    initial_modes: String,
}

fn to_pty_size(cols: u16, rows: u16) -> PtySize {
    PtySize { cols, rows, ..PtySize::default() }
}

impl Terminal {
    /// Runs `castctl` in a window of 100 by 30.
    pub fn run(sandbox: &Sandbox, line: &str) -> Self {
        let pair = native_pty_system().openpty(to_pty_size(100, 30)).unwrap();
        let initial_modes = format!("{:?}", pair.master.get_termios().unwrap());
        let mut command = CommandBuilder::new(sandbox.bin("castctl"));
        command.args(line.split(' '));
        command.cwd(sandbox.work());
        command.env_clear();
        command.env("TERM", "xterm-256color");
        for (name, value) in sandbox.list_env_vars() {
            command.env(name, value);
        }
        let child = pair.slave.spawn_command(command).unwrap();
        let (mut reader, output) = (pair.master.try_clone_reader().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let shared_output = output.clone();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                shared_output.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { writer: pair.master.take_writer().unwrap(), master: pair.master, child, output, initial_modes }
    }

    /// Attaches, and waits for the fake agent's prompt.
    #[track_caller]
    pub fn attach(sandbox: &Sandbox, arguments: &str) -> Self {
        let terminal = Self::run(sandbox, &format!("attach {arguments}"));
        terminal.wait_for_text("fake>");
        terminal
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        wait_until(&format!("the terminal shows {text:?}"), || self.output().contains(text));
    }

    pub fn send_keys(&mut self, keys: &str) {
        self.writer.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.master.resize(to_pty_size(columns, rows)).unwrap();
    }

    /// Whether echo, line editing and the rest are as before the command.
    pub fn is_restored(&self) -> bool {
        format!("{:?}", self.master.get_termios().unwrap()) == self.initial_modes
    }

    #[track_caller]
    pub fn wait_for_success(&mut self) {
        let status = wait_for_value("the command ends", || self.child.try_wait().unwrap());
        assert!(status.success(), "{status}: {}", self.output());
    }

    /// Presses Ctrl-].
    #[track_caller]
    pub fn detach(&mut self) {
        self.send_keys("\x1d");
        self.wait_for_success();
    }
}
