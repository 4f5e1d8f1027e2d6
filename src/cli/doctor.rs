//! `doctor`: checks the whole set-up, and names what to fix.

use clap::Args;

use super::remote::server_settings;
use super::session::Session;
use super::{Exit, Options, print};
use crate::config::salt::Keygen;
use crate::config::{Config, Home};
use crate::domain::Result;
use crate::domain::health::{Finding, Level, worst};
use crate::domain::text::counted;
use crate::platform;
use crate::protocol::{Diagnose, GetStatus};
use crate::secrets::{SecretRef, keyring};

/// Check the config, keyring, TLS, login, inventories and every type
#[derive(Args)]
#[command(after_help = "Example:\n  hostgate doctor --json")]
pub struct Doctor {}

async fn check_secrets(config: &Config) -> Vec<Finding> {
    let in_use = config
        .secret_references()
        .any(|reference| matches!(reference, SecretRef::Keyring(_)));
    let keygen = &config.salt_keygen;
    let keygen_needs_it = "there is none here, so `salt keygen` needs salt_keygen.encrypt_with";
    let mut findings = vec![match keyring::probe().await {
        Ok(()) => Finding::new(Level::Ok, "keyring", "it stores and returns a secret"),
        Err(problem) if in_use => Finding::new(Level::Error, "keyring", problem.message),
        Err(_) if keygen.encrypt_with.is_none() && *keygen != Keygen::default() => {
            Finding::new(Level::Error, "keyring", keygen_needs_it)
        }
        Err(_) if keygen.encrypt_with.is_none() && config.salt.is_some() => {
            Finding::new(Level::Warning, "keyring", keygen_needs_it)
        }
        Err(_) => Finding::new(Level::Ok, "keyring", "there is none here, and the config needs none"),
    }];
    // No engine ever reads this one.
    if let Some(reference) = &keygen.encrypt_with {
        let read = reference
            .resolve(&config.directory)
            .await
            .map_err(|problem| problem.about("salt_keygen.encrypt_with"));
        findings.push(Finding::from_result(
            "salt keygen",
            read.map(|_| format!("its copies are encrypted under {}", reference.label())),
        ));
    }
    for reference in config.secret_references() {
        if let SecretRef::File(path) = reference
            && config
                .directory
                .join(path)
                .metadata()
                .is_ok_and(|file| platform::is_readable_by_anyone(&file))
        {
            findings.push(Finding::new(
                Level::Warning,
                "secrets",
                format!("every user can read {reference}; run chmod 600 on it"),
            ));
        }
    }
    findings
}

async fn check_engine(options: &Options, config: &Config) -> Result<Vec<Finding>> {
    let session = Session::for_command(options).await?;
    let asked = async {
        Ok((
            session.ask(GetStatus { seen: None }).await?,
            print::patiently(&session, "checking", Diagnose {}).await?,
        ))
    };
    let answers: Result<_> = asked.await;
    session.close().await;
    let (status, checked) = answers?;
    let exposed = !config.listener.bind.ip().is_loopback() && config.listener_certificate().is_none();
    let mut findings = vec![match status.listener {
        _ if exposed => Finding::new(
            Level::Warning,
            "listener",
            "it is plain HTTP off loopback, so tokens travel in clear; set listener.tls = true",
        ),
        Some(listener) => Finding::new(Level::Ok, "listener", format!("machines call in at {}", listener.url)),
        None => Finding::new(
            Level::Ok,
            "listener",
            "it is not running; `hostgate` or `hostgate serve` starts it",
        ),
    }];
    findings.extend(
        status
            .alerts
            .into_iter()
            .map(|alert| Finding::new(Level::Error, "engine", alert)),
    );
    findings.extend(
        status
            .pauses
            .iter()
            .map(|pause| Finding::new(Level::Warning, "launches", pause.to_string())),
    );
    Ok([findings, checked].concat())
}

fn describe_config(home: &Home, config: &Config, is_remote: bool) -> String {
    let path = home.config_file();
    match () {
        () if is_remote => "this profile is a console for a server, whose checks follow".into(),
        () if path.exists() => {
            format!(
                "{} is valid, with {}",
                path.display(),
                counted(config.types.iter().count(), "type")
            )
        }
        () => format!("there is none yet at {}; `hostgate` writes a starter", path.display()),
    }
}

impl Doctor {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        let home = options.home()?;
        let loaded = Config::load(&home);
        let is_remote = server_settings(&loaded)?.is_some();
        let mut findings = vec![Finding::from_result(
            "config",
            loaded.clone().map(|config| describe_config(&home, &config, is_remote)),
        )];
        if let Ok(config) = &loaded {
            findings.extend(check_secrets(config).await);
            findings.extend(
                check_engine(options, config)
                    .await
                    .unwrap_or_else(|problem| vec![Finding::from_result("engine", Err(problem))]),
            );
        }
        print::list(options, &findings, "", ["STATUS", "CHECK", "RESULT"], |finding| {
            [
                finding.status.to_string(),
                finding.check.clone(),
                finding.message.clone(),
            ]
        })?;
        if !options.json {
            let count = |level| findings.iter().filter(|finding| finding.status == level).count();
            let first = findings.iter().find(|finding| finding.status == Level::Error);
            let first = first
                .map(|error| format!("; the first is in \"{}\"", error.check))
                .unwrap_or_default();
            print::remark(&format!(
                "{}, {}{first}",
                counted(count(Level::Warning), "warning"),
                counted(count(Level::Error), "error")
            ));
        }
        Ok(if loaded.is_err() {
            Exit::BadConfig
        } else {
            Exit::success_if(worst(&findings) != Level::Error)
        })
    }
}
