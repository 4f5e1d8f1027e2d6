//! `hostgate doctor` checks the whole set-up, and says what to fix.

use clap::Args;

use crate::app::doctor;
use crate::cli::table::Table;
use crate::cli::{Command, Exit, Options, print};
use crate::config::{Config, Home};
use crate::console::Settings;
use crate::domain::health::{Finding, Level, worst};
use crate::domain::text::counted;
use crate::domain::{Result, is_default};

/// Check the config, keyring, TLS, login, inventories and every type
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate doctor --json")]
pub struct Doctor {}

impl Command for Doctor {
    async fn run(self, options: &Options) -> Result<Exit> {
        let context = options.context();
        let mut diagnosis = doctor::diagnose(&context).await?;
        diagnosis.findings.extend(check_console(&context.home()?));
        let findings = &diagnosis.findings;

        Table::new(options, ["STATUS", "CHECK", "RESULT"], cells)
            .wrapped()
            .print(findings, "")?;
        if !options.json {
            print::note(&summary(findings));
        }

        if !diagnosis.is_config_valid {
            return Ok(Exit::BadUsage);
        }
        Ok(Exit::success_if(worst(findings) != Level::Error))
    }
}

/// Only the console knows its keys, so the config's own check leaves them out.
fn check_console(home: &Home) -> Option<Finding> {
    let table = Config::load(home).ok()?.console;
    let checked = Settings::from_config(&table).map(|_| "its keys, colours and filters can be used".into());
    (!is_default(&table)).then(|| Finding::from_result("console", checked))
}

fn cells(finding: &Finding) -> [String; 3] {
    [finding.word(), finding.check.clone(), finding.message.clone()]
}

fn summary(findings: &[Finding]) -> String {
    let count = |level| findings.iter().filter(|finding| finding.status == level).count();
    let warnings = counted(count(Level::Warning), "warning");
    let errors = counted(count(Level::Error), "error");

    match findings.iter().find(|finding| finding.status == Level::Error) {
        Some(first) => format!("{warnings}, {errors}; the first is in \"{}\"", first.check),
        None => format!("{warnings}, {errors}"),
    }
}
