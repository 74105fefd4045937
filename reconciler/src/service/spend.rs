//! Sums one day's spend by Group.

use std::collections::BTreeMap;

use castctl_api::spend::{ActorSpend, GroupSpend, Spend};
use castctl_schema::resolve::Metered;
use castctl_schema::{Key, Objects};

use crate::model::desired::resolve_actors;

/// Each Group lists its current actors, and any other that has a row in `rows`.
pub(super) fn summarize_spend(objects: &Objects, rows: Vec<(Key, Spend)>) -> Vec<GroupSpend> {
    let rows: BTreeMap<_, _> = rows.into_iter().collect();
    let mut groups = Vec::new();
    for (group, spec) in objects.iter().filter_map(|(key, object)| Some((&key.name, object.group()?))) {
        let mut metering: BTreeMap<_, _> =
            Key::range_in_namespace(&rows, group).map(|(key, _)| (key.clone(), None)).collect();
        let desired = resolve_actors(objects, group).into_iter();
        metering.extend(desired.map(|(key, desired)| (key, desired.actor().map(|actor| actor.metered()))));
        let (mut total, mut actors) = (Spend::default(), Vec::new());
        for (key, metered) in metering {
            let spend = rows.get(&key).copied().unwrap_or_default();
            total += spend;
            actors.push(ActorSpend {
                name: key.name,
                tokens: (spend.tokens > 0 || metered != Some(Metered::Nothing)).then_some(spend.tokens),
                usd: (spend.usd > 0.0 || metered == Some(Metered::TokensAndCost)).then_some(spend.usd),
            });
        }
        groups.push(GroupSpend {
            namespace: group.clone(),
            total,
            budget: spec.budget.clone().unwrap_or_default(),
            actors,
        });
    }
    groups
}
