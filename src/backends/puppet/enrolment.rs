//! A `puppet` type's job: two runs of a built-in playbook, with the CA consulted in between.
//!
//! The first run installs the agent and reports its certname. Only then is a token made, so that it can be short-lived
//! and its secret stays in this process. The token reaches the second run through its environment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::ca::{State, Status};
use super::{Puppet, clean_hint, extensions, obstacle};
use crate::domain::attempt::Marker;
use crate::domain::plan::Plan;
use crate::domain::puppet::{Agent, Certname, OsType};
use crate::domain::time::brief;
use crate::domain::{Problem, Result};
use crate::files;
use crate::secrets::{ExposeSecret, Secret, SecretRef};

const LINUX: &str = include_str!("../../../assets/puppet-linux.yml");
const WINDOWS: &str = include_str!("../../../assets/puppet-windows.yml");
const VERDICT: &str = include_str!("../../../assets/puppet-verdict.yml");
const SETTINGS: &str = "HOSTGATE_PUPPET";
const ATTRIBUTES: &str = "HOSTGATE_PUPPET_ATTRIBUTES";
const STEP: &str = "ANSIBLE_RUN_TAGS";
/// Seconds between the agent's questions to the CA.
const ASK_EVERY: u64 = 3;

/// What the first run found on the machine.
#[derive(Deserialize)]
struct Report {
    certname: String,
    has_key: bool,
    has_certificate: bool,
    /// Of its certificate, or else of the request that it last sent. Empty if it has neither.
    fingerprint: String,
}

impl Report {
    fn read(json: Option<&str>) -> Result<(Certname, Self)> {
        let report: Option<Self> = json.and_then(|json| serde_json::from_str(json).ok());
        let report = report.ok_or_else(|| Problem::refused("the agent did not report its certname"))?;
        let certname = report.certname.parse().map_err(|problem| {
            Problem::refused(format!(
                "the machine's own name will not do: {problem}, or set `certname`"
            ))
        })?;
        Ok((certname, report))
    }
}

#[derive(Clone)]
pub struct Enrolment {
    puppet: Arc<Puppet>,
    agent: Agent,
    os_type: OsType,
    authority: String,
    password: Option<Secret>,
    /// How to have the job run once more.
    try_again: &'static str,
}

impl Enrolment {
    /// Reads every file and secret that the job will need, so that none is found missing halfway.
    pub async fn prepare(puppet: Option<&Arc<Puppet>>, agent: &Agent, over_winrm: bool) -> Result<Self> {
        let ca_url = &agent.ca_url;
        let puppet = puppet
            .filter(|puppet| puppet.settings().url.to_string() == *ca_url)
            .cloned();
        let puppet = puppet
            .ok_or_else(|| Problem::refused(format!("it was approved for {ca_url}, which puppet.url no longer is")))?;
        let os_type = match (agent.os_type, over_winrm) {
            (Some(OsType::Linux), true) => {
                return Err(Problem::refused(
                    "WinRM reaches only Windows; remove the type's `os_type`, or use SSH",
                ));
            }
            (None, true) => OsType::Windows,
            (given, _) => given.unwrap_or(OsType::Linux),
        };
        let read = async {
            puppet.ca.client().await?;
            if agent.autosign {
                puppet.token_secret().await?;
            }
            let password = match &agent.challenge_password {
                Some(reference) => Some(
                    reference
                        .parse::<SecretRef>()?
                        .resolve_line(&puppet.ca.config_dir)
                        .await?,
                ),
                None => None,
            };
            Ok((puppet.ca.authority_pem()?, password))
        };
        // Holding the launch for these would hold every other local job too.
        let (authority, password) = read
            .await
            .map_err(|problem: Problem| Problem::refused(problem.message))?;
        Ok(Self {
            puppet,
            agent: agent.clone(),
            os_type,
            authority,
            password,
            try_again: "relaunch",
        })
    }

    /// A job whose keys came with its command cannot be relaunched, so its failures must not advise that.
    pub fn for_plan(self, plan: &Plan) -> Self {
        let try_again = if plan.needs_brought_keys() {
            "run `hostgate provision` again"
        } else {
            self.try_again
        };
        Self { try_again, ..self }
    }

    /// Writes the playbook in the job's own folder, and returns its path.
    pub fn write_playbook(&self, private: &Path) -> Result<PathBuf> {
        let path = private.join("puppet.yml");
        let text = if self.os_type == OsType::Windows {
            WINDOWS
        } else {
            LINUX
        };
        files::replace(&private.join("puppet-verdict.yml"), VERDICT.as_bytes())?;
        files::replace(&path, text.as_bytes()).map(|()| path)
    }

    fn settings(&self, certname: Option<&Certname>) -> serde_json::Value {
        let agent = &self.agent;
        let host = if agent.server.contains(':') {
            format!("[{}]", agent.server)
        } else {
            agent.server.to_string()
        };
        let mut saved =
            json!({"server": agent.server, "serverport": agent.port.to_string(), "environment": agent.environment});
        for (name, value) in [("certname", json!(certname)), ("ca_server", json!(agent.ca_server))] {
            if !value.is_null() {
                saved[name] = value;
            }
        }
        json!({
            "saved": saved,
            "use_sudo": agent.use_sudo,
            "open_source": agent.open_source,
            "package": agent.package,
            "package_url": agent.package_url.as_deref().unwrap_or_default(),
            "installers": format!("https://{host}:{}/packages/current", agent.port),
            "authority": self.authority,
            "timeout": agent.timeout.as_secs(),
        })
    }

    pub fn aim_first_run(&self, command: &mut Command) {
        command
            .env(STEP, "install")
            .env(SETTINGS, self.settings(self.agent.certname.as_ref()).to_string());
        // Whatever the site's own settings are: the agent's output is shown, and no task is kept in a file or log.
        command.envs([
            ("ANSIBLE_DISPLAY_OK_HOSTS", "1"),
            ("ANSIBLE_DISPLAY_SKIPPED_HOSTS", "0"),
            ("ANSIBLE_NO_LOG", "0"),
            ("ANSIBLE_KEEP_REMOTE_FILES", "0"),
            ("ANSIBLE_DEBUG", "0"),
            ("ANSIBLE_VERBOSITY", "0"),
        ]);
    }

    /// Reads the first run's `report`, and aims the same command at the second. Returns a line for the job's output.
    pub async fn aim_second_run(
        &self,
        command: &mut Command,
        report: Option<&str>,
        attempt: &Marker,
    ) -> Result<String> {
        let (
            name,
            Report {
                has_key,
                has_certificate,
                fingerprint,
                ..
            },
        ) = Report::read(report)?;
        let Self { agent, try_again, .. } = self;
        agent.allow(&name)?;
        let status = self.puppet.ca.status(&name).await?;
        // A certificate for another key is found out by the agent, but a request would only be waited for.
        let is_anothers =
            |status: &&Status| !has_key || status.state == State::Requested && fingerprint != status.fingerprint;
        if let Some(status) = status.as_ref().filter(is_anothers) {
            let obstacle = obstacle(status);
            return Err(Problem::refused(format!(
                "its name is held for another machine: {obstacle}, and then {try_again}"
            )));
        }
        let held = status.map(|status| status.state);
        let is_new = held.is_none() && !has_certificate;
        let stale = if is_new {
            None
        } else {
            self.stale_extensions(&name, held).await?
        };
        // A certificate that the machine has not fetched may be another key's, which only its agent can tell.
        if let Some(why) = stale
            .as_ref()
            .filter(|_| has_certificate || held == Some(State::Requested))
        {
            return Err(Problem::refused(why.clone()));
        }

        let mut password = self.password.clone().filter(|_| is_new);
        let note = match held {
            Some(State::Revoked) => {
                let fix =
                    format!("run `hostgate puppet clean {name}` here and `puppet ssl clean` there, then {try_again}");
                return Err(Problem::refused(format!("the certificate of {name} is revoked; {fix}")));
            }
            Some(State::Requested) => format!("a request for {name} already waits; approve it in the queue"),
            _ if !is_new => format!("{name} already has a certificate, so it gets no token"),
            _ if agent.autosign => {
                let token = self.puppet.mint(&name, attempt.as_str(), None).await?;
                password = Some(token.text);
                format!("{name} gets a single-use token that expires at {}", token.expires_at)
            }
            _ if password.is_some() => format!("{name} gets the type's challenge password"),
            _ => format!("{name} will send a request; approve it in the queue"),
        };

        let mut settings = self.settings(Some(&name));
        let mut attributes =
            json!({"custom_attributes": agent.custom_attributes, "extension_requests": agent.extension_requests});
        let has_attributes = !agent.custom_attributes.is_empty() || !agent.extension_requests.is_empty();
        settings["writes_attributes"] = (is_new && (has_attributes || password.is_some())).into();
        settings["has_password"] = password.is_some().into();
        // JSON is YAML. The first line keeps Ansible from taking the text for a value of its own.
        settings["attributes"] = format!("---\n{attributes}").into();
        // An agent that is handed another key's certificate would otherwise try again until its time is up.
        let ask_every = if held == Some(State::Signed) { 0 } else { ASK_EVERY };
        let (
            Agent {
                server, environment, ..
            },
            seconds,
        ) = (agent, agent.timeout.as_secs());
        // Each value is one word by its type.
        let arguments = |words: String| {
            let all = format!("{words} --certname {name} --color false --waitforlock 3 --maxwaitforlock {seconds}");
            json!(all.split(' ').collect::<Vec<_>>())
        };
        settings["bootstrap"] = arguments(format!(
            "ssl bootstrap --waitforcert {ask_every} --maxwaitforcert {seconds}"
        ));
        // Otherwise the agent goes over to the server's choice, as it does for an environment that does not exist.
        let strict = if agent.environment_is_chosen {
            " --strict_environment_mode"
        } else {
            ""
        };
        settings["run"] = arguments(format!(
            "agent --test --server {server} --environment {environment}{strict}"
        ));
        settings["if_other_environment"] = format!(
            "the server does not give {name} the environment {environment}, so nothing was applied; \
             check its spelling, and that no node classifier sets another"
        )
        .into();
        settings["stale_extensions"] = stale.unwrap_or_default().into();
        settings["if_taken"] = format!(
            "{name} is signed for another key; {}, and then {try_again}",
            clean_hint(&name)
        )
        .into();
        settings["if_unsigned"] = self.why_unsigned(&name, is_new).into();
        if let Some(password) = password {
            attributes["custom_attributes"]["challengePassword"] = password.expose_secret().into();
        }
        command
            .env(STEP, "enrol")
            .env(SETTINGS, settings.to_string())
            .env(ATTRIBUTES, format!("---\n{attributes}"));
        Ok(note)
    }

    /// Why the request or certificate that the machine already has will not do, if it lacks an extension of this job.
    async fn stale_extensions(&self, name: &Certname, held: Option<State>) -> Result<Option<String>> {
        let wanted = &self.agent.extension_requests;
        if wanted.is_empty() || held == Some(State::Revoked) {
            return Ok(None);
        }

        let ca = &self.puppet.ca;
        let (what, found, fix) = if held == Some(State::Requested) {
            let contents = ca.request(name).await?.and_then(|request| request.contents);
            (
                "waiting request",
                contents.map(|contents| contents.extensions),
                "deny it in the queue".to_owned(),
            )
        } else {
            let pem = ca.call(Method::GET, ["certificate", name], None).await?;
            let here = if held.is_some() {
                format!("`hostgate puppet clean {name}` here and ")
            } else {
                String::new()
            };
            let fix = format!("run {here}`puppet ssl clean` on the machine");
            ("certificate", pem.as_deref().and_then(extensions::of_certificate), fix)
        };
        let difference = match found {
            Some(found) => extensions::difference(wanted, &found),
            None => Some("cannot be read from the CA, so its extensions are unknown".to_owned()),
        };
        Ok(difference.map(|difference| {
            format!(
                "the {what} of {name} {difference}; to get a new one, {fix}, then {}",
                self.try_again
            )
        }))
    }

    fn why_unsigned(&self, name: &Certname, is_new: bool) -> String {
        let cause = match (is_new && self.agent.autosign, self.puppet.settings().sign_tokens) {
            (true, false) => ", since no policy on the server took its token and puppet.sign_tokens is off",
            _ => "",
        };
        let try_again = self.try_again;
        let waited = brief(self.agent.timeout);
        format!(
            "{name} was not signed within {waited}{cause}; see its request in `hostgate callbacks`, then {try_again}"
        )
    }
}
