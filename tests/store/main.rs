//! What a released format stored opens, whole, in this version.

use castctl_api::event::Event;
use castctl_api::watch::Change;
use castctl_platform::home::Home;
use castctl_reconciler::model::desired::resolve_actors;
use castctl_reconciler::store::Store;
use castctl_schema::Key;

fn restore(dump: &str) -> (tempfile::TempDir, Home) {
    let directory = tempfile::tempdir().unwrap();
    let home = Home::locate(Some(directory.path().into())).unwrap();
    let store = rusqlite::Connection::open(home.store()).unwrap();
    store.execute_batch(&format!("PRAGMA foreign_keys = OFF; {dump}")).unwrap();
    (directory, home)
}

#[test]
fn reading_an_older_format_leaves_it_as_it_is() {
    let (_directory, home) = restore(include_str!("format-1.sql"));
    let before = std::fs::read(home.store()).unwrap();
    assert_eq!(Store::read(&home).unwrap().list_messages(None, None, 0, 10).unwrap().len(), 3);
    assert!(std::fs::read(home.store()).unwrap() == before);
}

#[test]
fn format_2_keeps_a_nodes_placements_and_unpublished_mail() {
    let (_directory, home) = restore(include_str!("format-2.sql"));
    let lead = Key::actor("web", "lead");

    for open in [Store::read, Store::open] {
        let store = open(&home).unwrap();
        let objects = store.list_objects(None).unwrap();
        let desired = resolve_actors(&objects, "web");
        assert_eq!(desired.keys().collect::<Vec<_>>(), [&lead]);
        assert_eq!(
            store.get_record(&lead).unwrap().unwrap().launch.unwrap().spec,
            desired[&lead].actor().unwrap().launch
        );
        assert_eq!(objects[&Key::actor("web", "far")].placement.as_ref().unwrap().node.as_deref(), Some("b"));
        let waiting = store.find_next_unpublished("web", 0).unwrap().unwrap();
        let recipient = store.list_deliveries(waiting).unwrap().remove(0).to;
        assert_eq!(store.get_copy(waiting, &recipient).unwrap().unwrap().text, "for later");
    }
}

#[test]
fn format_1_keeps_its_specs_conversations_mail_history_and_sources() {
    let (_directory, home) = restore(include_str!("format-1.sql"));
    let lead = Key::actor("web", "lead");

    for open in [Store::read, Store::open] {
        let store = open(&home).unwrap();
        let desired = resolve_actors(&store.list_objects(None).unwrap(), "web");
        let (actor, record) = (desired[&lead].actor().unwrap(), store.get_record(&lead).unwrap().unwrap());
        assert_eq!(actor.launch.role, "Review everything.");
        assert_eq!(record.launch.unwrap().spec, actor.launch, "an upgrade would restart it");
        assert!(record.session.is_some_and(|session| session.id.is_some() && session.has_turn));
        assert_eq!(store.list_statuses().unwrap().len(), 2);
        assert_eq!(store.list_environments().unwrap()["web"].list_lost(actor), ["TOKEN"]);

        let messages = store.list_messages(None, None, 0, 10).unwrap();
        let mail: Vec<_> = messages.iter().map(|it| (it.text.as_str(), it.read_at.is_some())).collect();
        assert_eq!(mail, [("a question", true), ("an answer", false), ("for later", false)]);
        assert_eq!(store.list_objects_at("web", 1).unwrap().unwrap().len(), 4);
        assert_eq!(store.list_sources().unwrap()[0].name, "team");
        assert!(store.list_events(0, None, Some(&lead)).unwrap().iter().any(|(_, event)| event.reason == "Launching"));
    }
}

#[test]
fn unread_notices_to_the_user_are_bounded_and_the_last_says_so() {
    let (store, user) = (Store::in_memory().unwrap(), Key::actor("web", "user"));
    for index in 0..1100 {
        store.add_notice(&user, format!("notice {index}")).unwrap();
    }
    let notices = store.list_unread(&user, 0, 2000).unwrap();
    assert_eq!(notices.len(), 1000);
    assert!(notices[999].text.contains("castctl events"), "{}", notices[999].text);

    for notice in notices {
        store.mark_read(&user, notice.id).unwrap();
    }
    store.add_notice(&user, "later".into()).unwrap();
    assert_eq!(store.list_unread(&user, 0, 2000).unwrap()[0].text, "later");
}

#[test]
fn the_change_log_is_bounded_and_a_cursor_outside_it_expires() {
    let (store, key) = (Store::in_memory().unwrap(), Key::group("web"));
    let add_events =
        |count| (0..count).for_each(|_| store.add_event(&Event::normal(store.now(), &key, "Test", "")).unwrap());
    add_events(1);
    let cursor = store.get_resource_version().unwrap();
    assert_eq!(store.list_changes(cursor).unwrap().changes, Some(Vec::new()));
    add_events(10_000);
    assert_eq!(store.list_changes(cursor).unwrap().changes, Some(vec![Change::Event(key.clone())]));
    add_events(1000);
    let expired = store.list_changes(cursor).unwrap();
    assert_eq!((expired.changes, expired.resource_version), (None, store.get_resource_version().unwrap()));
    assert_eq!(Store::in_memory().unwrap().list_changes(cursor).unwrap().changes, None, "the store was replaced");
}
