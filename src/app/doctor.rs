//! Checks the config, the secrets and the engine, and says what to fix.

use super::{Context, Session, remote};
use crate::config::salt::Keygen;
use crate::config::{Config, Home};
use crate::domain::Result;
use crate::domain::health::{Finding, Level};
use crate::domain::text::counted;
use crate::platform;
use crate::protocol::{Diagnose, Status};
use crate::secrets::{SecretRef, keyring};

pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// If the config is not valid, nothing else was checked.
    pub is_config_valid: bool,
}

pub async fn diagnose(context: &Context) -> Result<Diagnosis> {
    let home = context.home()?;
    let loaded = Config::load(&home);
    let is_remote = remote::server_settings(&loaded)?.is_some();
    let config = match loaded {
        Ok(config) => config,
        Err(problem) => {
            return Ok(Diagnosis {
                findings: vec![Finding::from_result("config", Err(problem))],
                is_config_valid: false,
            });
        }
    };

    let mut findings = vec![describe_config(&home, &config, is_remote)];
    findings.push(check_keyring(&config).await);
    findings.extend(check_keygen_secret(&config).await);
    findings.extend(check_secret_files(&config));
    match check_engine(context, &config).await {
        Ok(found) => findings.extend(found),
        Err(problem) => findings.push(Finding::from_result("engine", Err(problem))),
    }

    Ok(Diagnosis {
        findings,
        is_config_valid: true,
    })
}

fn describe_config(home: &Home, config: &Config, is_remote: bool) -> Finding {
    let path = home.config_file();
    let message = if is_remote {
        "this profile is a console for a server; the checks of that server follow".to_owned()
    } else if path.exists() {
        let types = counted(config.types.iter().count(), "type");
        format!("{} is valid, with {types}", path.display())
    } else {
        format!(
            "there is no config at {} yet; run `hostgate` to write a starter config",
            path.display()
        )
    };
    Finding::new(Level::Ok, "config", message)
}

async fn check_keyring(config: &Config) -> Finding {
    let Err(problem) = keyring::probe().await else {
        return Finding::new(Level::Ok, "keyring", "it stores and returns a secret");
    };

    let mut references = config.secret_references();
    if references.any(|reference| matches!(reference, SecretRef::Keyring(_))) {
        return Finding::from_result("keyring", Err(problem));
    }

    let keygen = &config.salt_keygen;
    let is_keygen_configured = *keygen != Keygen::default();
    if keygen.encrypt_with.is_none() && (is_keygen_configured || config.salt.is_some()) {
        let level = if is_keygen_configured {
            Level::Error
        } else {
            Level::Warning
        };
        let message = "this machine has no keyring, so `salt keygen` needs salt_keygen.encrypt_with";
        return Finding::new(level, "keyring", message);
    }

    Finding::new(
        Level::Ok,
        "keyring",
        "this machine has no keyring, and the config needs none",
    )
}

/// No engine ever reads this secret, so the engine's own checks do not cover it.
async fn check_keygen_secret(config: &Config) -> Option<Finding> {
    let reference = config.salt_keygen.encrypt_with.as_ref()?;
    let result = match reference.resolve(&config.directory).await {
        Ok(_) => Ok(format!("saved key pairs are encrypted under {}", reference.label())),
        Err(problem) => Err(problem.about("salt_keygen.encrypt_with")),
    };
    Some(Finding::from_result("salt keygen", result))
}

fn check_secret_files(config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    for reference in config.secret_references() {
        let SecretRef::File(path) = reference else {
            continue;
        };

        if platform::is_readable_by_anyone(&config.directory.join(path)) {
            let message = format!("every user can read {reference}; {}", platform::TO_MAKE_FILE_PRIVATE);
            findings.push(Finding::new(Level::Warning, "secrets", message));
        }
    }
    findings
}

async fn check_engine(context: &Context, config: &Config) -> Result<Vec<Finding>> {
    let session = Session::for_command(context).await?;
    let findings = ask_engine(&session, config).await;
    session.close().await;
    findings
}

async fn ask_engine(session: &Session, config: &Config) -> Result<Vec<Finding>> {
    let status = session.status().await?;

    let mut findings = vec![check_listener(&status, config)];
    for alert in status.alerts {
        findings.push(Finding::new(Level::Error, "engine", alert));
    }
    for pause in status.pauses {
        findings.push(Finding::new(Level::Warning, "launches", pause.to_string()));
    }

    findings.extend(session.ask_slow("checking", Diagnose {}).await?);
    Ok(findings)
}

fn check_listener(status: &Status, config: &Config) -> Finding {
    let is_on_network = !config.listener.bind.ip().is_loopback();
    if is_on_network && config.listener_certificate().is_none() {
        let message = "it uses plain HTTP on a network address, so tokens travel in clear; set listener.tls = true";
        return Finding::new(Level::Warning, "listener", message);
    }

    let message = match &status.listener {
        Some(listener) => format!("machines call in at {}", listener.url),
        None => "it is not running; `hostgate` or `hostgate serve` starts it".to_owned(),
    };
    Finding::new(Level::Ok, "listener", message)
}
