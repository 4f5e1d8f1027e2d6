//! Enrols a Puppet agent: a `puppet` type's job is two runs of a built-in playbook, with the CA consulted in between.
//!
//! The first run installs the agent and reports its certname. Only then is a token made, so that it can be short-lived
//! and its secret stays in this process. The token reaches the second run through its environment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use tokio::process::Command;

use super::ca::{State, Status};
use super::playbook_settings::{self, SecondRun};
use super::{Puppet, clean_hint, extensions, obstacle};
use crate::domain::attempt::Marker;
use crate::domain::plan::Plan;
use crate::domain::puppet::{Agent, Certname, OsType};
use crate::domain::time::brief;
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::{Secret, SecretRef};

const LINUX: &str = include_str!("../../../assets/puppet-linux.yml");
const WINDOWS: &str = include_str!("../../../assets/puppet-windows.yml");
const VERDICT: &str = include_str!("../../../assets/puppet-verdict.yml");

/// What the first run found on the machine.
#[derive(Deserialize)]
struct Report {
    certname: String,
    has_key: bool,
    has_certificate: bool,
    /// The fingerprint of its certificate, or else of the request that it last sent. Empty if it has neither.
    fingerprint: String,
}

impl Report {
    fn parse(json: Option<&str>) -> Result<Self> {
        let missing = || Problem::refused("the agent did not report its certname; see the job's output");
        serde_json::from_str(json.ok_or_else(missing)?).map_err(|error| missing().caused_by(error))
    }

    fn certname(&self) -> Result<Certname> {
        self.certname.parse().map_err(|problem: Problem| {
            Problem::refused(format!(
                "the machine's own name cannot be its certname: {problem}, or set `certname`"
            ))
            .caused_by(problem)
        })
    }

    /// Whether what the CA holds under this name is known to be another machine's.
    ///
    /// The agent itself notices a certificate for another key, but it would wait forever on another machine's request.
    fn conflicts_with(&self, status: &Status) -> bool {
        !self.has_key || (status.state == State::Requested && self.fingerprint != status.fingerprint)
    }
}

/// How the machine will get its certificate.
struct Signing {
    /// The challenge password for a new request.
    password: Option<Secret>,
    /// A line for the job's output.
    notice: String,
}

#[derive(Clone)]
pub struct Enrolment {
    puppet: Arc<Puppet>,
    agent: Agent,
    os_type: OsType,
    /// The CA's certificates, in PEM.
    authority: String,
    /// The server type's challenge password.
    password: Option<Secret>,
    /// What the operator must do to run the job again.
    try_again: &'static str,
}

fn os_type_of(agent: &Agent, over_winrm: bool) -> Result<OsType> {
    if !over_winrm {
        return Ok(agent.os_type.unwrap_or(OsType::Linux));
    }
    if agent.os_type == Some(OsType::Linux) {
        return Err(Problem::refused(
            "WinRM reaches only Windows; remove the type's `os_type`, or use SSH",
        ));
    }
    Ok(OsType::Windows)
}

async fn challenge_password(puppet: &Puppet, agent: &Agent) -> Result<Option<Secret>> {
    let Some(reference) = &agent.challenge_password else {
        return Ok(None);
    };

    let reference: SecretRef = reference.parse()?;
    reference.resolve_line(&puppet.ca.config_dir).await.map(Some)
}

impl Enrolment {
    /// Reads every file and secret that the job will need, so that none is found missing halfway.
    pub async fn prepare(puppet: Option<&Arc<Puppet>>, agent: &Agent, over_winrm: bool) -> Result<Self> {
        let ca_url = &agent.ca_url;
        let Some(puppet) = puppet.filter(|puppet| puppet.settings().url.to_string() == *ca_url) else {
            return Err(Problem::refused(format!(
                "the job was approved for the CA at {ca_url}, but puppet.url now names another"
            )));
        };
        let os_type = os_type_of(agent, over_winrm)?;

        // The error is made final, because a retryable one would hold back every other local job too.
        let read = Self::read_secrets(puppet, agent, os_type).await;
        read.map_err(|problem| Problem::refused(&problem.message).caused_by(problem))
    }

    async fn read_secrets(puppet: &Arc<Puppet>, agent: &Agent, os_type: OsType) -> Result<Self> {
        puppet.ca.client().await?;
        if agent.autosign {
            puppet.token_secret().await?;
        }

        Ok(Self {
            puppet: puppet.clone(),
            agent: agent.clone(),
            os_type,
            password: challenge_password(puppet, agent).await?,
            authority: puppet.ca.authority_pem()?,
            try_again: "relaunch",
        })
    }

    /// A job whose keys were given to `provision` cannot be relaunched, so its messages must not advise that.
    pub fn for_plan(mut self, plan: &Plan) -> Self {
        if plan.needs_supplied_secrets() {
            self.try_again = "run `hostgate provision` again";
        }
        self
    }

    /// Writes the playbook in the job's private folder, and returns its path.
    pub fn write_playbook(&self, private: &Path) -> Result<PathBuf> {
        let playbook = if self.os_type == OsType::Windows {
            WINDOWS
        } else {
            LINUX
        };
        let path = private.join("puppet.yml");

        files::replace(&private.join("puppet-verdict.yml"), VERDICT.as_bytes())?;
        files::replace(&path, playbook.as_bytes())?;
        Ok(path)
    }

    pub fn set_up_first_run(&self, command: &mut Command) {
        playbook_settings::set_up_first_run(command, &self.agent, &self.authority);
    }

    /// Reads the first run's `report`, and changes the command for the second run. Returns a line for the job's output.
    pub async fn set_up_second_run(
        &self,
        command: &mut Command,
        report: Option<&str>,
        attempt: &Marker,
    ) -> Result<String> {
        let try_again = self.try_again;
        let report = Report::parse(report)?;
        let name = report.certname()?;
        self.agent.allow(&name)?;

        let ca_state = self.ca_state(&name, &report).await?;
        let is_new = ca_state.is_none() && !report.has_certificate;
        let stale_extensions = if is_new {
            None
        } else {
            self.stale_extensions(&name, ca_state).await?
        };

        // A certificate that the machine has not fetched may be for another key, which only its agent can tell.
        let is_certainly_its_own = report.has_certificate || ca_state == Some(State::Requested);
        if is_certainly_its_own && let Some(why) = stale_extensions {
            return Err(Problem::refused(why));
        }

        let signing = if is_new {
            self.signing_of_new_request(&name, attempt).await?
        } else {
            self.signing_so_far(&name, ca_state)?
        };
        let second_run = SecondRun {
            name: &name,
            is_new,
            is_signed: ca_state == Some(State::Signed),
            password: signing.password,
            stale_extensions,
            if_taken: format!(
                "{name} is signed for another key; {}, and then {try_again}",
                clean_hint(&name)
            ),
            if_unsigned: self.why_unsigned(&name, is_new),
        };
        second_run.set_up(command, &self.agent, &self.authority);
        Ok(signing.notice)
    }

    /// The state of this name on the CA. It is an error if another machine holds the name.
    async fn ca_state(&self, name: &Certname, report: &Report) -> Result<Option<State>> {
        let Some(status) = self.puppet.ca.status(name).await? else {
            return Ok(None);
        };

        if report.conflicts_with(&status) {
            return Err(Problem::refused(format!(
                "its name is held for another machine: {}, and then {}",
                obstacle(&status),
                self.try_again
            )));
        }
        Ok(Some(status.state))
    }

    async fn signing_of_new_request(&self, name: &Certname, attempt: &Marker) -> Result<Signing> {
        if self.agent.autosign {
            let token = self.puppet.mint(name, attempt.as_str(), None).await?;
            return Ok(Signing {
                password: Some(token.text),
                notice: format!("{name} gets a single-use token that expires at {}", token.expires_at),
            });
        }

        let notice = match self.password {
            Some(_) => format!("{name} gets the type's challenge password"),
            None => format!("{name} will send a request; approve it in the queue"),
        };
        Ok(Signing {
            password: self.password.clone(),
            notice,
        })
    }

    /// For a machine that already has a request or a certificate.
    fn signing_so_far(&self, name: &Certname, ca_state: Option<State>) -> Result<Signing> {
        let notice = match ca_state {
            Some(State::Requested) => format!("a request for {name} already waits; approve it in the queue"),
            Some(State::Signed) | None => format!("{name} already has a certificate, so it gets no token"),
            Some(State::Revoked) => {
                return Err(Problem::refused(format!(
                    "the certificate of {name} is revoked; \
                     run `hostgate puppet clean {name}` here and `puppet ssl clean` there, then {}",
                    self.try_again
                )));
            }
        };
        Ok(Signing { password: None, notice })
    }

    /// Says why the machine's existing request or certificate will not do, if it lacks an extension of this job.
    async fn stale_extensions(&self, name: &Certname, ca_state: Option<State>) -> Result<Option<String>> {
        let wanted = &self.agent.extension_requests;
        if wanted.is_empty() || ca_state == Some(State::Revoked) {
            return Ok(None);
        }

        let difference = match self.existing_extensions(name, ca_state).await? {
            Some(existing) => extensions::difference(wanted, &existing),
            None => Some("cannot be read from the CA, so its extensions are unknown".to_owned()),
        };
        let Some(difference) = difference else { return Ok(None) };

        let what = if ca_state == Some(State::Requested) {
            "waiting request"
        } else {
            "certificate"
        };
        let fix = match ca_state {
            Some(State::Requested) => "deny it in the queue".to_owned(),
            Some(_) => format!("run `hostgate puppet clean {name}` here and `puppet ssl clean` on the machine"),
            None => "run `puppet ssl clean` on the machine".to_owned(),
        };
        let try_again = self.try_again;
        Ok(Some(format!(
            "the {what} of {name} {difference}; to get a new one, {fix}, then {try_again}"
        )))
    }

    async fn existing_extensions(
        &self,
        name: &Certname,
        ca_state: Option<State>,
    ) -> Result<Option<Vec<extensions::Extension>>> {
        let ca = &self.puppet.ca;
        if ca_state == Some(State::Requested) {
            let contents = ca.request(name).await?.and_then(|request| request.contents);
            return Ok(contents.map(|contents| contents.extensions));
        }

        let pem = ca.certificate_pem(name).await?;
        Ok(pem.as_deref().and_then(extensions::of_certificate))
    }

    fn why_unsigned(&self, name: &Certname, is_new: bool) -> String {
        let has_token = is_new && self.agent.autosign;
        let cause = if has_token && !self.puppet.settings().sign_tokens {
            ", since no policy on the server took its token and puppet.sign_tokens is off"
        } else {
            ""
        };

        let try_again = self.try_again;
        let waited = brief(self.agent.timeout);
        format!(
            "{name} was not signed within {waited}{cause}; see its request in `hostgate callbacks`, then {try_again}"
        )
    }
}
