//! hostgate's own changes to config.toml. Comments and layout survive them.

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{Config, Home};
use crate::domain::{Problem, Result};
use crate::files;

pub const STARTER: &str = include_str!("../../assets/starter.toml");

/// Writes the commented starter config, unless there is a config already.
pub fn ensure_starter(home: &Home) -> Result<()> {
    let path = home.config_file();
    if path.exists() {
        Ok(())
    } else {
        files::replace(&path, STARTER.as_bytes())
    }
}

/// A config being changed. Nothing reaches the disk unless the result is valid.
pub struct Draft<'a> {
    home: &'a Home,
    document: DocumentMut,
    crlf: bool,
}

impl<'a> Draft<'a> {
    pub fn open(home: &'a Home) -> Result<Self> {
        let path = home.config_file();
        let text = files::read_if_present(&path)?.unwrap_or_else(|| STARTER.to_owned());
        let Ok(document) = text.parse() else {
            // Our own parser words the fault without quoting the line.
            return Err(Config::parse(&text, &path)
                .err()
                .unwrap_or_else(|| Problem::invalid("the config is not TOML")));
        };
        Ok(Self {
            home,
            document,
            crlf: text.contains("\r\n"),
        })
    }

    fn table(&mut self, keys: &[&str]) -> Result<&mut dyn TableLike> {
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        let mut is_inline = false;
        for key in keys {
            let mut empty = Table::new();
            empty.set_implicit(true);
            // An inline table can hold only inline tables.
            let empty = if is_inline {
                toml_edit::value(empty.into_inline_table())
            } else {
                Item::Table(empty)
            };
            let inner = table.entry(key).or_insert(empty);
            is_inline = inner.is_inline_table();
            table = inner
                .as_table_like_mut()
                .ok_or_else(|| Problem::invalid(format!("`{key}` in the config must be a table")))?;
        }
        Ok(table)
    }

    pub fn set(&mut self, table: &[&str], key: &str, value: impl Into<Value>) -> Result<()> {
        let (table, mut value) = (self.table(table)?, value.into());
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(key, Item::Value(value))),
        }
        Ok(())
    }

    pub fn remove(&mut self, table: &str, key: &str) {
        self.remove_nested(&[table], key);
    }

    pub fn remove_nested(&mut self, table: &[&str], key: &str) {
        let root: &mut dyn TableLike = self.document.as_table_mut();
        if let Some(table) = table
            .iter()
            .try_fold(root, |outer, name| outer.get_mut(name)?.as_table_like_mut())
        {
            table.remove(key);
        }
    }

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

    pub fn save(&self) -> Result<()> {
        self.check()?;
        files::replace(&self.home.config_file(), self.contents().as_bytes())
    }
}
