//! Reading and checking config.toml.

pub mod changes;
pub mod edit;
mod home;
mod job_spec;
pub mod pasted;
pub mod puppet;
pub mod salt;
pub mod sections;
mod types;
pub mod values;
pub mod wrapper;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use home::Home;
use sections::ServerCertificate;
use serde::Deserialize;
pub use types::playbook_type;

use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::domain::text::{nearest, printable};
use crate::domain::{Problem, Result};
use crate::files;
use crate::planning::Types;
use crate::secrets::SecretRef;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listener: sections::Listener,
    pub api: Option<sections::Api>,
    pub server: Option<sections::Server>,
    pub awx: Option<sections::Awx>,
    pub salt: Option<salt::Salt>,
    pub salt_keygen: salt::Keygen,
    pub puppet: Option<puppet::Puppet>,
    pub jobs: sections::Jobs,
    pub cleanup: sections::Cleanup,
    pub retention: sections::Retention,
    pub notify: sections::Notify,
    #[serde(rename = "types")]
    type_tables: BTreeMap<String, sections::TypeTable>,
    #[serde(skip)]
    pub types: Types,
    /// Where relative paths start.
    #[serde(skip)]
    pub directory: PathBuf,
}

/// A setting that is well-formed but wrong, with the path of keys that leads to it.
struct Mistake {
    keys: Vec<String>,
    message: String,
}

impl Mistake {
    fn at(keys: &[&str], message: impl Into<String>) -> Self {
        Self {
            keys: keys.iter().map(|key| (*key).to_owned()).collect(),
            message: message.into(),
        }
    }

    /// Where in the file the deepest of the keys stands.
    fn offset(&self, text: &str) -> Option<usize> {
        let document = toml_edit::Document::parse(text).ok()?;
        let (mut item, mut offset) = (document.as_item(), None);
        for name in &self.keys {
            let Some((key, inner)) = item.as_table_like().and_then(|table| table.get_key_value(name)) else {
                break;
            };
            (item, offset) = (inner, key.span().map(|span| span.start).or(offset));
        }
        offset
    }
}

impl Config {
    /// A missing file is the default config.
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config_file();
        Self::parse(&files::read_if_present(&path)?.unwrap_or_default(), &path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        // The line is named but never quoted: a misplaced secret is a likely mistake.
        let problem = |offset: Option<usize>, message: &str| {
            let before = offset.and_then(|offset| text.as_bytes().get(..offset));
            let line = before.map(|before| format!(" line {}", memchr::memchr_iter(b'\n', before).count() + 1));
            Problem::invalid(format!(
                "{}{}: {}",
                path.display(),
                line.unwrap_or_default(),
                printable(message)
            ))
        };
        let mut config: Self = toml_edit::de::from_str(text).map_err(|error| {
            problem(
                error.span().map(|span| span.start),
                &(explain(error.message()) + &pasted::hint(text)),
            )
        })?;
        config.directory = path.parent().unwrap_or(Path::new(".")).into();
        config.resolve().map_err(|wrong| {
            problem(
                wrong.offset(text),
                &format!("{}: {}", wrong.keys.join("."), wrong.message),
            )
        })?;
        Ok(config)
    }

    fn resolve(&mut self) -> Result<(), Mistake> {
        let prefix = &self.cleanup.prefix;
        if !prefix.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !prefix
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        {
            let why =
                "start it with a letter and use only letters, digits, _ and -; it is what marks a host as removable";
            return Err(Mistake::at(&["cleanup", "prefix"], why));
        }
        if let Some(awx) = &self.awx {
            if awx.token.is_some() && awx.password.is_some() {
                return Err(Mistake::at(
                    &["awx", "password"],
                    "give a token or a password, not both",
                ));
            }
            if awx.password.is_some() && awx.username.is_none() {
                return Err(Mistake::at(
                    &["awx", "password"],
                    "a password needs `username` beside it",
                ));
            }
        }
        if self
            .salt
            .as_ref()
            .is_some_and(|salt| !salt.url.is_tls() && !salt.url.is_loopback())
        {
            let why = "the password and minions' keys would cross the network in clear; use https";
            return Err(Mistake::at(&["salt", "url"], why));
        }
        let listener = &self.listener;
        check_pair("listener", &listener.cert_file, &listener.key_file)?;
        if let Some(api) = &self.api {
            check_pair("api", &api.cert_file, &api.key_file)?;
            if self.api_certificate().is_none() && !api.bind.ip().is_loopback() && !api.allow_plain_http {
                let why = "tokens would cross the network in clear; set `tls = true`, or `allow_plain_http = true`";
                return Err(Mistake::at(&["api", "bind"], why));
            }
            if api.bind.port() != 0 && api.bind.port() == listener.bind.port() {
                return Err(Mistake::at(
                    &["api", "bind"],
                    "operators and machines never share a port; pick another",
                ));
            }
        }
        self.puppet.iter().try_for_each(puppet::Puppet::check)?;
        self.types = types::resolve(self)?;
        Ok(())
    }

    fn certificate(
        &self,
        tls: bool,
        certificate: &Option<PathBuf>,
        key: &Option<PathBuf>,
    ) -> Option<ServerCertificate> {
        match certificate.as_ref().zip(key.as_ref()) {
            Some((certificate, key)) => Some(ServerCertificate::Files {
                certificate: self.directory.join(certificate),
                key: self.directory.join(key),
            }),
            None => tls.then_some(ServerCertificate::Generated),
        }
    }

    pub fn listener_certificate(&self) -> Option<ServerCertificate> {
        self.certificate(self.listener.tls, &self.listener.cert_file, &self.listener.key_file)
    }

    pub fn api_certificate(&self) -> Option<ServerCertificate> {
        self.api
            .as_ref()
            .and_then(|api| self.certificate(api.tls, &api.cert_file, &api.key_file))
    }

    /// Every inventory that may hold temporary hosts. Clean-up looks nowhere else.
    pub fn provisioning_inventories(&self) -> Vec<InventoryRef> {
        let default = self.awx.as_ref().map(|awx| InventoryRef {
            backend: Backend::Awx,
            name: awx.inventory.clone(),
            organization: awx.organization.clone(),
        });
        let of_types = self.types.inventories().cloned();
        let mut all: Vec<InventoryRef> = Vec::new();
        // Types come first, since they may name the organization that the default leaves open.
        for inventory in of_types.chain(default).chain([InventoryRef::local()]) {
            if !all.iter().any(|known| known.may_be(&inventory)) {
                all.push(inventory);
            }
        }
        all
    }

    /// Whether a minion with a pair from `salt keygen` can get a type's states. A key that the master makes is accepted
    /// at once, so it never comes through the queue.
    pub fn runs_states_on_new_minions(&self) -> bool {
        self.salt_keygen.mode == salt::KeygenMode::Local && self.types.iter().any(|each| !each.patterns.is_empty())
    }

    pub fn secret_references(&self) -> impl Iterator<Item = &SecretRef> {
        let of_awx = self.awx.iter().flat_map(|awx| [&awx.token, &awx.password]);
        let of_server = self.server.iter().map(|server| &server.token);
        let optional = of_awx
            .chain(of_server)
            .chain([&self.notify.webhook, &self.salt_keygen.encrypt_with]);
        let of_agents = self
            .type_tables
            .values()
            .flat_map(|table| &table.puppet)
            .map(|it| &it.challenge_password);
        let of_logins = self.type_tables.values().flat_map(|table| table.connection.secrets());
        let of_puppet = self.puppet.iter().flat_map(puppet::Puppet::secrets);
        let required = self.salt.iter().map(|salt| &salt.password).chain(of_puppet);
        optional.chain(of_agents).chain(of_logins).flatten().chain(required)
    }

    /// Environment variables that hold our own secrets, which a local job must not inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        let named = self.secret_references().filter_map(|reference| match reference {
            SecretRef::Env(name) => Some(name.clone()),
            _ => None,
        });
        named
            .chain(["HOSTGATE_TOKEN".to_owned(), "CREDENTIALS_DIRECTORY".to_owned()])
            .collect()
    }
}

fn check_pair(table: &str, certificate: &Option<PathBuf>, key: &Option<PathBuf>) -> Result<(), Mistake> {
    if certificate.is_some() != key.is_some() {
        return Err(Mistake::at(
            &[table],
            "cert_file and key_file go together; set both or neither",
        ));
    }
    Ok(())
}

/// Rewords the parser's messages where we can name the fix.
fn explain(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    if let (true, Some(unknown)) = (message.starts_with("unknown field"), names.next()) {
        let known: Vec<&str> = names.collect();
        return match nearest(unknown, known.iter().copied()) {
            Some(key) => format!("unknown key `{unknown}`; did you mean `{key}`?"),
            None => format!("unknown key `{unknown}`; the keys here are {}", known.join(", ")),
        };
    }
    if message.contains("escape") || message.contains("unicode value") {
        return format!("{message}; write a Windows path in single quotes, as 'C:\\path'");
    }
    message
        .replace("expected a nonzero u32", "expected a whole number above 0")
        .replace("expected a nonzero u16", "expected a port from 1 to 65535")
        .replace("expected u32", "expected a whole number")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(text, Path::new("/etc/hostgate/config.toml"))
    }

    #[test]
    fn the_starter_config_is_valid_and_so_are_its_commented_examples() {
        assert!(parse(edit::STARTER).unwrap().types.find("hello").is_some());
        let uncommented: Vec<&str> = edit::STARTER
            .lines()
            .map(|line| line.strip_prefix("#~ ").unwrap_or(line))
            .collect();
        assert!(parse(&uncommented.join("\n")).unwrap().types.find("RHEL").is_some());
    }

    #[test]
    fn mistakes_name_the_line_and_the_fix() {
        for (text, wanted) in [
            (
                "[jobs]\n\nmax_runing = 3",
                "line 3: unknown key `max_runing`; did you mean `max_running`?",
            ),
            ("[jobs]\nmax_running\u{a0}= 3", "line 2 holds a no-break"),
            ("[jobs]\nmax_running = 0", "above 0"),
            ("[cleanup]\nstale_after = 24", "line 2: expected a duration in quotes"),
            ("[cleanup]\nprefix = \"\"", "line 2: cleanup.prefix"),
            ("[api]\nbind = \"0.0.0.0:8471\"\ntls = false", "allow_plain_http"),
            (
                "[types.a]\ncommand = [\"x\"]\nauto_approve = true",
                "line 3: expected a list of networks",
            ),
            ("\n[types.a]\ntimeout = \"1m\"", "line 2: types.a: give exactly one of"),
            ("[types.a]\ntemplate = \"T\"", "hostgate login"),
            (
                "[types.a]\ncommand = [\"x\"]\ncredentials = [\"c\"]",
                "line 3: types.a.credentials",
            ),
            (
                "[types.a]\ncommand = [\"x\"]\n[types.A]\ncommand = [\"x\"]",
                "letter case",
            ),
            (
                "[types.a]\ncommand = [\"x\"]\nextra_vars = { ipaddress = \"x\" }",
                "set by hostgate",
            ),
            ("[types.a]\nplaybook = \"C:\\Users\\x.yml\"", "single quotes"),
        ] {
            let message = parse(text).unwrap_err().message;
            assert!(message.contains(wanted), "{text}: {message}");
        }
    }

    #[test]
    fn a_secret_written_in_place_of_a_reference_is_not_echoed() {
        let message = parse("[awx]\nurl = \"aap\"\ntoken = \"hunter2\"").unwrap_err().message;
        assert!(
            message.contains("line 3") && message.contains("env:NAME") && !message.contains("hunter2"),
            "{message}"
        );
    }
}
