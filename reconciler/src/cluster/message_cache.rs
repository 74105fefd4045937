//! The Messages of one namespace, as the API server was last seen to hold them.
//!
//! A Message object carries one message, and in `batch` those that follow it. Its name is the number of the first.
//! `batch` is JSON text, which the API server does not parse or check at each write.

use std::collections::BTreeMap;

use castctl_schema::{BATCH_FIELD, MessageSpec, MessageStatus};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// It exceeds every name. It is added to a number that another object has taken, which a writer causes if it has missed
/// a batch.
const COLLISION_OFFSET: i64 = 10_i64.pow(15);

/// One that cannot be read has no recipients, and only takes up its number.
pub(super) struct CachedMessage {
    pub spec: MessageSpec,
    pub status: MessageStatus,
    /// The name of its object.
    pub object: i64,
    /// Every recipient has read it.
    pub is_read: bool,
}

pub(super) struct MessageObject {
    pub version: String,
    pub numbers: Vec<i64>,
}

#[derive(Default)]
pub(super) struct MessageCache {
    pub by_number: BTreeMap<i64, CachedMessage>,
    /// By name.
    pub objects: BTreeMap<i64, MessageObject>,
}

/// The spec or status of an object, from that of each of its messages.
pub(super) fn encode_batch(items: &[impl Serialize]) -> Value {
    let mut value = json!(items[0]);
    if items.len() > 1 {
        value[BATCH_FIELD] = json!(items[1..]).to_string().into();
    }
    value
}

fn decode_batch<T: DeserializeOwned + Default>(value: &Value) -> Vec<T> {
    let following: Option<Vec<Value>> = value[BATCH_FIELD].as_str().and_then(|text| serde_json::from_str(text).ok());
    [value].into_iter().chain(following.iter().flatten()).map(|item| T::deserialize(item).unwrap_or_default()).collect()
}

/// The API server does not check a batch, and names are typed into terminals.
fn is_valid(spec: &MessageSpec) -> bool {
    spec.to.iter().chain([&spec.from]).all(|name| castctl_schema::is_dns_label(name)) && !spec.token.is_empty()
}

impl MessageCache {
    pub fn get_next_number(&self) -> i64 {
        let last_number = self.by_number.range(..COLLISION_OFFSET).next_back().map(|(number, _)| number);
        last_number.max(self.objects.keys().next_back()).unwrap_or(&0) + 1
    }

    pub fn remove_object(&mut self, name: i64) -> BTreeMap<i64, CachedMessage> {
        let numbers = self.objects.remove(&name).into_iter().flat_map(|object| object.numbers);
        numbers.filter_map(|number| self.by_number.remove_entry(&number)).collect()
    }

    /// Returns the numbers of the messages that are new or have changed.
    pub fn put_object(&mut self, name: i64, version: String, created_at: Option<Timestamp>, data: &Value) -> Vec<i64> {
        let (earlier, mut statuses) = (self.remove_object(name), decode_batch(&data["status"]).into_iter());
        let (mut object, mut changed) = (MessageObject { version, numbers: Vec::new() }, Vec::new());
        for (mut number, spec) in (name..).zip(decode_batch(&data["spec"])) {
            let mut spec = Some(spec).filter(is_valid).unwrap_or_default();
            spec.sent_at = spec.sent_at.or(created_at);
            let status: MessageStatus = statuses.next().unwrap_or_default();
            while self.by_number.contains_key(&number) {
                number += COLLISION_OFFSET;
            }
            if earlier.get(&number).is_none_or(|old| (&old.spec, &old.status) != (&spec, &status)) {
                changed.push(number);
            }
            let is_read = spec.to.iter().all(|to| status.is_read_by(to));
            self.by_number.insert(number, CachedMessage { spec, status, object: name, is_read });
            object.numbers.push(number);
        }
        self.objects.insert(name, object);
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put_messages(cache: &mut MessageCache, name: i64, texts: &[&str]) -> Vec<i64> {
        let specs: Vec<_> =
            texts.iter().map(|text| json!({"token": text, "from": "ann", "to": ["bob"], "text": text})).collect();
        cache.put_object(name, String::new(), None, &json!({"spec": encode_batch(&specs)}))
    }

    #[test]
    fn a_batch_takes_consecutive_numbers() {
        let mut cache = MessageCache::default();
        assert_eq!(put_messages(&mut cache, 1, &["a", "b", "c"]), [1, 2, 3]);
        assert_eq!((cache.get_next_number(), &*cache.by_number[&3].spec.text), (4, "c"));
        assert!(put_messages(&mut cache, 1, &["a", "b", "c"]).is_empty());
        assert_eq!((cache.remove_object(1).len(), cache.by_number.len()), (3, 0));
    }

    #[test]
    fn an_object_that_overlaps_a_batch_replaces_no_message() {
        for names in [[1, 2], [2, 1]] {
            let mut cache = MessageCache::default();
            for name in names {
                put_messages(&mut cache, name, if name == 1 { &["a", "b", "c"] } else { &["late"] });
            }
            let mut texts: Vec<_> = cache.by_number.values().map(|message| &message.spec.text).collect();
            texts.sort();
            assert_eq!(texts, ["a", "b", "c", "late"]);
            assert_eq!(cache.get_next_number(), 4);
        }
    }
}
