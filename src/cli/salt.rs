//! `salt keygen`: a minion's key pair for Terraform's `external` data source, and removing it again.

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::session::Session;
use super::{Exit, print};
use crate::backends::Gate;
use crate::backends::salt::{KeptCopy, Pair, Salt};
use crate::config::salt::{DottedName, KeygenMode};
use crate::config::{Config, file};
use crate::domain::audit::Deed;
use crate::domain::callback::Source;
use crate::domain::{Problem, Result};
use crate::platform;
use crate::protocol::{Expect, FindAdmitted, Revoke};
use crate::secrets::{ExposeSecret, Secret};
use crate::store::Store;

const QUERY: &str = r#"{"host": "web1", "site": "dc1"}"#;

/// Make keys for Salt minions that do not exist yet
#[derive(Subcommand)]
#[command(after_help = "Example:\n  hostgate salt keygen -d web1.dc1")]
pub enum Command {
    Keygen(Keygen),
}

/// Print the key pair of HOST.SITE.DOMAIN, making it at the first call
///
/// Reads `host` and `site` as JSON on standard input, as Terraform's `external` data source sends them.
#[derive(Args)]
#[command(after_help = "Examples:\n  echo '{\"host\": \"web1\", \"site\": \"dc1\"}' | hostgate salt keygen\n  \
    hostgate salt keygen -d web1.dc1")]
pub struct Keygen {
    /// Remove this minion's key from the master, and our copy of its pair
    #[arg(short, long, value_name = "HOST.SITE")]
    delete: Option<DottedName>,
    /// The last part of the minion's id [default: salt_keygen.domain, or internal]
    #[arg(long)]
    domain: Option<DottedName>,
}

/// `HOST.SITE`, from standard input.
async fn read_query() -> Result<DottedName> {
    let wrong = |why: &str| Problem::invalid(format!("{why}; give {QUERY} on standard input"));
    if std::io::stdin().is_terminal() {
        return Err(wrong("there is no query"));
    }
    let query: Value = serde_json::from_str(&file::decode(&print::read_input().await?)?)
        .map_err(|error| wrong(&format!("the query is not JSON ({error})")))?;
    let part = |name: &str| -> Result<DottedName> {
        let text = query[name].as_str().ok_or_else(|| wrong(&format!("the query has no text for `{name}`")))?;
        text.parse().map_err(|problem: Problem| problem.about(name))
    };
    part("host")?.within(&part("site")?)
}

/// The template's placeholders start their lines, so the values bring the indentation of a YAML block.
fn indented(pem: &str) -> String {
    pem.trim().lines().map(|line| format!("    {line}\n")).collect()
}

struct Minion<'a> {
    /// As `--delete` takes it.
    short_name: DottedName,
    id: DottedName,
    session: &'a Session,
    config: &'a Config,
    kept: KeptCopy,
}

impl Minion<'_> {
    /// The pair that we already have, if any. `holder` is the key that the master has under the id.
    fn known_pair(&self, holder: Option<&String>, secret: &Secret) -> Result<Option<Pair>> {
        let copy = self.kept.get(secret)?;
        let Some(holder) = holder.filter(|holder| copy.as_ref().is_none_or(|pair| pair.fingerprint() != **holder))
        else {
            return Ok(copy);
        };
        let of_script = self.config.directory.join(&self.config.salt_keygen.import_from).join(self.short_name.as_str());
        match Pair::read_from(&of_script)?.filter(|pair| pair.fingerprint() == *holder) {
            Some(pair) => self.kept.put(&pair, secret).map(|()| Some(pair)),
            None => Err(Problem::refused(format!(
                "the Salt master already has a key for {} ({holder}), whose private half is not kept here; \
                 if its machine is gone, run `hostgate salt keygen -d {}`",
                self.id, self.short_name
            ))),
        }
    }

    async fn expect(&self, fingerprint: Option<String>) -> Result<()> {
        self.session.ask(Expect { source: Source::Salt, name: self.id.to_string(), fingerprint }).await
    }

    async fn pair_made_here(&self) -> Result<Pair> {
        let secret = self.kept.secret().await?;
        let holder = self.session.ask(FindAdmitted { source: Source::Salt, name: self.id.to_string() }).await?;
        let pair = match self.known_pair(holder.as_ref(), &secret)? {
            Some(pair) => pair,
            None => Pair::generate().and_then(|pair| self.kept.put(&pair, &secret).map(|()| pair))?,
        };
        self.expect(Some(pair.fingerprint())).await.map(|()| pair)
    }

    /// This process talks to the master itself, since a private key never passes through an engine.
    async fn pair_made_by_master(&self) -> Result<Pair> {
        let (id, home) = (self.id.as_str(), &self.session.home);
        let no_master =
            "the config has no [salt] table; add one, or with a hostgate server, set salt_keygen.mode = \"local\"";
        let settings = self.config.salt.clone().ok_or_else(|| Problem::invalid(no_master))?;
        let salt = Salt::new(settings, &self.config.directory, &home.state_dir());
        // All that could keep the copy from being saved comes before the key is made.
        let secret = self.kept.secret().await?;
        let holder = salt.admitted(id).await?;
        if let Some(pair) = self.known_pair(holder.as_ref(), &secret)? {
            if holder.is_none() {
                print::complain(&format!(
                    "the key of {id} was deleted on the master, so its minion will wait in the queue"
                ));
            }
            return Ok(pair);
        }
        home.prepare()?;
        let store = Store::open(&home.store_file())?;
        let pair = salt.generate(id).await?;
        if let Err(problem) = self.kept.put(&pair, &secret) {
            // Nobody would ever have its private half.
            return salt.revoke(id).await.and(Err(problem));
        }
        if salt.admitted(id).await? != Some(pair.fingerprint()) {
            self.kept.remove()?;
            return Err(Problem::refused(format!(
                "the Salt master made a pair but does not list it as {id}; see its log"
            )));
        }
        let (target, why) = (id.to_owned(), format!("salt key {}, made by the master", pair.fingerprint()));
        store.write(move |db| db.audit(&platform::user_name(), Deed::Approve, &target, &why)).await.map(|()| pair)
    }

    async fn delete(&self) -> Result<Exit> {
        let (name, reason) = (self.id.to_string(), Some("salt keygen --delete".into()));
        // First, or a minion that is still up could come straight back in.
        self.expect(None).await?;
        let key = self.session.ask(Revoke { source: Source::Salt, name, fingerprint: None, reason }).await?;
        let had_copy = self.kept.remove()?;
        if self.session.options.json {
            print::json(&json!({"id": self.id, "removed_key": key, "removed_copy": had_copy}))?;
        } else if key.is_none() && !had_copy {
            print::complain(&format!("there was no key for {}; give HOST.SITE without the domain", self.id));
        }
        Ok(Exit::Success)
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let Self::Keygen(Keygen { delete, domain }) = self;
        session.options.require_writable()?;
        let config = &Config::load(&session.home)?;
        let short_name = match &delete {
            Some(name) => name.clone(),
            None => read_query().await?,
        };
        let id = short_name.within(domain.as_ref().unwrap_or(&config.salt_keygen.domain))?;
        let minion =
            Minion { short_name, session, config, kept: KeptCopy::lock(id.clone(), &session.home, config).await?, id };
        let pair = match config.salt_keygen.mode {
            _ if delete.is_some() => return minion.delete().await,
            KeygenMode::Master => minion.pair_made_by_master().await?,
            KeygenMode::Local => minion.pair_made_here().await?,
        };
        let (private, public) = (indented(pair.private.expose_secret()), indented(&pair.public));
        print::json(&json!({"salt_private_key": private, "salt_public_key": public})).map(|()| Exit::Success)
    }
}
