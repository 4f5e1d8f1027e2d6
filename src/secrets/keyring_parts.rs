//! Keeps a secret in several entries of a keyring, where one is too small for it.
//!
//! The entry with the secret's name then holds `hostgate-parts:SET:COUNT`, and the parts are in `NAME.SET.1` and so on.
//! Each write makes a new set before it changes that entry, so one that fails leaves the old secret whole.

use keyring_core::{CredentialStore, Entry, Error, Result};

const SERVICE: &str = "hostgate";
const PREFIX: &str = "hostgate-parts:";

/// The entries of one secret.
pub struct Entries<'a> {
    pub store: &'a CredentialStore,
    pub name: &'a str,
    /// How many UTF-16 units an entry holds, if there is a limit.
    pub longest: Option<usize>,
}

impl Entries<'_> {
    fn entry(&self, name: &str) -> Result<Entry> {
        self.store.build(SERVICE, name, None)
    }

    /// The entries that `text` refers to. `None` if it is the secret itself.
    fn parts(&self, text: &str) -> Option<Result<Vec<Entry>>> {
        self.longest?;
        let (set, count) = text.strip_prefix(PREFIX)?.split_once(':')?;
        let names = (1..=count.parse::<u16>().ok()?).map(|number| format!("{}.{set}.{number}", self.name));
        Some(names.map(|name| self.entry(&name)).collect())
    }

    fn stored_parts(&self) -> Vec<Entry> {
        let read = |_| self.parts(&self.entry(self.name).ok()?.get_password().ok()?)?.ok();
        self.longest.and_then(read).unwrap_or_default()
    }

    pub fn read(&self) -> Result<String> {
        let text = self.entry(self.name)?.get_password()?;
        match self.parts(&text) {
            Some(parts) => parts?.iter().map(Entry::get_password).collect(),
            None => Ok(text),
        }
    }

    pub fn write(&self, secret: &str) -> Result<()> {
        let old_parts = self.stored_parts();
        let entry = self.entry(self.name)?;

        match self.longest {
            Some(longest) if secret.encode_utf16().count() > longest || secret.starts_with(PREFIX) => {
                self.write_in_parts(&entry, secret, longest)?;
            }
            _ => entry.set_password(secret)?,
        }
        delete_all(&old_parts);
        Ok(())
    }

    fn write_in_parts(&self, entry: &Entry, secret: &str, longest: usize) -> Result<()> {
        // A character can take two units.
        let characters = Vec::from_iter(secret.chars());
        let texts = characters.chunks(longest / 2).map(String::from_iter);

        let reference = format!("{PREFIX}{:08x}:{}", fastrand::u32(..), texts.len());
        let too_long = || Error::Invalid("secret".into(), "it is too long".into());
        let parts = self.parts(&reference).ok_or_else(too_long)??;

        let written = parts
            .iter()
            .zip(texts)
            .try_for_each(|(part, text)| part.set_password(&text));
        written
            .and_then(|()| entry.set_password(&reference))
            .inspect_err(|_| delete_all(&parts))
    }

    pub fn delete(&self) -> Result<()> {
        delete_all(&self.stored_parts());
        self.entry(self.name)?.delete_credential()
    }
}

fn delete_all(parts: &[Entry]) {
    for part in parts {
        // It may never have been written.
        let _ = part.delete_credential();
    }
}

#[test]
fn a_secret_of_any_length_is_read_back_and_leaves_no_part_behind() {
    let store = keyring_core::mock::Store::new().unwrap();
    let entries = Entries {
        store: &*store,
        name: "key",
        longest: Some(40),
    };

    let mut earlier = Vec::new();
    for (secret, count) in [
        ("k".repeat(41), 3),
        ("🔑".repeat(21), 2),
        ("k".repeat(40), 0),
        ("hostgate-parts:a:1".into(), 1),
    ] {
        entries.write(&secret).unwrap();
        assert_eq!(entries.read().unwrap(), secret);

        let is_gone = |part: &Entry| matches!(part.get_password(), Err(Error::NoEntry));
        assert!(earlier.iter().all(is_gone));
        earlier = entries.stored_parts();
        assert_eq!(earlier.len(), count);
        assert!(
            earlier
                .iter()
                .all(|part| part.get_password().unwrap().encode_utf16().count() <= 40)
        );
    }

    entries.delete().unwrap();
    assert!(matches!(entries.read(), Err(Error::NoEntry)));
    assert!(matches!(earlier[0].get_password(), Err(Error::NoEntry)));
}
