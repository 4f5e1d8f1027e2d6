//! Reads and changes the master's minion keys, always by exact id.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Pair, Salt};
use crate::domain::text::quoted;
use crate::domain::{Problem, Result};
use crate::secrets::hashing::{sha256, sha256_in_pairs};

/// The master tries each pattern on each key, so past this many it is quicker to read them all.
const MOST_PATTERNS: usize = 100;
/// Each key that the master cannot print costs requests of its own at every poll, and anyone can send it one.
const MOST_UNPRINTABLE: usize = 20;

/// The master's lists. An id is in at most one of the first three, and may be in the last as well.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum List {
    Accepted,
    Pending,
    Rejected,
    /// Keys that were sent under an id that another key already had.
    Denied,
}

impl List {
    const ALL: [Self; 4] = [Self::Accepted, Self::Pending, Self::Rejected, Self::Denied];

    pub fn name(self) -> &'static str {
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
    /// False if the minion sent something other than a public key. `fingerprint` then only identifies that text.
    pub is_key: bool,
}

/// The keys of each minion id, in the order of [`List::ALL`].
pub type Keys = BTreeMap<String, Vec<Key>>;

pub fn to_pem(key: &pem::Pem) -> String {
    pem::encode_config(key, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

/// The fingerprint as `salt-call key.finger` prints it on the minion. The master's own form differs between versions.
///
/// Anyone can send the master any text, and its parser might find another key in that text than ours does. So this
/// accepts only one plain PEM block, with either kind of line ending.
pub fn fingerprint(text: &str) -> Option<String> {
    let block = pem::parse(text).ok()?;
    if !matches!(block.tag(), "PUBLIC KEY" | "RSA PUBLIC KEY") {
        return None;
    }

    let plain = to_pem(&pem::Pem::new(block.tag(), block.contents()));
    if plain.trim_end() != text.trim().replace("\r\n", "\n") {
        return None;
    }

    let body: String = plain
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("-----"))
        .collect();
    Some(sha256_in_pairs(body.as_bytes()))
}

impl Key {
    fn read(list: List, text: &str) -> Self {
        match fingerprint(text) {
            Some(fingerprint) => Self {
                list,
                fingerprint,
                is_key: true,
            },
            None => Self {
                list,
                fingerprint: format!("not-a-key-{}", &sha256(text.as_bytes())[..16]),
                is_key: false,
            },
        }
    }
}

fn ids_in(lists: &Value, list: List) -> impl Iterator<Item = &str> {
    lists[list.name()]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// The glob that matches only this id.
fn escape_glob(id: &str) -> String {
    id.chars()
        .map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() })
        .collect()
}

fn patterns_for(ids: &[&str]) -> Vec<String> {
    if ids.len() > MOST_PATTERNS {
        return vec!["*".into()];
    }
    ids.iter().map(|id| escape_glob(id)).collect()
}

/// Reads one id's keys from the result of `key.print`.
fn printed_keys(printed: &Value, id: &str) -> Vec<Key> {
    let mut keys = Vec::new();
    for list in List::ALL {
        let texts = match &printed[list.name()][id] {
            // Several denied keys come as an array.
            Value::Array(several) => several.as_slice(),
            one => std::slice::from_ref(one),
        };
        keys.extend(texts.iter().filter_map(Value::as_str).map(|text| Key::read(list, text)));
    }
    keys
}

fn too_many_unprintable(example_id: &str) -> Problem {
    Problem::refused(format!(
        "the Salt master cannot print the keys of more than {MOST_UNPRINTABLE} minions, such as {}; \
         see its log, and delete those that are not text with `salt-key -d`",
        quoted(example_id)
    ))
}

impl Salt {
    /// The master fails a whole call if one key is not UTF-8, so a batch that fails is halved until that key is alone.
    async fn keys_of(&self, ids: &[&str]) -> Result<Keys> {
        let mut keys = Keys::new();
        let mut batches = vec![ids];
        let mut unprintable = 0;

        while let Some(batch) = batches.pop() {
            let arguments = json!({"match": patterns_for(batch)});
            if let Ok(printed) = self.http.try_wheel("key.print", arguments).await? {
                keys.extend(batch.iter().map(|&id| (id.into(), printed_keys(&printed, id))));
                continue;
            }

            let &[id] = batch else {
                batches.extend(batch.chunks(batch.len().div_ceil(2)));
                continue;
            };
            if unprintable == MOST_UNPRINTABLE {
                return Err(too_many_unprintable(id));
            }
            unprintable += 1;
            keys.insert(id.into(), self.unprintable_keys(id).await?);
        }
        Ok(keys)
    }

    /// Makes a placeholder key for each list that has the id, so that an operator can see it and deny it.
    async fn unprintable_keys(&self, id: &str) -> Result<Vec<Key>> {
        let lists = self.http.wheel("key.list_all", json!({})).await?;
        let holding = List::ALL
            .into_iter()
            .filter(|list| ids_in(&lists, *list).any(|other| other == id));
        Ok(holding.map(|list| Key::read(list, list.name())).collect())
    }

    pub(super) async fn keys_under(&self, id: &str) -> Result<Vec<Key>> {
        Ok(self.keys_of(&[id]).await?.remove(id).unwrap_or_default())
    }

    /// All keys of the ids that have a pending or a denied key.
    pub(super) async fn undecided(&self) -> Result<Keys> {
        let lists = self.http.wheel("key.list_all", json!({})).await?;
        let mut ids: Vec<&str> = ids_in(&lists, List::Pending)
            .chain(ids_in(&lists, List::Denied))
            .collect();
        ids.sort_unstable();
        ids.dedup();

        if ids.is_empty() {
            return Ok(Keys::new());
        }
        self.keys_of(&ids).await
    }

    /// Accepts, rejects or deletes a key. Only the `_dict` functions take an id literally. They do not check its list.
    pub(super) async fn change(&self, verb: &str, list: List, id: &str) -> Result<()> {
        let mut arguments = json!({"match": {list.name(): [id]}});
        if verb == "accept" && list == List::Denied {
            arguments["include_denied"] = true.into();
        }
        self.http.wheel(&format!("key.{verb}_dict"), arguments).await.map(drop)
    }

    /// Has the master generate a key pair and accept it. `id` must be free, and one that the master does not rewrite.
    pub async fn generate(&self, id: &str) -> Result<Pair> {
        let made = self.http.wheel("key.gen_accept", json!({"id_": id})).await?;
        let (Some(private), Some(public)) = (made["priv"].as_str(), made["pub"].as_str()) else {
            return Err(Problem::refused(format!(
                "the Salt master made no key pair, because another key has just taken the id {id}"
            )));
        };
        Ok(Pair {
            private: private.into(),
            public: public.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_key_has_one_fingerprint_however_its_lines_end() {
        let body = format!("{}\nQUJD\n", "A".repeat(64));
        let key = format!("-----BEGIN PUBLIC KEY-----\n{body}-----END PUBLIC KEY-----\n");
        assert_eq!(fingerprint(&key).unwrap().replace(':', ""), sha256(body.as_bytes()));
        for form in [key.replace('\n', "\r\n"), key.trim_end().into(), format!("\n{key}\n")] {
            assert_eq!(fingerprint(&form), fingerprint(&key), "{form:?}");
        }
        assert_ne!(fingerprint(&key.replace("QUJD", "QUJE")), fingerprint(&key));
    }

    #[test]
    fn a_text_in_which_parsers_could_find_different_keys_has_no_fingerprint() {
        let [victim, own] = ["victim", "own"].map(|key| to_pem(&pem::Pem::new("PUBLIC KEY", key)));
        for text in [
            format!("-{victim}{own}"),
            format!("{victim}{own}"),
            format!("x\n{victim}"),
            victim.replace("PUBLIC", "X"),
        ] {
            assert_eq!(fingerprint(&text), None, "{text}");
        }
    }
}
