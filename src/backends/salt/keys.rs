//! Reading and changing the master's minion keys, always by exact id.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Pair, Salt};
use crate::domain::text::joined;
use crate::domain::{Problem, Result};
use crate::secrets::hashing::sha256;

/// The master tries each pattern on each key, so past this many it is quicker to read them all.
const MOST_PATTERNS: usize = 100;

/// The master's lists. An id is in at most one of the first three, and may be in the last as well.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum List {
    Accepted,
    Pending,
    Rejected,
    /// Keys that came under an id that was taken.
    Denied,
}

impl List {
    const ALL: [Self; 4] = [Self::Accepted, Self::Pending, Self::Rejected, Self::Denied];

    fn name(self) -> &'static str {
        match self {
            Self::Accepted => "minions",
            Self::Pending => "minions_pre",
            Self::Rejected => "minions_rejected",
            Self::Denied => "minions_denied",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    pub list: List,
    pub fingerprint: String,
    pub is_pem: bool,
}

/// By id, each in the order of the lists.
pub type Keys = BTreeMap<String, Vec<Key>>;

pub fn to_pem(key: &pem::Pem) -> String {
    pem::encode_config(key, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

/// As `salt-call key.finger` prints it on the minion; the master's own form differs between versions.
/// The PEM is laid out anew first, so that its line ends make no difference.
pub fn fingerprint(public_key: &str) -> String {
    let body = pem::parse(public_key)
        .map(|key| to_pem(&key).split_inclusive('\n').filter(|line| !line.starts_with("-----")).collect::<String>());
    let digits = sha256(body.as_deref().unwrap_or(public_key).as_bytes());
    joined((0..digits.len()).step_by(2).map(|at| &digits[at..at + 2]), ":")
}

/// The glob that matches this id alone.
fn literal(id: &str) -> String {
    id.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() }).collect()
}

impl Salt {
    async fn keys_of(&self, ids: &[&str]) -> Result<Keys> {
        let patterns: Vec<String> =
            if ids.len() > MOST_PATTERNS { vec!["*".into()] } else { ids.iter().map(|id| literal(id)).collect() };
        let (printed, mut keys) = (self.http.wheel("key.print", json!({"match": patterns})).await?, Keys::new());
        for (list, id) in List::ALL.into_iter().flat_map(|list| ids.iter().map(move |id| (list, *id))) {
            // Several denied keys come as a list.
            let found = &printed[list.name()][id];
            let texts = found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice);
            for text in texts.iter().filter_map(Value::as_str) {
                let key = Key { list, fingerprint: fingerprint(text), is_pem: pem::parse(text).is_ok() };
                keys.entry(id.into()).or_default().push(key);
            }
        }
        Ok(keys)
    }

    pub(super) async fn keys_under(&self, id: &str) -> Result<Vec<Key>> {
        Ok(self.keys_of(&[id]).await?.remove(id).unwrap_or_default())
    }

    /// All keys under the ids that have a pending or a denied one.
    pub(super) async fn undecided(&self) -> Result<Keys> {
        let lists = self.http.wheel("key.list_all", json!({})).await?;
        let listed = [List::Pending, List::Denied].into_iter().filter_map(|list| lists[list.name()].as_array());
        let mut ids: Vec<&str> = listed.flatten().filter_map(Value::as_str).collect();
        ids.sort_unstable();
        ids.dedup();
        if ids.is_empty() { Ok(Keys::new()) } else { self.keys_of(&ids).await }
    }

    /// Only the `_dict` functions take an id literally. They do not check that it is in `list`.
    pub(super) async fn change(&self, verb: &str, list: List, id: &str) -> Result<()> {
        let mut arguments = json!({"match": {list.name(): [id]}});
        if (verb, list) == ("accept", List::Denied) {
            arguments["include_denied"] = true.into();
        }
        self.http.wheel(&format!("key.{verb}_dict"), arguments).await.map(drop)
    }

    /// Has the master make a pair and accept it. `id` must be free, and one that the master leaves as it is.
    pub async fn generate(&self, id: &str) -> Result<Pair> {
        let made = self.http.wheel("key.gen_accept", json!({"id_": id})).await?;
        let (Some(private), Some(public)) = (made["priv"].as_str(), made["pub"].as_str()) else {
            return Err(Problem::refused(format!(
                "the Salt master made no pair, since another key has just taken {id}"
            )));
        };
        Ok(Pair { private: private.into(), public: public.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_key_has_one_fingerprint_however_its_lines_end() {
        let body = format!("{}\nQUJD\n", "A".repeat(64));
        let key = format!("-----BEGIN PUBLIC KEY-----\n{body}-----END PUBLIC KEY-----\n");
        assert_eq!(fingerprint(&key).replace(':', ""), sha256(body.as_bytes()));
        for form in [key.replace('\n', "\r\n"), key.trim_end().into(), format!("\n{key}\n")] {
            assert_eq!(fingerprint(&form), fingerprint(&key), "{form:?}");
        }
        assert_ne!(fingerprint(&key.replace("QUJD", "QUJE")), fingerprint(&key));
    }
}
