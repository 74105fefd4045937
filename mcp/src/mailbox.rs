//! The mailbox as an MCP server on standard input and output.
//!
//! It keeps no connection to the controller, so a restart of the controller does not affect it. The sender of a message
//! is the actor that this process runs in, never an argument.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use castctl_api::caller::CallerIdentity;
use castctl_api::holder::{Request, Response};
use castctl_api::mailbox::{Message, SendRequest};
use castctl_api::{Result, ensure, error, mcp};
use castctl_client::{Client, ReadOptions, Unread};
use castctl_platform::holder;
use castctl_platform::home::Home;
use castctl_platform::sys::stdio::close_stderr;
use castctl_schema::text::truncate_line;
use castctl_schema::{CASTCTL, Key};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, JsonObject, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, RequestId, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::RwLock;

use crate::arguments::parse_arguments;
use crate::receipts::Receipts;
use crate::{merge_tools, work_tools};

/// The size is limited because CLIs truncate long tool results.
const READ_PAGE: ReadOptions = ReadOptions { max_count: 20, max_bytes: 8 << 10, wait: false };
const PEEK_PAGE: ReadOptions = ReadOptions { max_bytes: usize::MAX, ..READ_PAGE };
const PREVIEW_BYTES: usize = 200;
const BUFFER_BYTES: usize = 64 << 10;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SendArguments {
    to: String,
    text: String,
    reply_to: Option<i64>,
    mail: Option<bool>,
}

#[derive(Deserialize)]
struct AckArguments {
    ids: Vec<i64>,
}

#[derive(Deserialize)]
struct CompleteArguments {
    turn: i64,
    reply: Option<String>,
}

fn encode_messages(unread: &Unread, format_text: impl Fn(&str) -> String) -> Value {
    let encode = |Message { id, from, reply_to, text, .. }: &Message| json!({"id": id, "from": from, "reply_to": reply_to, "text": format_text(text)});
    unread.messages.iter().map(encode).collect()
}

#[derive(Clone)]
pub(crate) struct Mailbox {
    client: Client,
    /// None outside an actor, where there are no tools.
    caller: Option<CallerIdentity>,
    instructions: String,
    extra_tools: Vec<String>,
    /// Nothing is typed for this MCP client, so it requests its turns.
    is_pulling: bool,
    /// None over HTTP, where the messages are marked as read when the response is built.
    receipts: Option<Receipts>,
    /// Each call in progress holds a read lock.
    calls: Arc<RwLock<()>>,
}

impl Mailbox {
    pub async fn new(client: &Client, home: &Home, caller: Option<CallerIdentity>, is_pulling: bool) -> Self {
        let query_holder = async |request| holder::send_request(home, &caller.as_ref()?.actor, &request).await.ok();
        let (instructions, extra_tools) =
            tokio::join!(query_holder(Request::GetInstructions), query_holder(Request::ListExtraTools));
        Self {
            client: client.clone(),
            instructions: if let Some(Response::Text(text)) = instructions { text } else { String::new() },
            extra_tools: if let Some(Response::Names(names)) = extra_tools { names } else { Vec::new() },
            caller,
            is_pulling,
            receipts: None,
            calls: Arc::default(),
        }
    }

    /// The oldest unread message. None if there is none within `seconds`.
    async fn wait_for_turn(&self, seconds: u64) -> Result<Option<Message>> {
        let peek = self.client.peek_inbox(ReadOptions { max_count: 1, wait: true, ..PEEK_PAGE });
        let unread = tokio::time::timeout(Duration::from_secs(seconds.clamp(1, 300)), peek).await;
        Ok(unread.ok().transpose()?.and_then(|mut unread| unread.messages.pop()))
    }

    async fn send_message(&self, actor: &Key, request: SendRequest) -> Result<Value> {
        let sent = self.client.send_message(actor.clone(), request).await?;
        Ok(json!({"id": sent.id, "stored_for": sent.recipients}))
    }

    async fn acknowledge_messages(&self, actor: &Key, ids: Vec<i64>) -> Result<Value> {
        self.client.acknowledge_messages(actor.clone(), ids).await.map(|()| json!({"ok": true}))
    }

    /// Only the current turn can be completed, so a repeated call sends no second reply.
    async fn complete_turn(&self, actor: &Key, CompleteArguments { turn, reply }: CompleteArguments) -> Result<Value> {
        let current = self.wait_for_turn(1).await?.filter(|message| message.id == turn);
        ensure!(current.is_some(), Conflict, "turn {turn} is not yours to complete, or is complete");
        match current.map(|message| message.from).filter(|from| from != CASTCTL).zip(reply) {
            Some((from, reply)) => self.send_message(actor, SendRequest::new(from, reply, false, Some(turn))).await,
            None => self.acknowledge_messages(actor, vec![turn]).await,
        }
    }

    async fn read_inbox(&self, request_id: RequestId) -> Result<Value> {
        let encode = |unread: &Unread| json!({"messages": encode_messages(unread, str::to_owned), "unread": unread.omitted_count()});
        let Some(receipts) = &self.receipts else { return self.client.read_inbox(READ_PAGE, encode).await };
        let unread = self.client.peek_inbox(READ_PAGE).await?;
        if !unread.messages.is_empty() {
            receipts.add_receipt(request_id, unread.messages.iter().map(|message| message.id).collect());
        }
        Ok(encode(&unread))
    }

    async fn run_tool(&self, actor: &Key, request_id: RequestId, name: &str, arguments: JsonObject) -> Result<Value> {
        let is_extra = self.extra_tools.iter().any(|extra| extra == name);
        match name {
            "team" => Ok(json!(self.client.get_team(actor.clone()).await?)),
            "send" => {
                let SendArguments { to, text, reply_to, mail } = parse_arguments(arguments)?;
                self.send_message(actor, SendRequest::new(to, text, mail.unwrap_or(false), reply_to)).await
            }
            "inbox_peek" => {
                let unread = self.client.peek_inbox(PEEK_PAGE).await?;
                let messages = encode_messages(&unread, |text| truncate_line(text, PREVIEW_BYTES));
                Ok(json!({"messages": messages, "unread": unread.total_count}))
            }
            "inbox_read" => self.read_inbox(request_id).await,
            "inbox_ack" => self.acknowledge_messages(actor, parse_arguments::<AckArguments>(arguments)?.ids).await,
            "merge_request" if is_extra => merge_tools::request_merge(&self.client, actor, arguments).await,
            "merge_review" if is_extra => merge_tools::review_merge(&self.client, actor, arguments).await,
            "read_changes" if is_extra => {
                self.client.machine()?.read_changes(&actor.namespace, parse_arguments(arguments)?).await
            }
            "wait_next_turn" if self.is_pulling => {
                let seconds = arguments.get("timeout_seconds").and_then(Value::as_u64).unwrap_or(25);
                Ok(self.wait_for_turn(seconds).await?.map_or(json!({"turn": null}), |message| {
                    json!({"turn": message.id, "from": message.from, "reply_to": message.reply_to, "text": message.text})
                }))
            }
            "complete_turn" if self.is_pulling => self.complete_turn(actor, parse_arguments(arguments)?).await,
            _ => {
                let result = work_tools::run_tool(&self.client, actor, name, arguments).await?;
                result.ok_or_else(|| error!(NotFound, "there is no tool `{name}`"))
            }
        }
    }
}

impl ServerHandler for Mailbox {
    fn get_info(&self) -> ServerConfig {
        let mut config = mcp::describe_server(&self.instructions);
        config["protocolVersion"] = json!(ProtocolVersion::default());
        serde_json::from_value(config).expect("it is the result of `initialize`")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.caller.iter().flat_map(|_| mcp::list_tools(self.is_pulling, &self.extra_tools));
        Ok(ListToolsResult::with_all_items(serde_json::from_value(tools.collect()).expect("they are tools")))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = self
            .caller
            .as_ref()
            .ok_or_else(|| ErrorData::invalid_params("castctl offers no tools outside an actor", None))?;
        let _call = self.calls.read().await;
        Ok(match self.run_tool(&caller.actor, context.id, &request.name, request.arguments.unwrap_or_default()).await {
            Ok(result) => CallToolResult::success(vec![ContentBlock::text(result.to_string())]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
        .into())
    }
}

/// What the shim's flags in [`mcp`] select.
#[derive(Clone, Copy, Default)]
pub struct SessionOptions {
    pub is_on_demand: bool,
    pub is_resumed: bool,
}

/// Serves until the MCP client closes the connection.
pub async fn serve(client: &Client, options: SessionOptions) -> Result<()> {
    serve_caller(client, &client.get_home()?, client.identify_caller(), options).await
}

pub(crate) async fn serve_caller(
    client: &Client,
    home: &Home,
    caller: Option<CallerIdentity>,
    options: SessionOptions,
) -> Result<()> {
    let (receipts, (writer, output)) = (Receipts::default(), tokio::io::duplex(BUFFER_BYTES));
    let mailbox =
        Mailbox { receipts: Some(receipts.clone()), ..Mailbox::new(client, home, caller.clone(), false).await };
    let actor = caller.as_ref().map(|it| &it.actor);
    let forward = async { Ok(receipts.forward_output(output, options.is_resumed, client, actor).await?) };
    let input = open_input(mailbox.calls.clone(), options.is_on_demand);
    tokio::try_join!(Box::pin(run_service(mailbox, home, input, writer)), forward).map(drop)
}

/// Standard input, whose end is withheld while a call is in progress. The library would cancel that call after 5 s.
fn open_input(calls: Arc<RwLock<()>>, is_on_demand: bool) -> DuplexStream {
    let (mut writer, input) = tokio::io::duplex(BUFFER_BYTES);
    tokio::spawn(async move {
        let (mut stdin, mut buffer) = (tokio::io::stdin(), vec![0; BUFFER_BYTES]);
        loop {
            match tokio::time::timeout(if is_on_demand { IDLE_TIMEOUT } else { Duration::MAX }, stdin.read(&mut buffer))
                .await
            {
                Ok(Ok(length @ 1..)) => drop(writer.write_all(&buffer[..length]).await),
                Ok(_) => break,
                Err(_) if calls.try_write().is_ok() => drop(close_stderr()),
                Err(_) => {}
            }
        }
        drop(calls.write().await);
    });
    input
}

async fn run_service(mailbox: Mailbox, home: &Home, input: DuplexStream, writer: DuplexStream) -> Result<()> {
    let caller = mailbox.caller.clone();
    let service = match mailbox.serve((input, writer)).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        other => other.map_err(io::Error::other)?,
    };
    let report_handshake = async {
        let CallerIdentity { actor, launch } = caller?;
        holder::open(home, &actor, &Request::Handshake { launch }).await.ok()?
    };
    tokio::select! {
        ended = service.waiting() => Ok(ended.map(drop).map_err(io::Error::other)?),
        never = async { report_handshake.await; std::future::pending().await } => never,
    }
}
