//! A stand-in for AWX 24.6.1 that keeps real state and has the real server's traps.
//!
//! Tests describe the site with the types in `catalog`, say what jobs do with a [`Behavior`], drive it through
//! `steer`, read it back through `inspect` and break the network through `faults`. `tests/e2e/standin.rs` holds it to
//! recordings.

mod behavior;
mod catalog;
mod faults;
mod forward;
mod http;
mod inspect;
mod job;
mod job_rows;
mod limit;
mod play;
mod query;
pub mod replay;
mod routes;
mod rows;
mod scheduler;
mod server;
mod state;
mod steer;
mod survey;
mod tls;
mod websocket;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

// Each test binary uses its own part of this list.
#[allow(unused_imports)]
pub use self::{
    behavior::{Behavior, Outcome, OutsideJob, Task, numbered_lines},
    catalog::{Access, Credential, Host, Inventory, InventorySource, Node, Template},
    faults::{Fault, Hold},
    http::{Reply, Request},
    inspect::{Act, JobView},
    job::Kind,
    state::{Settings, Tokens},
    tls::Tls,
    websocket::Websocket,
};
use self::{faults::Faults, server::Server, state::State, tls::Identity};
use super::patience;

/// The inventory "Provisioning Servers", which starts empty.
pub const PROVISIONING: u64 = 2;
/// The inventory "Production", which holds `web01`, `web02` and `db01` under `example.com`.
pub const PRODUCTION: u64 = 3;
/// The machine credential "Linux Default Root".
pub const LINUX_ROOT: u64 = 1;
/// The job template "Provision Linux": every prompt on, and Production as its own inventory.
pub const PROVISION_LINUX: u64 = 8;

/// The account behind every token and behind Basic authentication.
pub const USERNAME: &str = "hostgate";
pub const PASSWORD: &str = "stand-in%pass#word;1";

/// What cannot change once the server listens.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Serve the API under `/api/controller/v2/` only, as AAP 2.5 does.
    pub gateway: bool,
    /// Listen on `[::1]` instead of `127.0.0.1`.
    pub ipv6: bool,
    pub tls: Option<Tls>,
}

/// What the server's tasks share with the test's thread.
struct Shared {
    state: Mutex<State>,
    faults: Mutex<Faults>,
    log: Mutex<Vec<Request>>,
    /// The URL of a real controller that answers in place of `state`.
    upstream: Option<String>,
}

/// A running stand-in. It stops when dropped.
pub struct FakeAwx {
    shared: Arc<Shared>,
    server: Server,
    identity: Option<Identity>,
}

impl FakeAwx {
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Self {
        Self::listen(options, None)
    }

    /// A proxy for the real controller at `url`. Only faults, holds and the log of requests apply to it.
    pub fn in_front_of(url: &str) -> Self {
        Self::listen(Options::default(), Some(url.into()))
    }

    fn listen(options: Options, upstream: Option<String>) -> Self {
        let state = Mutex::new(State::fixture(options.gateway));
        let shared = Arc::new(Shared {
            state,
            faults: Mutex::default(),
            log: Mutex::default(),
            upstream,
        });
        let identity = options.tls.map(Identity::generate);
        let ip: IpAddr = if options.ipv6 {
            Ipv6Addr::LOCALHOST.into()
        } else {
            Ipv4Addr::LOCALHOST.into()
        };
        let server = Server::start(
            ip,
            shared.clone(),
            identity.as_ref().map(|identity| identity.acceptor.clone()),
        );
        Self {
            shared,
            server,
            identity,
        }
    }

    /// The base URL, with no path and no final slash.
    pub fn url(&self) -> String {
        let scheme = if self.identity.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.server.address)
    }

    /// The token that the site's administrator handed out most recently.
    pub fn token(&self) -> String {
        self.state().token.clone()
    }

    /// The certificate to trust: the private CA's, or the self-signed one itself.
    pub fn ca_pem(&self) -> &str {
        &self.identity.as_ref().expect("the stand-in serves TLS").ca_pem
    }

    /// The SHA-256 of the server's own certificate, in lower-case hex.
    pub fn leaf_sha256(&self) -> &str {
        &self.identity.as_ref().expect("the stand-in serves TLS").leaf_sha256
    }

    /// Closes every connection and refuses new ones. State is kept, and jobs go on.
    pub fn go_down(&self) {
        self.server.go_down();
    }

    /// Listens again on the same port.
    pub fn come_back(&self) {
        self.server.come_back();
    }

    /// Jobs have no timers: whoever looks at the state first brings them up to date.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.shared.state.lock();
        state.advance();
        state
    }
}
