//! Reading and changing the master's minion keys, always by exact id.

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
    /// Keys that came under an id that was taken.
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
    /// Otherwise the fingerprint only tells this text from others, and is like no key's.
    pub is_key: bool,
}

/// By id, each in the order of the lists.
pub type Keys = BTreeMap<String, Vec<Key>>;

pub fn to_pem(key: &pem::Pem) -> String {
    pem::encode_config(key, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

/// As `salt-call key.finger` prints it on the minion; the master's own form differs between versions.
///
/// Anyone can send the master any text, and its parser might find another key in it than ours would. So this takes only
/// one plain block, whatever its line ends.
pub fn fingerprint(text: &str) -> Option<String> {
    let (text, block) = (text.trim().replace("\r\n", "\n"), pem::parse(text).ok()?);
    let plain = to_pem(&pem::Pem::new(block.tag(), block.contents()));
    let body: String = plain
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("-----"))
        .collect();
    let is_one_key = matches!(block.tag(), "PUBLIC KEY" | "RSA PUBLIC KEY") && plain.trim_end() == text;
    is_one_key.then(|| sha256_in_pairs(body.as_bytes()))
}

impl Key {
    fn read(list: List, text: &str) -> Self {
        let found = fingerprint(text);
        let stand_in = || format!("not-a-key-{}", &sha256(text.as_bytes())[..16]);
        Self {
            list,
            is_key: found.is_some(),
            fingerprint: found.unwrap_or_else(stand_in),
        }
    }
}

fn listed(lists: &Value, list: List) -> impl Iterator<Item = &str> {
    lists[list.name()]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// The glob that matches this id alone.
fn literal(id: &str) -> String {
    id.chars()
        .map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() })
        .collect()
}

impl Salt {
    async fn keys_of(&self, ids: &[&str]) -> Result<Keys> {
        let (mut keys, mut batches) = (Keys::new(), vec![ids]);
        let mut unprintable = 0;
        while let Some(ids) = batches.pop() {
            let patterns: Vec<String> = if ids.len() > MOST_PATTERNS {
                vec!["*".into()]
            } else {
                ids.iter().map(|id| literal(id)).collect()
            };
            // The master cannot print a key that is not UTF-8. That must not hide the others, nor the culprit.
            let Ok(printed) = self.http.try_wheel("key.print", json!({"match": patterns})).await? else {
                match ids {
                    [id] if unprintable == MOST_UNPRINTABLE => {
                        return Err(Problem::refused(format!(
                            "the Salt master cannot print the keys of more than {MOST_UNPRINTABLE} minions, such as {}; \
                             see its log, and delete those that are not text with `salt-key -d`",
                            quoted(id)
                        )));
                    }
                    [id] => {
                        unprintable += 1;
                        keys.insert((*id).into(), self.unprintable_keys(id).await?);
                    }
                    _ => batches.extend(ids.chunks(ids.len().div_ceil(2))),
                }
                continue;
            };
            for (list, id) in List::ALL
                .into_iter()
                .flat_map(|list| ids.iter().map(move |id| (list, *id)))
            {
                // Several denied keys come as a list.
                let found = &printed[list.name()][id];
                let texts = found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice);
                keys.entry(id.into())
                    .or_default()
                    .extend(texts.iter().filter_map(|text| Some(Key::read(list, text.as_str()?))));
            }
        }
        Ok(keys)
    }

    async fn unprintable_keys(&self, id: &str) -> Result<Vec<Key>> {
        let lists = self.http.wheel("key.list_all", json!({})).await?;
        let holding = List::ALL
            .into_iter()
            .filter(|list| listed(&lists, *list).any(|other| other == id));
        Ok(holding.map(|list| Key::read(list, list.name())).collect())
    }

    pub(super) async fn keys_under(&self, id: &str) -> Result<Vec<Key>> {
        Ok(self.keys_of(&[id]).await?.remove(id).unwrap_or_default())
    }

    /// All keys under the ids that have a pending or a denied one.
    pub(super) async fn undecided(&self) -> Result<Keys> {
        let lists = self.http.wheel("key.list_all", json!({})).await?;
        let mut ids: Vec<&str> = listed(&lists, List::Pending)
            .chain(listed(&lists, List::Denied))
            .collect();
        ids.sort_unstable();
        ids.dedup();
        if ids.is_empty() {
            Ok(Keys::new())
        } else {
            self.keys_of(&ids).await
        }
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
