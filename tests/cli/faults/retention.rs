//! Data that grows over time is bounded, as docs/limits.md specifies.

use std::fs;

use castctl_api::change::Provenance;
use castctl_api::event::Event;
use castctl_platform::home::Home;
use castctl_reconciler::store::{Durability, Store};
use castctl_schema::{Key, Objects};

use super::read_inbox;
use crate::support::*;

#[test]
fn only_the_latest_events_and_revisions_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&Home::locate(Some(directory.path().into())).unwrap()).unwrap();
    let fill = |store: &Store| {
        (1..=20_005).try_for_each(|n| store.add_event(&Event::normal(store.now(), &Key::group("crew"), n, "")))?;
        (1..=105).try_for_each(|_| store.add_revision("crew", &Objects::default(), &Provenance::default()))
    };
    store.run_transaction(Durability::Written, fill).unwrap();
    let (events, revisions) = (store.list_events(0, None, None).unwrap(), store.list_revisions("crew").unwrap());
    assert_eq!((events.len(), events[0].1.reason.as_str()), (20_000, "6"));
    assert_eq!((revisions.len(), revisions[0].number), (100, 6));
}

#[test]
fn read_messages_expire_after_ninety_days_and_unread_messages_are_kept() {
    let sandbox = Sandbox::with(&Team::of_one(""));
    let (old, recent) = (sandbox.send("ann", "old"), sandbox.send("ann", "recent"));
    read_inbox(sandbox.actor("ann"));
    let unread = sandbox.send("ann", "unread");
    sandbox.run_ok("controller stop");
    let store = rusqlite::Connection::open(sandbox.state().join("state.db")).unwrap();
    for (id, days) in [(old, 91), (recent, 89), (unread, 999)] {
        let sql = "UPDATE deliveries SET stored_at = stored_at - ?1, read_at = read_at - ?1 WHERE message = ?2";
        store.execute(sql, (days * 86_400_000_000_i64, id)).unwrap();
    }
    sandbox.run_ok("controller start");
    assert_eq!(sandbox.list_messages().collect_field("text"), ["recent", "unread"]);
    assert_eq!(store.query_row("SELECT count(*) FROM messages", (), |row| row.get(0)), Ok(2));
}

#[test]
fn the_controllers_log_and_a_transcript_are_rotated_and_one_old_file_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.run_ok("controller start");
    sandbox.run_ok("controller stop");
    let logs = [("controller.log", 2 << 20), ("actors/crew/ann/transcript.log", 4 << 20)];
    let path = |name: &str, suffix: &str| sandbox.state().join(format!("{name}{suffix}"));
    for (name, limit) in logs {
        sandbox.write(path(name, ""), "x".repeat(limit + 1));
        sandbox.write(path(name, ".1"), "older");
    }
    sandbox.apply_and_wait(&Team::of_one(&format!("transcript: true, {}", format_script("flood lines 8"))));
    for (name, limit) in logs {
        wait_until("the full file is put aside", || sandbox.read(path(name, ".1")).len() > limit);
        wait_until("a new one is begun", || fs::metadata(path(name, "")).is_ok_and(|it| it.len() < 1 << 20));
        wait_until("the older one is gone", || !path(name, ".2").exists());
    }
}
