//! `hostgate doctor` checks the whole set-up, and says what to fix.

use clap::Args;

use crate::app::doctor;
use crate::cli::table::Table;
use crate::cli::{Command, Exit, Options, print};
use crate::domain::Result;
use crate::domain::health::{Finding, Level, worst};
use crate::domain::text::counted;

/// Check the config, keyring, TLS, login, inventories and every type
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate doctor --json")]
pub struct Doctor {}

impl Command for Doctor {
    async fn run(self, options: &Options) -> Result<Exit> {
        let diagnosis = doctor::diagnose(&options.context()).await?;
        let findings = &diagnosis.findings;

        Table::new(options, ["STATUS", "CHECK", "RESULT"], cells).print(findings, "")?;
        if !options.json {
            print::note(&summary(findings));
        }

        if !diagnosis.is_config_valid {
            return Ok(Exit::BadUsage);
        }
        Ok(Exit::success_if(worst(findings) != Level::Error))
    }
}

fn cells(finding: &Finding) -> [String; 3] {
    [
        finding.status.to_string(),
        finding.check.clone(),
        finding.message.clone(),
    ]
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
