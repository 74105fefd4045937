//! Marks the messages in a result of `inbox_read` as read, once that result is written to standard output.
//!
//! That happens before the line's newline is written. So a client that has died fails the write and loses no message,
//! and one that has the result never sees the same messages again.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use castctl_client::Client;
use castctl_schema::Key;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};

/// The response to a request that was cancelled is never written, so its receipt is dropped after this many others.
const MAX_PENDING_RECEIPTS: usize = 64;

#[derive(Deserialize)]
struct ResponseHeader {
    id: RequestId,
}

/// The ids of the messages in the response to a request.
type Receipt = (RequestId, Vec<i64>);

/// The receipts of the responses that are yet to be written.
#[derive(Clone, Default)]
pub(crate) struct Receipts(Arc<Mutex<VecDeque<Receipt>>>);

impl Receipts {
    pub fn add_receipt(&self, request: RequestId, message_ids: Vec<i64>) {
        let mut pending = self.0.lock();
        pending.truncate(MAX_PENDING_RECEIPTS);
        pending.push_front((request, message_ids));
    }

    fn take_receipt(&self, line: &str) -> Option<Vec<i64>> {
        let mut pending = Some(self.0.lock()).filter(|pending| !pending.is_empty())?;
        let ResponseHeader { id } = serde_json::from_str(line).ok()?;
        let index = pending.iter().position(|(request, _)| *request == id)?;
        pending.remove(index).map(|(_, message_ids)| message_ids)
    }

    /// Copies the server's `output` to standard output, until it ends.
    pub async fn forward_output(
        &self,
        output: impl AsyncRead + Unpin,
        skips_first_line: bool,
        client: &Client,
        actor: Option<&Key>,
    ) -> io::Result<()> {
        let (mut lines, mut stdout) = (BufReader::new(output).lines(), tokio::io::stdout());
        if skips_first_line {
            lines.next_line().await?;
        }
        while let Some(mut line) = lines.next_line().await? {
            if let Some((message_ids, actor)) = self.take_receipt(&line).zip(actor) {
                stdout.write_all(std::mem::take(&mut line).as_bytes()).await?;
                stdout.flush().await?;
                // After a failure they stay unread, and are returned again.
                let _ = client.acknowledge_messages(actor.clone(), message_ids).await;
            }
            stdout.write_all((line + "\n").as_bytes()).await?;
            stdout.flush().await?;
        }
        Ok(())
    }
}
