//! A controller as a node of a cluster.
//!
//! The controller runs from its own store, and so does not depend on the API server. A bridge for each
//! namespace keeps that store and the cluster alike. The bridges have their own thread, so they hold up no actor.

mod answers;
mod bridge;
mod feasibility;
mod members;
mod writer;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use castctl_api::control::Response;
use castctl_api::environment::Digester;
use castctl_api::spend::{Spend, to_utc_date};
use castctl_platform::home::Home;
use futures_util::future::select_all;
use jiff::Timestamp;
use tokio::sync::watch;

use self::bridge::Bridge;
use super::api::Api;
use super::lease::{self, MoveChecks, Report};
use super::notes::handle_note_request;
use super::{Error, NodeOptions, Result};
use crate::controller::daemon::run_with_bridge;
use crate::controller::handle::ControllerHandle;
use crate::host::tasks::run_blocking;
use crate::store::Store;

/// What the bridges share.
struct Node {
    options: NodeOptions,
    /// Stands for this state directory.
    holder: String,
    home: Home,
    digester: Digester,
    api: Api,
    controller: ControllerHandle,
}

/// As [`run_controller`](crate::controller::daemon::run_controller), as a node.
pub async fn run_node(home: &Home, detached: bool, options: NodeOptions) -> castctl_api::Result<()> {
    let info = options.to_info();
    run_with_bridge(home, detached, Some(info), |host, controller| async move {
        run_bridges(options, host.home.clone(), host.digester, controller).await.into()
    })
    .await
}

/// Serves the namespaces, and returns only if it cannot continue.
async fn run_bridges(options: NodeOptions, home: Home, digester: Digester, controller: ControllerHandle) -> Error {
    let bridges = async move || {
        let api = Api::connect(&options.target).await?;
        let node = Rc::new(Node { holder: digester.digest("node"), options, home, digester, api, controller });
        let mut bridges = Vec::new();
        tokio::task::spawn_local(serve_notes(node.clone()));
        for namespace in &node.options.namespaces {
            let (store, in_step) = (Store::open(&node.home)?, Rc::new(Cell::new(false)));
            let (sender, receiver) = watch::channel(MoveChecks::new());
            tokio::task::spawn_local(renew_lease_periodically(
                node.clone(),
                namespace.clone(),
                store,
                in_step.clone(),
                receiver,
            ));
            bridges.push(Box::pin(Bridge::new(node.clone(), namespace, in_step, sender)?.run()));
        }
        Result::Ok(select_all(bridges).await.0)
    };
    match run_blocking(move || castctl_platform::executor::block_on(bridges())).await {
        Ok(Ok(error) | Err(error)) => error,
        Err(error) => Error::Conflict(format!("cannot start the bridge to the cluster: {error}")),
    }
}

async fn serve_notes(node: Rc<Node>) {
    while let Some((request, responder)) = node.controller.receive_note_request().await {
        let api = node.api.clone();
        tokio::task::spawn_local(async move {
            let _ = responder.send(handle_note_request(&api, &request).await.map(Response::Notes));
        });
    }
}

/// Renews the Lease three times in its duration, and soon after any spending or a change to `move_checks`.
async fn renew_lease_periodically(
    node: Rc<Node>,
    namespace: String,
    store: Store,
    in_step: Rc<Cell<bool>>,
    mut move_checks: watch::Receiver<MoveChecks>,
) {
    const AT_MOST_EVERY: Duration = Duration::from_millis(500);
    let NodeOptions { name, labels, lease: duration, .. } = &node.options;
    let (id, mut changes) = (lease::id(&namespace, name), node.controller.subscribe());
    let (mut reported, mut due, mut last_error) = (Report::default(), Instant::now(), None);
    loop {
        let today = to_utc_date(Timestamp::now());
        let spent =
            store.get_own_spend(&namespace, today).ok().filter(|it| *it != Spend::default()).map(|it| (today, it));
        let moves = move_checks.borrow_and_update().clone();
        let telegram = store.list_bridge_conditions().ok().and_then(|mut conditions| conditions.remove(&namespace));
        let report = Report {
            version: env!("CARGO_PKG_VERSION").into(),
            labels: labels.clone(),
            daily_spend: spent,
            moves,
            telegram,
        };
        // A node that cannot record or report what it sees must not vouch for its statuses.
        if (Instant::now() >= due || report != reported) && in_step.get() && node.controller.is_healthy().await {
            match lease::renew(&node.api, &id, &node.holder, *duration, &report).await {
                Ok(()) => (reported, due, last_error) = (report, Instant::now() + *duration / 3, None),
                Err(Error::Refused(_, cause)) if last_error.as_ref() != Some(&cause) => {
                    tracing::warn!(namespace, "cannot renew the Lease: {}", last_error.insert(cause));
                }
                Err(_) => {}
            }
        }
        tokio::time::sleep(AT_MOST_EVERY).await;
        tokio::select! {
            _ = tokio::time::timeout_at(due.into(), changes.recv()) => {}
            Ok(()) = move_checks.changed() => {}
        }
        changes = changes.resubscribe();
    }
}
