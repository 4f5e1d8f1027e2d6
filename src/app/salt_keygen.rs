//! Makes the key pair of a Salt minion that does not exist yet, and removes it again.
//!
//! Terraform asks for the pair at every plan, so an encrypted copy is kept and later calls return that.

use super::{Context, Session, signals};
use crate::backends::salt::{KeptCopy, Pair, Salt};
use crate::backends::{Gate, StateFiles};
use crate::config::salt::{DottedName, KeygenMode};
use crate::config::{Config, Home};
use crate::domain::audit::AuditAction;
use crate::domain::callback::Source;
use crate::domain::{Problem, Result};
use crate::engine::{CommandAction, IfUnreachable, open_store};
use crate::protocol::{Expect, FindAdmitted, Revoke};
use crate::secrets::Secret;

/// What `Keygen::delete` found and removed.
pub struct Deleted {
    pub id: DottedName,
    /// The fingerprint of the key that the master had.
    pub key: Option<String>,
    pub had_copy: bool,
}

pub struct Keygen {
    context: Context,
    home: Home,
    config: Config,
    /// The last part of each minion's id.
    domain: DottedName,
}

impl Keygen {
    /// With no `domain`, the config's is used.
    pub fn new(context: &Context, domain: Option<DottedName>) -> Result<Self> {
        context.require_writable()?;
        let home = context.home()?;
        let config = Config::load(&home)?;

        Ok(Self {
            context: context.clone(),
            domain: domain.unwrap_or_else(|| config.salt_keygen.domain.clone()),
            home,
            config,
        })
    }

    /// Returns the pair of the minion `HOST.SITE`. The first call makes it.
    pub async fn pair(&self, short_name: DottedName) -> Result<Pair> {
        let find_or_make = async |minion: Minion<'_>| match self.config.salt_keygen.mode {
            KeygenMode::Master => minion.pair_made_by_master().await,
            KeygenMode::Local => minion.pair_made_here().await,
        };
        self.with_minion(short_name, find_or_make).await
    }

    /// Removes the master's key and our copy. `name` is `HOST.SITE` or a full minion id.
    pub async fn delete(&self, name: DottedName) -> Result<Deleted> {
        let delete = async |minion: Minion<'_>| minion.or_by_full_id(&self.domain).await?.delete().await;
        self.with_minion(name, delete).await
    }

    /// Runs `work` while holding the lock on the minion's copy.
    async fn with_minion<T>(
        &self,
        short_name: DottedName,
        work: impl AsyncFnOnce(Minion<'_>) -> Result<T>,
    ) -> Result<T> {
        let id = short_name.within(&self.domain)?;
        let copy = KeptCopy::lock(id.clone(), &self.home, &self.config).await?;
        // Terraform passes a Ctrl-C on, which must not come between making a key and saving it.
        let _ignored_signals = signals::termination()?;

        let session = Session::for_command(&self.context).await?;
        let minion = Minion {
            short_name,
            id,
            session: &session,
            config: &self.config,
            copy,
        };
        let result = work(minion).await;

        session.close().await;
        result
    }
}

struct Minion<'a> {
    /// `HOST.SITE`, or the name that was given for deletion.
    short_name: DottedName,
    id: DottedName,
    session: &'a Session,
    config: &'a Config,
    /// Our encrypted copy of the pair, which may not exist yet.
    copy: KeptCopy,
}

impl Minion<'_> {
    /// Asks the engine for the fingerprint of the key that the master has accepted under this id.
    async fn key_on_master(&self) -> Result<Option<String>> {
        let find = FindAdmitted {
            source: Source::Salt,
            name: self.id.to_string(),
        };
        self.session.ask(find).await
    }

    /// Tells the engine which key to accept under this id without an operator. `None` withdraws that.
    async fn expect_key(&self, fingerprint: Option<String>) -> Result<()> {
        let expect = Expect {
            source: Source::Salt,
            name: self.id.to_string(),
            fingerprint,
        };
        self.session.ask(expect).await
    }

    /// The pair that we already have, if any.
    fn existing_pair(&self, on_master: &Result<Option<String>>, secret: &Secret) -> Result<Option<Pair>> {
        if let Some(pair) = self.copy.get(secret)? {
            self.warn_of_mismatch(&pair, on_master);
            return Ok(Some(pair));
        }

        match on_master.clone()? {
            Some(fingerprint) => self.import_pair(&fingerprint, secret).map(Some),
            None => Ok(None),
        }
    }

    /// This only warns: anyone can put a key under the id, and neither that nor an outage may stop every plan.
    fn warn_of_mismatch(&self, pair: &Pair, on_master: &Result<Option<String>>) {
        let id = &self.id;
        let context = &self.session.context;
        match on_master {
            Err(problem) => context.warn(&format!("the master's key for {id} was not checked: {problem}")),
            Ok(key @ Some(_)) if *key != pair.fingerprint() => context.warn(&format!(
                "the master has another key for {id}, so its minion will show as a conflict"
            )),
            Ok(_) => {}
        }
    }

    /// Takes the pair with this fingerprint from the folder `salt_keygen.import_from`.
    fn import_pair(&self, fingerprint: &str, secret: &Secret) -> Result<Pair> {
        let import_from = self.config.directory.join(&self.config.salt_keygen.import_from);
        let found = Pair::read_from(&import_from.join(self.short_name.as_str()))?;
        let Some(pair) = found.filter(|pair| pair.fingerprint().as_deref() == Some(fingerprint)) else {
            return Err(Problem::refused(format!(
                "the Salt master already has a key for {} ({fingerprint}), whose private key is not kept here; \
                 if no machine needs it, run `hostgate salt keygen -d {}`",
                self.id, self.short_name
            )));
        };

        self.copy.put(&pair, secret)?;
        Ok(pair)
    }

    async fn pair_made_here(&self) -> Result<Pair> {
        let secret = self.copy.secret().await?;
        let on_master = self.key_on_master().await;
        // Only a new key is expected. Otherwise a plan would let back in a key that someone has since deleted.
        if let Some(pair) = self.existing_pair(&on_master, &secret)? {
            return Ok(pair);
        }

        let pair = Pair::generate()?;
        self.expect_key(pair.fingerprint()).await?;
        self.copy.put(&pair, &secret)?;
        Ok(pair)
    }

    /// This process talks to the master itself, since a private key never passes through an engine.
    async fn pair_made_by_master(&self) -> Result<Pair> {
        let id = self.id.as_str();
        let Some(settings) = self.config.salt.clone() else {
            return Err(Problem::invalid(
                "the config has no [salt] table; add one, or with a hostgate server, set salt_keygen.mode = \"local\"",
            ));
        };
        let salt = Salt::new(
            settings,
            &self.config.directory,
            StateFiles::in_folder(self.session.home.state_dir()),
        );

        // Everything that could keep the copy from being saved comes before the key is made.
        let secret = self.copy.secret().await?;
        let on_master = salt.admitted(id).await;
        let Some(pair) = self.existing_pair(&on_master, &secret)? else {
            return self.generate_and_audit(&salt, &secret).await;
        };

        if matches!(on_master, Ok(None)) {
            self.session.context.warn(&format!(
                "the key of {id} was deleted on the master, so its minion will wait in the queue"
            ));
        }
        Ok(pair)
    }

    async fn generate_and_audit(&self, salt: &Salt, secret: &Secret) -> Result<Pair> {
        let home = &self.session.home;
        let store = open_store(home, self.config, IfUnreachable::Fail).await?;
        let first_entry = (
            AuditAction::Intent,
            "approve: a salt key, to be made by the master".into(),
        );
        let audit = CommandAction::begin(home, store, self.id.to_string(), first_entry, AuditAction::Error).await?;

        match self.generate_on_master(salt, secret).await {
            Ok((pair, fingerprint)) => {
                let reason = format!("salt key {fingerprint}, made by the master");
                audit.end(AuditAction::Approve, reason).await?;
                Ok(pair)
            }
            Err(problem) => {
                // If this entry cannot be written, the first one still shows the try, and `problem` matters more.
                let reason = format!("approve was not confirmed: {problem}");
                let _ = audit.end(AuditAction::Error, reason).await;
                Err(problem)
            }
        }
    }

    /// Returns the pair and its fingerprint, once our copy is saved and the master lists the key.
    async fn generate_on_master(&self, salt: &Salt, secret: &Secret) -> Result<(Pair, String)> {
        let id = self.id.as_str();
        let pair = match salt.generate(id).await {
            Ok(pair) => pair,
            Err(problem) if problem.is_retryable() => return Err(self.roll_back(salt, problem).await),
            Err(problem) => return Err(problem),
        };
        if let Err(problem) = self.copy.put(&pair, secret) {
            return Err(self.roll_back(salt, problem).await);
        }

        let listed = salt.admitted(id).await.map_err(|problem| {
            problem.about("the pair was made, but the master could not be asked whether it has the key")
        })?;
        let Some(fingerprint) = listed.filter(|listed| pair.fingerprint().as_ref() == Some(listed)) else {
            self.copy.remove()?;
            return Err(Problem::refused(format!(
                "the Salt master made a pair but does not list it as {id}; see its log"
            )));
        };
        Ok((pair, fingerprint))
    }

    /// Deletes a key that the master may have accepted, but whose private half is lost. Returns `cause`, with what
    /// became of that key.
    async fn roll_back(&self, salt: &Salt, cause: Problem) -> Problem {
        let id = self.id.as_str();
        // The delete may have worked even if its reply was lost, so only reading the key back counts.
        let _ = salt.revoke(id).await;
        let outcome = match salt.admitted(id).await {
            Ok(None) => format!("the master holds no key for {id}"),
            _ => format!("the master may hold a key for {id}, which `hostgate salt keygen -d {id}` removes"),
        };

        let message = format!("{cause}; {outcome}");
        cause.with_message(message)
    }

    /// The minion to delete. The name means `HOST.SITE` if such a minion is known, and otherwise may be a full id.
    async fn or_by_full_id(self, domain: &DottedName) -> Result<Self> {
        if self.copy.exists() || self.key_on_master().await?.is_some() {
            return Ok(self);
        }

        // Two ids can share a lock, so only one is held at a time.
        drop(self.copy);
        let home = &self.session.home;
        let given = &self.short_name;

        // Outside the domain, only our own copy shows that the name is not some other minion's.
        let has_copy = KeptCopy::lock(given.clone(), home, self.config).await?.exists();
        let is_full_id = has_copy || given.is_minion_id_in(domain);
        let id = if is_full_id { given.clone() } else { self.id };

        Ok(Self {
            copy: KeptCopy::lock(id.clone(), home, self.config).await?,
            id,
            short_name: self.short_name,
            session: self.session,
            config: self.config,
        })
    }

    async fn delete(self) -> Result<Deleted> {
        // This comes first, or a minion that is still up would be accepted again at once.
        self.expect_key(None).await?;

        let revoke = Revoke {
            source: Source::Salt,
            name: self.id.to_string(),
            fingerprint: None,
            reason: Some("salt keygen --delete".into()),
        };
        let key = self.session.ask(revoke).await?;
        let had_copy = self.copy.remove()?;

        Ok(Deleted {
            id: self.id,
            key,
            had_copy,
        })
    }
}
