//! The use cases of a stack: reading its file, rendering it, running it as a job, and onboarding its new machines.

mod bastions;
mod echo;
mod file;
pub mod job;
mod machine;
mod onboard;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use file::{LoadOptions, Source, StackFile};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Context;
use crate::config::Config;
use crate::domain::Result;
use crate::domain::text::joined;
use crate::stack::folder::{self, Folder, ROOT_MODULE};

const PLAYBOOK: &str = include_str!("../../../assets/stack.yml");
const TASKS_HEADING: &str = "---
# Written by `hostgate stack tasks`. Import or include it in your own play, or keep it as a role's tasks/main.yml.
";

pub struct Rendered {
    pub file: PathBuf,
    pub changed: bool,
}

/// Writes the root module into the working folder, and runs nothing.
pub fn render(mut file: StackFile) -> Result<Rendered> {
    file.rebase_sources()?;

    let folder = Folder::claim(&file.working_dir)?;
    Ok(Rendered {
        changed: folder.write(&file.stack)?,
        file: folder.path.join(ROOT_MODULE),
    })
}

/// The outputs of the last apply, with sensitive ones hidden.
pub async fn outputs(context: &Context, file: &StackFile) -> Result<BTreeMap<String, Value>> {
    folder::require_used(&file.working_dir)?;

    let config = Config::load(&context.home()?)?;
    let outputs = file.tool(&config)?.outputs(&CancellationToken::new()).await?;
    Ok(outputs.shown())
}

/// Ansible tasks that run a stack. They are cut out of the playbook, which has to stay one file that works wherever
/// it is copied.
pub fn ansible_tasks() -> String {
    let lines = PLAYBOOK.lines().skip_while(|line| *line != "  tasks:").skip(1);
    let unindented = lines.map(|line| line.strip_prefix("    ").unwrap_or(line));
    format!("{TASKS_HEADING}{}\n", joined(unindented, "\n"))
}
