//! The mailbox's MCP server between tool calls.
//!
//! The shim answers the requests that need no store: `initialize`, `ping` and `tools/list`. For any other it starts the
//! main executable as a backend, which gets all input and writes all output until it is idle.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::{ChildStdin, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use castctl_api::caller::CallerIdentity;
use castctl_api::holder::{Request, Response};
use castctl_api::{jsonrpc, mcp};
use castctl_platform::executor::block_on;
use castctl_platform::home::Home;
use castctl_platform::{caller, executable, holder};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// The backend negotiates any other version.
const PROTOCOL_VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

/// The main executable as the backend.
struct MainServer {
    /// None once it has reported that it is idle.
    input: Arc<Mutex<Option<ChildStdin>>>,
    exit: JoinHandle<()>,
}

impl MainServer {
    /// `initialize` is the request that began the session, if there was one. `line` is the first to be answered.
    fn spawn(home: &Home, initialize: Option<&[u8]>, line: &[u8]) -> io::Result<Self> {
        let mut command = executable::build_main_command()?;
        let flags = [mcp::ON_DEMAND_FLAG].into_iter().chain(initialize.map(|_| mcp::RESUME_FLAG));
        command.arg("mcp").args(home.to_flags()).args(flags.map(|flag| format!("--{flag}")));
        let mut child =
            command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(executable::describe_main_error)?;
        let (mut input, mut errors) = child.stdin.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        // A failure shows in its exit status.
        let _ = input.write_all(&[initialize.unwrap_or_default(), line].concat());
        let input = Arc::new(Mutex::new(Some(input)));
        let shared_input = input.clone();
        let exit = thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut errors, &mut io::stderr());
            shared_input.lock().take();
            // The client must see the end of the connection, or it would wait for the responses that are lost.
            if !child.wait().is_ok_and(|status| status.success()) {
                std::process::exit(1);
            }
        })?;
        Ok(Self { input, exit })
    }

    /// False if it takes no more input.
    fn write_line(&self, line: &[u8]) -> bool {
        self.input.lock().as_mut().is_some_and(|input| input.write_all(line).is_ok())
    }

    /// Ends its input, and waits until it has written every response.
    fn finish(self) {
        self.input.lock().take();
        let _ = self.exit.join();
    }
}

struct Session {
    home: Home,
    caller: Option<CallerIdentity>,
    /// The line with the client's `initialize` request.
    initialize: Option<Vec<u8>>,
    backend: Option<MainServer>,
}

impl Session {
    fn query_holder(&self, request: &Request) -> Option<Response> {
        block_on(holder::send_request(&self.home, &self.caller.as_ref()?.actor, request)).flatten().ok()
    }

    /// None if the backend must answer.
    fn compute_result(&self, request: &Value) -> Option<Value> {
        let params = &request["params"];
        match request["method"].as_str()? {
            "initialize" if params["capabilities"].is_object() && params["clientInfo"]["version"].is_string() => {
                let version = PROTOCOL_VERSIONS.into_iter().find(|version| params["protocolVersion"] == *version)?;
                let Response::Text(instructions) = self.query_holder(&Request::GetInstructions)? else { return None };
                self.query_holder(&Request::Handshake { launch: self.caller.as_ref()?.launch.clone() });
                let mut result = mcp::describe_server(&instructions);
                result["protocolVersion"] = version.into();
                Some(result)
            }
            _ if self.initialize.is_none() => None,
            "ping" => Some(json!({})),
            "tools/list" => match self.query_holder(&Request::ListExtraTools)? {
                Response::Names(extra_tools) => Some(json!({"tools": mcp::list_tools(false, &extra_tools)})),
                _ => None,
            },
            _ => None,
        }
    }

    fn finish_backend(&mut self) {
        if let Some(backend) = self.backend.take() {
            backend.finish();
        }
    }

    fn handle_line(&mut self, line: Vec<u8>) -> io::Result<()> {
        let is_forwarded = self.backend.as_ref().is_some_and(|backend| backend.write_line(&line));
        if is_forwarded && self.initialize.is_some() {
            return Ok(());
        }
        let message: Value = serde_json::from_slice(&line).unwrap_or_default();
        if !is_forwarded {
            self.finish_backend();
            match message.get("id") {
                // With no request in progress, a notification has nothing to act on.
                None if message["method"].is_string() => {}
                Some(id) if let Some(result) = self.compute_result(&message) => {
                    io::stdout().write_all(format!("{}\n", jsonrpc::encode_response(id, Some(result))).as_bytes())?;
                }
                _ => self.backend = Some(MainServer::spawn(&self.home, self.initialize.as_deref(), &line)?),
            }
        }
        if message["method"] == "initialize" {
            self.initialize.get_or_insert(line);
        }
        Ok(())
    }
}

/// Serves until the MCP client closes the connection. `state_directory` is the `--home` flag.
pub fn serve(state_directory: Option<PathBuf>) -> io::Result<()> {
    let home = Home::locate(state_directory)?;
    let mut session = Session { caller: caller::identify_caller(&home), home, initialize: None, backend: None };
    for line in io::stdin().lock().split(b'\n') {
        session.handle_line([&line?[..], b"\n"].concat())?;
    }
    session.finish_backend();
    Ok(())
}
