//! Builds the environment variables from which the built-in Puppet playbooks read their settings.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::domain::puppet::{Agent, Certname};
use crate::secrets::{ExposeSecret, Secret};

const SETTINGS: &str = "HOSTGATE_PUPPET";
/// The text of csr_attributes.yaml. It has a variable of its own, because it holds the challenge password.
const ATTRIBUTES: &str = "HOSTGATE_PUPPET_ATTRIBUTES";
/// Selects the tasks of the first run or of the second.
const STEP: &str = "ANSIBLE_RUN_TAGS";
/// Seconds between the agent's questions to the CA.
const ASK_EVERY: u64 = 3;
/// These override the site's own settings, so that the agent's output is shown and no task is kept in a file or a log.
const ANSIBLE_SETTINGS: [(&str, &str); 6] = [
    ("ANSIBLE_DISPLAY_OK_HOSTS", "1"),
    ("ANSIBLE_DISPLAY_SKIPPED_HOSTS", "0"),
    ("ANSIBLE_NO_LOG", "0"),
    ("ANSIBLE_KEEP_REMOTE_FILES", "0"),
    ("ANSIBLE_DEBUG", "0"),
    ("ANSIBLE_VERBOSITY", "0"),
];

/// What the playbook saves in the machine's puppet.conf.
fn puppet_conf(agent: &Agent, certname: Option<&Certname>) -> Value {
    let mut conf =
        json!({"server": agent.server, "serverport": agent.port.to_string(), "environment": agent.environment});

    if let Some(certname) = certname {
        conf["certname"] = json!(certname);
    }
    if let Some(ca_server) = &agent.ca_server {
        conf["ca_server"] = json!(ca_server);
    }
    conf
}

/// The settings that both runs get. `authority` is the CA's certificates, in PEM.
fn common_settings(agent: &Agent, certname: Option<&Certname>, authority: &str) -> Value {
    let is_ipv6 = agent.server.contains(':');
    let host = if is_ipv6 {
        format!("[{}]", agent.server)
    } else {
        agent.server.to_string()
    };

    json!({
        "saved": puppet_conf(agent, certname),
        "use_sudo": agent.use_sudo,
        "open_source": agent.open_source,
        "package": agent.package,
        "package_url": agent.package_url.as_deref().unwrap_or_default(),
        "installers": format!("https://{host}:{}/packages/current", agent.port),
        "authority": authority,
        "timeout": agent.timeout.as_secs(),
    })
}

/// Sets up the run that installs the agent.
pub fn set_up_first_run(command: &mut Command, agent: &Agent, authority: &str) {
    let settings = common_settings(agent, agent.certname.as_ref(), authority);

    command
        .env(STEP, "install")
        .env(SETTINGS, settings.to_string())
        .envs(ANSIBLE_SETTINGS);
}

/// The text of csr_attributes.yaml.
fn csr_attributes(agent: &Agent, password: Option<&Secret>) -> String {
    let mut attributes =
        json!({"custom_attributes": agent.custom_attributes, "extension_requests": agent.extension_requests});
    if let Some(password) = password {
        attributes["custom_attributes"]["challengePassword"] = password.expose_secret().into();
    }

    // JSON is YAML. The first line keeps Ansible from parsing the text as a value of its own.
    format!("---\n{attributes}")
}

/// The run that gets the machine its certificate and then runs its agent.
pub struct SecondRun<'a> {
    pub name: &'a Certname,
    /// The machine has neither a certificate nor a waiting request.
    pub is_new: bool,
    /// The CA already has a signed certificate of this name.
    pub is_signed: bool,
    pub password: Option<Secret>,
    /// The message with which the playbook fails if that signed certificate turns out to be the machine's.
    pub stale_extensions: Option<String>,
    /// The message with which the playbook fails if that certificate is for another key.
    pub if_taken: String,
    /// The message with which the playbook fails if nobody signs the request in time.
    pub if_unsigned: String,
}

impl SecondRun<'_> {
    pub fn set_up(self, command: &mut Command, agent: &Agent, authority: &str) {
        let has_password = self.password.is_some();
        let has_attributes = !agent.custom_attributes.is_empty() || !agent.extension_requests.is_empty();

        let mut settings = common_settings(agent, Some(self.name), authority);
        settings["writes_attributes"] = (self.is_new && (has_attributes || has_password)).into();
        settings["has_password"] = has_password.into();
        settings["attributes"] = csr_attributes(agent, None).into();

        settings["bootstrap"] = self.bootstrap_arguments(agent);
        settings["run"] = self.agent_run_arguments(agent);

        settings["if_other_environment"] = self.if_other_environment(agent).into();
        settings["stale_extensions"] = self.stale_extensions.unwrap_or_default().into();
        settings["if_taken"] = self.if_taken.into();
        settings["if_unsigned"] = self.if_unsigned.into();

        command
            .env(STEP, "enrol")
            .env(SETTINGS, settings.to_string())
            .env(ATTRIBUTES, csr_attributes(agent, self.password.as_ref()));
    }

    fn bootstrap_arguments(&self, agent: &Agent) -> Value {
        // An agent that is given another key's certificate would otherwise try again until its time is up.
        let ask_every = if self.is_signed { 0 } else { ASK_EVERY };
        let seconds = agent.timeout.as_secs();

        self.puppet_arguments(
            agent,
            &format!("ssl bootstrap --waitforcert {ask_every} --maxwaitforcert {seconds}"),
        )
    }

    fn agent_run_arguments(&self, agent: &Agent) -> Value {
        let mut words = format!(
            "agent --test --server {} --environment {}",
            agent.server, agent.environment
        );

        // Without this the agent switches to the server's choice, as it does for an environment that does not exist.
        if agent.environment_is_chosen {
            words += " --strict_environment_mode";
        }
        self.puppet_arguments(agent, &words)
    }

    /// Adds the options that every `puppet` command gets. No value can hold a space, so splitting on them is safe.
    fn puppet_arguments(&self, agent: &Agent, words: &str) -> Value {
        let name = self.name;
        let seconds = agent.timeout.as_secs();

        let line = format!("{words} --certname {name} --color false --waitforlock 3 --maxwaitforlock {seconds}");
        line.split(' ').collect()
    }

    fn if_other_environment(&self, agent: &Agent) -> String {
        format!(
            "the server does not give {} the environment {}, so nothing was applied; \
             check its spelling, and that no node classifier sets another",
            self.name, agent.environment
        )
    }
}
