//! What each actor has spent, by day in UTC.

use castctl_api::spend::Spend;
use castctl_schema::Key;
use jiff::civil::Date;

use super::{Result, Store, decode_actor_key};

impl Store {
    pub fn add_spend(&self, actor: &Key, day: Date, spend: Spend) -> Result<()> {
        let sql = "INSERT INTO usage VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens, usd = usd + excluded.usd";
        self.execute_sql(sql, (day.to_string(), &actor.namespace, &actor.name, spend.tokens.cast_signed(), spend.usd))
            .map(drop)
    }

    /// Records all that the actors of `group` on another node have spent, as the actor `@NODE`.
    pub fn set_node_spend(&self, group: &str, node: &str, day: Date, spend: Spend) -> Result<()> {
        let values = (day.to_string(), group, node, spend.tokens.cast_signed(), spend.usd);
        self.execute_sql("REPLACE INTO usage VALUES (?, ?, '@' || ?, ?, ?)", values).map(drop)
    }

    /// What this machine's actors of `group` have spent on `day`.
    pub fn get_own_spend(&self, group: &str, day: Date) -> Result<Spend> {
        let mut total = Spend::default();
        let own = |key: &Key| key.namespace == group && !key.name.starts_with('@');
        self.get_spend(day)?.into_iter().filter(|(key, _)| own(key)).for_each(|(_, spend)| total += spend);
        Ok(total)
    }

    /// Each actor's spend on `day`.
    pub fn get_spend(&self, day: Date) -> Result<Vec<(Key, Spend)>> {
        self.query_rows("SELECT namespace, name, tokens, usd FROM usage WHERE day = ?", [day.to_string()], |row| {
            Ok((decode_actor_key(row)?, Spend { tokens: row.get::<_, i64>(2)?.cast_unsigned(), usd: row.get(3)? }))
        })
    }
}
