//! Checks each list's source for `doctor`.

use super::Expected;
use super::sources::read_source;
use crate::config::expected::SourceTable;
use crate::domain::Result;
use crate::domain::expected::ListName;
use crate::domain::health::{Finding, Level};
use crate::domain::text::counted;
use crate::engine::services::LoadedConfig;
use crate::secrets::commands;

impl Expected {
    pub async fn diagnose(&self) -> Result<Vec<Finding>> {
        let config = self.config.get();
        let mut findings = Vec::new();

        for list in self.list_lists(false).await? {
            let check = format!("list {}", list.name);
            if let Some(table) = config.expected.get(&list.name) {
                findings.extend(
                    commands::unless_skipped(check_source(&config, &list.name, table, &check))
                        .await
                        .unwrap_or_default(),
                );
            } else if let Some(problem) = &list.problem {
                findings.push(Finding::new(Level::Warning, &check, problem));
            }

            if list.write_backs > 0 {
                let message = format!(
                    "NetBox has yet to accept {} write-backs; `hostgate status` says why",
                    list.write_backs
                );
                findings.push(Finding::new(Level::Warning, check, message));
            }
        }
        Ok(findings)
    }
}

async fn check_source(config: &LoadedConfig, name: &ListName, table: &SourceTable, check: &str) -> Vec<Finding> {
    let rows = match read_source(config, name, table).await {
        Ok(rows) => rows,
        Err(problem) => return vec![Finding::from_result(check, Err(problem))],
    };

    let gives = format!("{} gives {}", table.origin(), counted(rows.machines.len(), "row"));
    let mut findings = vec![match &rows.skipped.first {
        Some(first) => Finding::new(
            Level::Warning,
            check,
            format!("{gives}; {} skipped, such as {first}", rows.skipped.count),
        ),
        None => Finding::new(Level::Ok, check, gives),
    }];

    let sample = rows.machines.first().and_then(|machine| machine.origin.as_deref());
    if let Some(origin) = sample.filter(|_| !table.on_done.is_empty()) {
        let writable = async { config.backends.source(name)?.check_writable(origin).await };
        let result = writable
            .await
            .map(|()| "the token may make the changes of `on_done`".into());
        findings.push(Finding::from_result(format!("{check}: write-back"), result));
    }
    findings
}
