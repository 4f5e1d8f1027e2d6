//! Changes config.toml for commands such as `login`, and keeps its comments and layout.

use std::fs::File;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{Config, Home};
use crate::domain::{Code, Problem, Result};
use crate::{files, platform};

pub const STARTER: &str = include_str!("../../assets/starter.toml");

/// The starter config, with a sample command that runs on this system.
fn starter() -> String {
    let mut document: DocumentMut = STARTER.parse().expect("a constant document");
    let words = platform::ECHO.iter().copied().chain(["hello from hostgate"]);
    document["types"]["hello"]["command"] = toml_edit::value(Value::from_iter(words));
    document.to_string()
}

/// Writes the commented starter config, unless there is a config already.
pub fn ensure_starter(home: &Home) -> Result<()> {
    let path = home.config_file();
    if path.exists() {
        return Ok(());
    }
    files::replace(&path, starter().as_bytes())
}

/// Waits until no other command is changing the config, and keeps others out until the result is dropped.
pub async fn lock(home: &Home) -> Result<File> {
    let path = home.state_dir().join("config.lock");
    let take = move || {
        let file = files::open_lock(&path)?;
        file.lock().map_err(|error| Problem::io("lock", &path, error))?;
        Ok(file)
    };
    files::blocking(take).await
}

/// A config being changed. Nothing reaches the disk unless the result is valid.
pub struct Draft<'a> {
    home: &'a Home,
    document: DocumentMut,
    /// Whether the file has Windows line ends, which saving keeps.
    crlf: bool,
}

impl<'a> Draft<'a> {
    /// Starts from the home's config, or from the starter config if there is none.
    pub fn open(home: &'a Home) -> Result<Self> {
        let path = home.config_file();
        let text = files::read_if_present(&path)?.unwrap_or_else(starter);

        let Ok(document) = text.parse() else {
            // This parser's error quotes the line, which may hold a secret. The error of `Config::parse` does not.
            Config::parse(&text, &path)?;
            return Err(Problem::invalid("the config is not TOML").with_code(Code::ConfigInvalid));
        };
        Ok(Self {
            home,
            document,
            crlf: text.contains("\r\n"),
        })
    }

    /// The table at `keys`, which is made if it is missing.
    fn table(&mut self, keys: &[&str]) -> Result<&mut dyn TableLike> {
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        let mut is_inline = false;

        for key in keys {
            let inner = table.entry(key).or_insert(empty_table(is_inline));
            is_inline = inner.is_inline_table();
            table = inner.as_table_like_mut().ok_or_else(|| {
                Problem::invalid(format!("`{key}` in the config must be a table")).with_code(Code::ConfigInvalid)
            })?;
        }
        Ok(table)
    }

    /// Starts the table `[parent.name]` below all that the file holds, so that no comment ends up under another header.
    pub fn append_table(&mut self, parent: &str, name: &str) -> Result<()> {
        self.table(&[parent])?;
        let Some(Item::Table(tables)) = self.document.get(parent) else {
            // An inline table has no headers, and `set` makes what it needs there.
            return Ok(());
        };
        if tables.contains_key(name) {
            return Ok(());
        }

        let mut above = self
            .document
            .trailing()
            .as_str()
            .unwrap_or_default()
            .replace("\r\n", "\n");
        self.document.set_trailing("");
        let whole = self.document.to_string() + &above;
        if !whole.trim().is_empty() && !whole.ends_with("\n\n") {
            above += if whole.ends_with('\n') { "\n" } else { "\n\n" };
        }

        let mut table = Table::new();
        table.set_position(Some(isize::MAX));
        table.decor_mut().set_prefix(above);
        self.table(&[parent])?.insert(name, Item::Table(table));
        Ok(())
    }

    pub fn set(&mut self, table: &[&str], key: &str, value: impl Into<Value>) -> Result<()> {
        let table = self.table(table)?;
        let mut value = value.into();

        if let Some(old) = table.get_mut(key).and_then(Item::as_value_mut) {
            // The decor is the spacing and the comment around the value.
            *value.decor_mut() = old.decor().clone();
            *old = value;
        } else {
            table.insert(key, Item::Value(value));
        }
        Ok(())
    }

    pub fn remove(&mut self, table: &str, key: &str) {
        self.remove_nested(&[table], key);
    }

    pub fn remove_nested(&mut self, table: &[&str], key: &str) {
        let mut current: &mut dyn TableLike = self.document.as_table_mut();
        for name in table {
            let Some(inner) = current.get_mut(name).and_then(Item::as_table_like_mut) else {
                return;
            };
            current = inner;
        }
        current.remove(key);
    }

    /// The value of a key, if it is a string.
    pub fn text(&self, table: &str, key: &str) -> Option<&str> {
        self.document.get(table)?.get(key)?.as_str()
    }

    fn contents(&self) -> String {
        let text = self.document.to_string().replace("\r\n", "\n");
        if self.crlf { text.replace('\n', "\r\n") } else { text }
    }

    /// The config as it would be after saving.
    pub fn check(&self) -> Result<Config> {
        Config::parse(&self.contents(), &self.home.config_file())
    }

    /// Fails if `save` could not write the file, as in the folder of a service.
    pub fn require_writable(&self) -> Result<()> {
        files::require_replaceable(&self.home.config_file()).map_err(|problem| {
            let message = format!("{problem}; run this as a user who may change that file and its folder");
            problem.with_message(message)
        })
    }

    pub fn save(&self) -> Result<()> {
        self.check()?;
        files::replace(&self.home.config_file(), self.contents().as_bytes())
    }
}

/// A table that gets no header until it has a key. An inline table can hold only inline tables.
fn empty_table(is_inline: bool) -> Item {
    let mut table = Table::new();
    table.set_implicit(true);

    if is_inline {
        toml_edit::value(table.into_inline_table())
    } else {
        Item::Table(table)
    }
}
