//! What a caller inside an actor may do. The user may do everything.

use castctl_api::{Result, ensure};
use castctl_schema::resolve::GroupResolver;
use castctl_schema::{Key, Objects};

/// Fails unless `actor` has `canManage`.
pub fn authorize_management(objects: &Objects, actor: &Key) -> Result<()> {
    let team = GroupResolver::new(objects, &actor.namespace);
    let can_manage = team.and_then(|team| team.merge_fields(team.get_actor(&actor.name)?).can_manage);
    ensure!(
        can_manage == Some(true),
        Forbidden,
        "{actor} may read and use the mailbox, but not change things or attach; that needs `canManage: true`"
    );
    Ok(())
}

/// Fails if `actor` uses the mailbox under another name.
pub fn authorize_sender(actor: &Key, sender: &Key) -> Result<()> {
    ensure!(
        actor == sender,
        Forbidden,
        "{actor} may not use the mailbox as `{}` of `{}`",
        sender.name,
        sender.namespace
    );
    Ok(())
}
