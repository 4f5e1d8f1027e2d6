//! Starts a home's engine as a service.

use super::session::{Holder, OnPortError};
use super::{Context, Session, remote};
use crate::config::{Config, Home, edit};
use crate::domain::{Problem, Result};
use crate::engine::HomeLock;

/// A service that has a valid config and the home's lock, and has not started yet.
pub struct Service {
    home: Home,
    config: Config,
    lock: HomeLock,
}

impl Service {
    /// Writes a starter config if the home has none.
    pub fn prepare(context: &Context) -> Result<Self> {
        context.require_writable()?;
        let home = context.home()?;
        if let Some(server) = remote::server_settings(&Config::load(&home))? {
            return Err(Problem::invalid(format!(
                "this profile is a console for {}, so it runs no queue of its own; use another --profile, \
                 or remove [server] from the config and unset HOSTGATE_SERVER",
                server.url
            )));
        }

        edit::ensure_starter(&home)?;
        let config = Config::load(&home)?;

        let Some(lock) = HomeLock::take(&home)? else {
            return Err(Problem::refused(
                "another hostgate already runs this home's engine; stop it first, or use another --profile",
            ));
        };
        Ok(Self { home, config, lock })
    }

    pub async fn start(self, context: &Context) -> Result<Session> {
        let Self { home, config, lock } = self;
        Session::hold(context, home, config, lock, Holder::Service, OnPortError::Fail).await
    }
}
