//! The requests that concern actors: the mailbox, and `restart`.

use castctl_api::mailbox::{Op, Request, Response};
use castctl_api::{Result, ensure, error};
use castctl_platform::failpoint;
use castctl_schema::Key;

use super::ActorReconciler;
use crate::kinds::context::Context;
use crate::mailbox;
use crate::model::desired::Desired;
use crate::model::record::{Record, RestartMode};
use crate::store::Durability;

impl ActorReconciler {
    pub(super) fn handle_mail(&mut self, context: &mut Context, request: &Request) -> Result<Response> {
        let remote_peers = context.store_error.is_none().then_some(&self.planner_state.remote_actors);
        failpoint::before(&context.host.home, "message");
        // The response waits for the next pass, whose sync then covers both the message and its claim.
        let response = context
            .store
            .defer_sync(|| mailbox::handle_request(&context.store, &context.objects, request, remote_peers));
        failpoint::after(&context.host.home, "message");
        let recipients = match &response {
            Ok(Response::Sent { to, .. }) => &to[..],
            Ok(Response::Unread { .. } | Response::Team(_)) => return response,
            _ => &[],
        };
        // Only a reply changes the inbox of its sender. A refusal may have stored an event about it.
        let is_plain_send = response.is_ok() && matches!(&request.op, Op::Send(message) if message.reply_to.is_none());
        for name in recipients.iter().chain((!is_plain_send).then_some(&request.caller.name)) {
            let key = Key::actor(&request.caller.namespace, name);
            self.reload_mail(context, &key);
            context.changed.insert(key);
        }
        response
    }

    pub(super) fn request_restart(&mut self, context: &Context, key: &Key, now: bool, new_session: bool) -> Result<()> {
        let existing = self.get_actor_mut(key).filter(|(actor_state, _)| actor_state.desired != Desired::Deleted);
        let (actor_state, entry) = existing.ok_or_else(|| error!(NotFound, "there is no {key}"))?;
        let actor = actor_state.desired.actor();
        let is_suspended = actor.is_some_and(|actor| actor.suspend);
        ensure!(!is_suspended, Conflict, "{key} is suspended; `castctl describe {key}` says how to start it");
        let mut record = Record { undecodable: None, ..actor_state.record.clone() };
        record.new_session |= new_session;
        // The CLI's own command starts a new conversation in the same process.
        if now || !(new_session && actor_state.can_clear_session()) {
            record.restart_requested = Some(if now { RestartMode::Now } else { RestartMode::AsConfigured });
        }
        context
            .store
            .run_transaction(Durability::Synced, |store| store.put_actor(key, &record, Some(&entry.stored_status)))?;
        (actor_state.record, actor_state.retry_state) = (record, None);
        self.invalidate_preflight(key);
        Ok(())
    }
}
