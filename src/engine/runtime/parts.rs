//! Wires the parts of the engine together. Each is given only the earlier parts that it uses.

use std::sync::Arc;

use crate::backends::PollSignals;
use crate::engine::actions::Actions;
use crate::engine::attempts::Attempts;
use crate::engine::auth::Auth;
use crate::engine::cleanup::Cleaner;
use crate::engine::expected::Expected;
use crate::engine::gates::Gates;
use crate::engine::jobs::Jobs;
use crate::engine::launches::Launches;
use crate::engine::names::Names;
use crate::engine::proofs::Proofs;
use crate::engine::queries::Queries;
use crate::engine::queue::Queue;
use crate::engine::services::Services;
use crate::engine::setup::Setup;

pub struct Parts {
    pub jobs: Arc<Jobs>,
    pub cleaner: Arc<Cleaner>,
    pub attempts: Arc<Attempts>,
    pub auth: Auth,
    pub proofs: Proofs,
    pub setup: Setup,
    pub gates: Arc<Gates>,
    pub queue: Arc<Queue>,
    pub expected: Arc<Expected>,
    pub launches: Launches,
    pub queries: Arc<Queries>,
}

impl Parts {
    pub fn new(services: &Services, poll_signals: PollSignals) -> Self {
        let actions = Arc::new(Actions::new(services));
        let jobs = Arc::new(Jobs::new(services, actions.clone(), poll_signals));
        let cleaner = Arc::new(Cleaner::new(services, actions.clone(), jobs.clone()));
        let names = Arc::new(Names::new(services));
        let attempts = Attempts::new(services, actions.clone(), jobs.clone(), cleaner.clone(), names.clone());
        let attempts = Arc::new(attempts);
        let launches = Launches::new(services, actions.clone(), jobs.clone(), cleaner.clone());
        let auth = Auth::new(services);
        let setup = Setup::new(services, actions.clone());
        let gates = Arc::new(Gates::new(services, actions, jobs.clone()));
        let queue = Arc::new(Queue::new(services, gates.clone(), names));
        let expected = Arc::new(Expected::new(services));
        let queries = Queries::new(
            services,
            jobs.clone(),
            attempts.clone(),
            gates.clone(),
            expected.clone(),
        );

        Self {
            jobs,
            cleaner,
            attempts,
            auth,
            proofs: Proofs::new(services),
            setup,
            gates,
            queue,
            expected,
            launches,
            queries: Arc::new(queries),
        }
    }
}
