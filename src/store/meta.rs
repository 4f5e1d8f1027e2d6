//! Small values that are kept under a key, such as the time of the last sweep.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Db;
use super::value::to_json;
use crate::domain::Result;
use crate::domain::callback::CallbackId;

const NOTICED_UP_TO_KEY: &str = "noticed_up_to";

impl Db<'_> {
    /// The notices of every pending callback up to this one have been looked up.
    pub fn noticed_up_to(&self) -> Result<CallbackId> {
        Ok(self.meta(NOTICED_UP_TO_KEY)?.unwrap_or(CallbackId(0)))
    }

    pub fn set_noticed_up_to(&self, id: CallbackId) -> Result<()> {
        self.set_meta(NOTICED_UP_TO_KEY, &id)
    }

    /// A value that no longer parses counts as absent.
    pub fn meta<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let text = self.text("SELECT value FROM meta WHERE key = ?1", &[&key])?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// Saving the same value again changes no row, and so wakes nobody.
    pub fn set_meta(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO meta (key, value) VALUES (?1, ?2)
                   ON CONFLICT (key) DO UPDATE SET value = ?2 WHERE meta.value != ?2";
        self.execute_counting(sql, &[&key, &to_json(value)?]).map(drop)
    }
}
