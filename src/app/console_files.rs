//! The files that an operator writes from the console: exports, and saved filters in the config.

use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tempfile::NamedTempFile;

use crate::config::console::ConsoleTable;
use crate::config::{Home, edit};
use crate::domain::{Problem, Result};
use crate::files;

/// A file in the current folder, which gets its name only once it is whole.
pub struct Export {
    draft: NamedTempFile,
    path: PathBuf,
}

impl Export {
    pub fn start(stem: &str, extension: &str) -> Result<Self> {
        let name = format!(
            "hostgate-{stem}-{}.{extension}",
            Timestamp::now().strftime("%Y%m%dT%H%M%S")
        );
        let path = std::path::absolute(&name).map_err(|error| Problem::io("write", Path::new(&name), error))?;
        let draft = files::draft_file(Path::new(".")).map_err(|error| Problem::io("write", &path, error))?;
        Ok(Self { draft, path })
    }

    pub fn append(&mut self, text: &str) -> Result<()> {
        self.draft
            .write_all(text.as_bytes())
            .map_err(|error| Problem::io("write", &self.path, error))
    }

    pub fn finish(self) -> Result<PathBuf> {
        files::put_in_place(self.draft, &self.path).map_err(|error| Problem::io("write", &self.path, error))?;
        Ok(self.path)
    }
}

pub async fn save_text(stem: String, extension: &'static str, text: String) -> Result<PathBuf> {
    let save = move || {
        let mut export = Export::start(&stem, extension)?;
        export.append(&text)?;
        export.finish()
    };
    files::blocking(save).await
}

/// Returns the table as it is afterwards.
pub async fn save_filter(home: &Home, view: &str, name: &str, text: &str) -> Result<ConsoleTable> {
    let _lock = edit::lock(home).await?;
    let mut draft = edit::Draft::open(home)?;
    draft.require_writable()?;

    draft.set(&["console", "filters", view], name, text)?;
    draft.save()?;
    Ok(draft.check()?.console)
}
