//! Reads and checks config.toml.

pub mod changes;
mod checks;
pub mod console;
pub mod edit;
pub mod expected;
mod handover;
mod home;
mod job_spec;
mod mistake;
pub mod pasted;
pub mod proof;
pub mod puppet;
mod rules;
pub mod salt;
pub mod sections;
mod stages;
pub mod store;
mod type_table;
mod types;
pub mod values;
pub mod wrapper;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use home::Home;
use mistake::{ConfigFile, Mistake};
use sections::ServerCertificate;
use serde::Deserialize;
use type_table::TypeTable;
pub use types::playbook_type;

use crate::domain::Result;
use crate::domain::expected::ListName;
use crate::domain::host::InventoryRef;
use crate::domain::job::Backend;
use crate::files;
use crate::planning::Types;
use crate::planning::rules::Rules;
use crate::secrets::SecretRef;

/// The whole of config.toml, with one field for each table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listener: sections::Listener,
    pub api: Option<sections::Api>,
    pub server: Option<sections::Server>,
    pub store: store::StoreTable,
    pub awx: Option<sections::Awx>,
    pub salt: Option<salt::Salt>,
    pub salt_keygen: salt::Keygen,
    pub puppet: Option<puppet::Puppet>,
    pub jobs: sections::Jobs,
    pub cleanup: sections::Cleanup,
    pub retention: sections::Retention,
    pub notify: sections::Notify,
    pub notices: sections::Notices,
    pub proof: proof::ProofTable,
    pub console: console::ConsoleTable,
    /// The lists that are kept in step with a source.
    pub expected: BTreeMap<ListName, expected::SourceTable>,
    #[serde(rename = "rules")]
    rule_tables: Vec<rules::RuleTable>,
    /// Built from `rule_tables` once the types are known.
    #[serde(skip)]
    pub rules: Rules,
    #[serde(rename = "types")]
    type_tables: BTreeMap<String, TypeTable>,
    /// Built from `type_tables` once the rest has been checked.
    #[serde(skip)]
    pub types: Types,
    /// The folder of the config file, from which relative paths start.
    #[serde(skip)]
    pub directory: PathBuf,
}

impl Config {
    /// Reads the home's config. A missing file gives the defaults.
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config_file();
        let text = files::read_if_present(&path)?.unwrap_or_default();
        Self::parse(&text, &path)
    }

    /// Parses and checks `text` as the config file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let file = ConfigFile { path, text };

        let mut config: Self = toml_edit::de::from_str(text).map_err(|error| file.parse_problem(&error))?;
        config.directory = path.parent().unwrap_or(Path::new(".")).into();

        checks::check(&config).map_err(|mistake| file.setting_problem(&mistake))?;
        config.types = types::resolve(&config).map_err(|mistake| file.setting_problem(&mistake))?;
        handover::check_inventories_are_apart(&config).map_err(|mistake| file.setting_problem(&mistake))?;
        expected::check(&config).map_err(|mistake| file.setting_problem(&mistake))?;
        config.rules = rules::resolve(&config).map_err(|mistake| file.setting_problem(&mistake))?;
        Ok(config)
    }

    /// None if the listener speaks plain HTTP.
    pub fn listener_certificate(&self) -> Option<ServerCertificate> {
        let listener = &self.listener;
        self.certificate(
            listener.tls,
            listener.cert_file.as_deref(),
            listener.key_file.as_deref(),
        )
    }

    /// None if the operator API is off, or speaks plain HTTP.
    pub fn api_certificate(&self) -> Option<ServerCertificate> {
        let api = self.api.as_ref()?;
        self.certificate(api.tls, api.cert_file.as_deref(), api.key_file.as_deref())
    }

    /// Naming the files turns TLS on, whatever `tls` says.
    fn certificate(&self, tls: bool, cert_file: Option<&Path>, key_file: Option<&Path>) -> Option<ServerCertificate> {
        if let Some((cert_file, key_file)) = cert_file.zip(key_file) {
            return Some(ServerCertificate::Files {
                certificate: self.directory.join(cert_file),
                key: self.directory.join(key_file),
            });
        }
        tls.then_some(ServerCertificate::Generated)
    }

    /// Every inventory that may hold temporary hosts. Clean-up looks nowhere else.
    pub fn provisioning_inventories(&self) -> Vec<InventoryRef> {
        let awx_default = self.awx.as_ref().map(|awx| InventoryRef {
            backend: Backend::Awx,
            name: awx.inventory.clone(),
            organization: awx.organization.clone(),
        });
        // The types' inventories come first, because a type may name the organization that the default leaves open.
        let of_types = self.types.inventories().cloned();
        let candidates = of_types.chain(awx_default).chain([InventoryRef::local()]);

        let mut inventories: Vec<InventoryRef> = Vec::new();
        for candidate in candidates {
            if !inventories.iter().any(|known| known.may_be(&candidate)) {
                inventories.push(candidate);
            }
        }
        inventories
    }

    /// Whether a minion with a key pair from `salt keygen` can get a type's states. A key that the master makes is
    /// accepted at once, so it never comes through the queue.
    pub fn runs_states_on_new_minions(&self) -> bool {
        let has_type_for_minions = self.types.iter().any(|server_type| !server_type.patterns.is_empty());
        self.salt_keygen.mode == salt::KeygenMode::Local && has_type_for_minions
    }

    /// Every reference to a secret in the config.
    pub fn secret_references(&self) -> impl Iterator<Item = &SecretRef> {
        let mut references = Vec::new();

        if let Some(awx) = &self.awx {
            references.extend(&awx.token);
            references.extend(&awx.password);
        }
        if let Some(server) = &self.server {
            references.extend(&server.token);
        }
        references.extend(&self.store.url);
        references.extend(&self.notify.webhook);
        references.extend(self.expected.values().flat_map(|source| &source.token));
        references.extend(&self.salt_keygen.encrypt_with);

        references.extend(self.type_tables.values().flat_map(TypeTable::secret_references));

        if let Some(salt) = &self.salt {
            references.push(&salt.password);
        }
        if let Some(puppet) = &self.puppet {
            references.extend(&puppet.token_secret);
            references.push(&puppet.private_key);
        }
        references.into_iter()
    }

    /// The environment variables that hold hostgate's own secrets, which a local job must not inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        for reference in self.secret_references() {
            if let SecretRef::Env(name) = reference {
                names.push(name.clone());
            }
        }

        names.extend(["HOSTGATE_TOKEN", "CREDENTIALS_DIRECTORY"].map(String::from));
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Code;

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
            let problem = parse(text).unwrap_err();
            assert!(problem.message.contains(wanted), "{text}: {problem}");
            assert_eq!(problem.code, Code::ConfigInvalid);
        }
    }

    #[test]
    fn a_line_that_cannot_be_parsed_is_in_neither_the_message_nor_its_causes() {
        let problem = parse("[awx]\ntoken = hunter2").unwrap_err();

        assert!(!format!("{problem:?}").contains("hunter2"), "{problem:?}");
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
