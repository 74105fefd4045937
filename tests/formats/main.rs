//! Every JSON format that 0.2.0 stores or sends keeps its names and values.
//!
//! Each line of a file in `released` was written by that version's serializer, with its optional fields set. A field
//! that is renamed without `#[serde(rename)]` decodes as its default, which a round trip within one build cannot show.
//! The types of `config-edit.jsonl` and `lease-report.jsonl` are private, and are tested in their modules.

use assert_json_diff::assert_json_include;
use castctl_api::environment::Environment;
use castctl_api::source::Source;
use castctl_api::{control, holder};
use castctl_reconciler::model::record::Record;
use castctl_schema::Object;
use castctl_schema::input::Input;
use castctl_schema::resolve::{GroupResolver, LaunchSpec};
use castctl_schema::status::Status;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Asserts that each line of `fixture` decodes as `T`, and that its encoding has all of the line. It may add fields.
fn assert_round_trip<T: Serialize + DeserializeOwned>(fixture: &str) {
    for line in fixture.lines() {
        let decoded: T = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        let expected: Value = serde_json::from_str(line).unwrap();
        assert_json_include!(actual: serde_json::to_value(decoded).unwrap(), expected: expected);
    }
}

/// Only a controller sent `Push`, and a holder is never newer than its controller.
#[test]
fn holder_messages_keep_their_format() {
    let requests = assert_withdrawn::<holder::Request>(include_str!("released/holder-request.jsonl"), "{\"Push\"");
    assert_round_trip::<holder::Request>(&requests);
    assert_round_trip::<holder::Response>(include_str!("released/holder-response.jsonl"));
}

/// Asserts that the one line of `fixture` that starts with `prefix` no longer decodes, and returns the other lines.
fn assert_withdrawn<T: DeserializeOwned>(fixture: &str, prefix: &str) -> String {
    let (withdrawn, others): (Vec<_>, Vec<_>) = fixture.lines().partition(|line| line.starts_with(prefix));
    let errors: Vec<_> = withdrawn.iter().filter_map(|line| serde_json::from_str::<T>(line).err()).collect();
    assert!(matches!(&errors[..], [error] if error.to_string().starts_with("unknown variant")), "{errors:?}");
    others.join("\n")
}

/// `Commit` stored objects without admission, so the controller refuses it. `Conflict` was its response. Only commands
/// sent it, and those replace a controller of another version first.
#[test]
fn control_messages_keep_their_format() {
    let requests = assert_withdrawn::<control::Request>(include_str!("released/control-request.jsonl"), "{\"Commit\"");
    let responses =
        assert_withdrawn::<control::Response>(include_str!("released/control-response.jsonl"), "\"Conflict\"");
    assert_round_trip::<control::Request>(&requests);
    assert_round_trip::<control::Response>(&responses);
}

#[test]
fn stored_documents_keep_their_format() {
    assert_round_trip::<Object>(include_str!("released/object.jsonl"));
    assert_round_trip::<Status>(include_str!("released/status.jsonl"));
    assert_round_trip::<Record>(include_str!("released/record.jsonl"));
    assert_round_trip::<Source>(include_str!("released/source.jsonl"));
    assert_round_trip::<Environment>(include_str!("released/environment.jsonl"));
}

#[test]
fn a_record_with_the_files_of_a_skill_equals_one_with_its_digest() {
    let line = include_str!("released/record.jsonl").lines().find(|line| line.contains("AA==")).unwrap();
    let released = serde_json::from_str::<Record>(line).unwrap().launch.unwrap().spec;
    let text = "{apiVersion: castctl.dev/v1, kind: Group, metadata: {name: g}, spec: {}}\n---\n\
        {apiVersion: castctl.dev/v1, kind: Actor, metadata: {name: a}, \
         spec: {runtime: claude, skills: [{name: s, binaryFiles: {run: AA==}, executables: [run]}]}}";
    let input =
        Input::from_sources(vec![castctl_schema::input::Source::new("team", None, "/work".into(), text.into())], None);
    let mut team = GroupResolver::new(&input.objects, "g").unwrap();
    let mut desired = LaunchSpec::clone(&released);
    desired.skills = team.resolve(team.get_actor("a").unwrap()).unwrap().launch.skills.clone();
    desired.role += "changed";
    assert_eq!(released.changed_fields(&desired), ["role"]);
}
