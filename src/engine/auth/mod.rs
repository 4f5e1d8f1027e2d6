//! Issues tokens, recognises whoever presents one, and checks that a role allows a request.

mod login;
mod tokens;

use std::sync::Arc;

use self::login::LoginLimits;
pub use self::login::{Bearer, LoginFailure};
use super::services::{CurrentConfig, Services};
use crate::clock::Clock;
use crate::domain::Result;
use crate::domain::access::{Actor, local_only};
use crate::protocol::Request;
use crate::store::Store;

pub struct Auth {
    store: Store,
    clock: Clock,
    config: Arc<CurrentConfig>,

    /// Each process counts failed logins by itself.
    limits: LoginLimits,
}

impl Auth {
    pub fn new(services: &Services) -> Self {
        Self {
            store: services.store.clone(),
            clock: services.clock.clone(),
            config: services.config.clone(),
            limits: LoginLimits::default(),
        }
    }
}

/// The one check of a role, which every request passes. It also enforces `--read-only`.
pub fn authorize(actor: &Actor, request: &Request) -> Result<()> {
    actor.require(request.needs())?;

    if actor.remote && request.is_local_only() {
        return Err(local_only());
    }
    Ok(())
}
