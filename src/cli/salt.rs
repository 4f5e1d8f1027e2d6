//! `salt keygen`: a minion's key pair for Terraform's `external` data source, and removing it again.

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::session::{self, Session};
use super::{Exit, Options, input, print};
use crate::backends::Gate;
use crate::backends::salt::{KeptCopy, Pair, Salt};
use crate::config::Config;
use crate::config::salt::{DottedName, KeygenMode};
use crate::domain::audit::AuditAction;
use crate::domain::callback::Source;
use crate::domain::{Problem, Result};
use crate::engine::CommandAction;
use crate::files;
use crate::protocol::{Expect, FindAdmitted, Revoke};
use crate::secrets::{ExposeSecret, Secret};
use crate::store::Store;

const QUERY: &str = r#"{"host": "web1", "site": "dc1"}"#;

/// Make keys for Salt minions that do not exist yet
#[derive(Subcommand)]
#[command(after_help = "Example:\n  echo '{\"host\": \"web1\", \"site\": \"dc1\"}' | hostgate salt keygen")]
pub enum Command {
    Keygen(Keygen),
}

/// Print the key pair of HOST.SITE.DOMAIN, making it at the first call
///
/// Reads `host` and `site` as JSON on standard input, as Terraform's `external` data source sends them.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  echo '{\"host\": \"web1\", \"site\": \"dc1\"}' | hostgate salt keygen\n  \
    hostgate salt keygen -d web1.dc1"
)]
pub struct Keygen {
    /// Remove this minion's key from the master, and our copy of its pair; the full minion id works too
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
    let query: Value = serde_json::from_str(&files::decode(&input::bytes().await?)?)
        .map_err(|error| wrong(&format!("the query is not JSON ({error})")))?;
    let part = |name: &str| -> Result<DottedName> {
        let text = query[name]
            .as_str()
            .ok_or_else(|| wrong(&format!("the query has no text for `{name}`")))?;
        text.parse().map_err(|problem: Problem| problem.about(name))
    };
    part("host")?.within(&part("site")?)
}

/// The template's placeholders start their lines, so the values bring the indentation of a YAML block.
fn indented(pem: &str) -> String {
    pem.trim().lines().map(|line| format!("    {line}\n")).collect()
}

struct Minion<'a> {
    /// `HOST.SITE`, or whatever `--delete` was given.
    short_name: DottedName,
    id: DottedName,
    session: &'a Session,
    config: &'a Config,
    kept: KeptCopy,
}

impl Minion<'_> {
    /// The pair that we already have, if any. `holder` is the key that the master has under the id.
    fn known_pair(&self, holder: &Result<Option<String>>, secret: &Secret) -> Result<Option<Pair>> {
        let id = &self.id;
        // Anyone can put a key under the id, and neither that nor an outage must stop every plan.
        if let Some(copy) = self.kept.get(secret)? {
            match holder {
                Err(problem) => print::complain(&format!("the master's key for {id} was not checked: {problem}")),
                Ok(held @ Some(_)) if *held != copy.fingerprint() => print::complain(&format!(
                    "the master has another key for {id}, so its minion will show as a conflict"
                )),
                Ok(_) => {}
            }
            return Ok(Some(copy));
        }
        let Some(holder) = &holder.clone()? else {
            return Ok(None);
        };
        let of_script = self
            .config
            .directory
            .join(&self.config.salt_keygen.import_from)
            .join(self.short_name.as_str());
        match Pair::read_from(&of_script)?.filter(|pair| pair.fingerprint().as_ref() == Some(holder)) {
            Some(pair) => self.kept.put(&pair, secret).map(|()| Some(pair)),
            None => Err(Problem::refused(format!(
                "the Salt master already has a key for {id} ({holder}), whose private half is not kept here; \
                 if no machine needs it, run `hostgate salt keygen -d {}`",
                self.short_name
            ))),
        }
    }

    async fn expect(&self, fingerprint: Option<String>) -> Result<()> {
        self.session
            .ask(Expect {
                source: Source::Salt,
                name: self.id.to_string(),
                fingerprint,
            })
            .await
    }

    async fn pair_made_here(&self) -> Result<Pair> {
        let secret = self.kept.secret().await?;
        let holder = self
            .session
            .ask(FindAdmitted {
                source: Source::Salt,
                name: self.id.to_string(),
            })
            .await;
        // Only a new key is expected, or a plan would let back in one that someone has since deleted.
        if let Some(pair) = self.known_pair(&holder, &secret)? {
            return Ok(pair);
        }
        let pair = Pair::generate()?;
        self.expect(pair.fingerprint()).await?;
        self.kept.put(&pair, &secret).map(|()| pair)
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
        let holder = salt.admitted(id).await;
        if let Some(pair) = self.known_pair(&holder, &secret)? {
            if matches!(holder, Ok(None)) {
                print::complain(&format!(
                    "the key of {id} was deleted on the master, so its minion will wait in the queue"
                ));
            }
            return Ok(pair);
        }
        home.prepare()?;
        let store = Store::open(&home.store_file(), crate::clock::Clock::System)?;
        let intent = (
            AuditAction::Intent,
            "approve: a salt key, to be made by the master".into(),
        );
        let action = CommandAction::begin(home, store, id.into(), intent, AuditAction::Error).await?;

        match self.have_master_make_pair(&salt, &secret).await {
            Ok((pair, held)) => action
                .end(AuditAction::Approve, format!("salt key {held}, made by the master"))
                .await
                .map(|()| pair),
            Err(problem) => {
                // The first cause is the one to report, and the entry above already shows the try.
                let _ = action
                    .end(AuditAction::Error, format!("approve was not confirmed: {problem}"))
                    .await;
                Err(problem)
            }
        }
    }

    /// Returns the pair with its fingerprint, once its copy is kept and the master lists it.
    async fn have_master_make_pair(&self, salt: &Salt, secret: &Secret) -> Result<(Pair, String)> {
        let id = self.id.as_str();
        let pair = match salt.generate(id).await {
            Ok(pair) => pair,
            Err(problem) if problem.is_retryable() => return Err(self.take_key_back(salt, problem).await),
            Err(problem) => return Err(problem),
        };
        if let Err(problem) = self.kept.put(&pair, secret) {
            return Err(self.take_key_back(salt, problem).await);
        }

        let held = salt
            .admitted(id)
            .await
            .map_err(|problem| problem.about("the pair is made, but not read back"))?;
        let Some(held) = held.filter(|held| pair.fingerprint().as_ref() == Some(held)) else {
            self.kept.remove()?;
            return Err(Problem::refused(format!(
                "the Salt master made a pair but does not list it as {id}; see its log"
            )));
        };
        Ok((pair, held))
    }

    /// For a key that the master may have accepted, and whose private half nobody will ever have.
    /// Returns `cause`, with what became of that key.
    async fn take_key_back(&self, salt: &Salt, cause: Problem) -> Problem {
        let id = self.id.as_str();
        // A lost reply may hide that it was done, so only the read-back counts.
        let _ = salt.revoke(id).await;
        let outcome = match salt.admitted(id).await {
            Ok(None) => format!("the master holds no key for {id}"),
            _ => format!("the master may hold a key for {id}, which `hostgate salt keygen -d {id}` removes"),
        };
        let message = format!("{cause}; {outcome}");
        cause.with_message(message)
    }

    async fn print_pair(&self) -> Result<()> {
        let pair = match self.config.salt_keygen.mode {
            KeygenMode::Master => self.pair_made_by_master().await?,
            KeygenMode::Local => self.pair_made_here().await?,
        };
        let (private, public) = (indented(pair.private.expose_secret()), indented(&pair.public));
        print::json(&json!({"salt_private_key": private, "salt_public_key": public}))
    }

    /// Whether there is a copy here, or a key on the master.
    async fn is_known(&self) -> Result<bool> {
        let ask = FindAdmitted {
            source: Source::Salt,
            name: self.id.to_string(),
        };
        Ok(self.kept.exists() || self.session.ask(ask).await?.is_some())
    }

    /// The minion that `--delete` means. The name is `HOST.SITE` if such a minion is known, and else may be a full id.
    async fn or_by_full_id(self, domain: &DottedName) -> Result<Self> {
        if self.is_known().await? {
            return Ok(self);
        }

        // Two ids can share a lock, so only one is held at a time.
        let Self {
            short_name: given,
            id,
            session,
            config,
            kept,
        } = self;
        drop(kept);
        // Outside the domain, only our own copy shows that the name is not some other minion's.
        let has_copy = KeptCopy::lock(given.clone(), &session.home, config).await?.exists();
        let id = if has_copy || given.is_minion_id_in(domain) {
            given.clone()
        } else {
            id
        };
        let kept = KeptCopy::lock(id.clone(), &session.home, config).await?;
        Ok(Self {
            short_name: given,
            id,
            session,
            config,
            kept,
        })
    }

    async fn delete(&self) -> Result<()> {
        let (name, reason) = (self.id.to_string(), Some("salt keygen --delete".into()));
        // First, or a minion that is still up could come straight back in.
        self.expect(None).await?;
        let key = self
            .session
            .ask(Revoke {
                source: Source::Salt,
                name,
                fingerprint: None,
                reason,
            })
            .await?;
        let had_copy = self.kept.remove()?;
        if self.session.options.json {
            print::json(&json!({"id": self.id, "removed_key": key, "removed_copy": had_copy}))?;
        } else if key.is_none() && !had_copy {
            print::complain(&format!(
                "there was no key for {}; if it is in another domain, give --domain",
                self.id
            ));
        }
        Ok(())
    }
}

impl Command {
    pub async fn run(self, options: &Options) -> Result<Exit> {
        let Self::Keygen(Keygen { delete, domain }) = self;
        options.require_writable()?;
        let (home, is_deletion) = (options.home()?, delete.is_some());
        let config = &Config::load(&home)?;
        let short_name = match delete {
            Some(name) => name,
            None => read_query().await?,
        };
        let domain = domain.as_ref().unwrap_or(&config.salt_keygen.domain);
        let id = short_name.within(domain)?;
        let kept = KeptCopy::lock(id.clone(), &home, config).await?;
        // Terraform passes a Ctrl-C on, which must not come between making a key and keeping it.
        let _signals_are_ignored = session::termination()?;
        let session = Session::for_command(options).await?;
        let minion = Minion {
            short_name,
            id,
            session: &session,
            config,
            kept,
        };
        let work = async {
            if is_deletion {
                minion.or_by_full_id(domain).await?.delete().await
            } else {
                minion.print_pair().await
            }
        };
        let result = work.await;
        session.close().await;
        result.map(|()| Exit::Success)
    }
}
