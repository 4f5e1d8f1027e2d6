//! Whose work this engine does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::domain::callback::CallbackId;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum WorkScope {
    /// It only answers requests.
    #[default]
    Nothing,
    /// It belongs to a command that waits for these callbacks.
    Only(Arc<BTreeSet<CallbackId>>),
    /// It is a replica, and another one leads.
    Follower,
    /// It is the leader.
    Everything,
}

#[derive(Default)]
pub struct CurrentScope {
    scope: Mutex<WorkScope>,
    is_replica: AtomicBool,
}

impl CurrentScope {
    pub fn get(&self) -> WorkScope {
        self.scope.lock().clone()
    }

    pub fn set(&self, scope: WorkScope) {
        *self.scope.lock() = scope;
    }

    /// A replica stays one while it changes its role, or has no lease.
    pub fn end_work(&self) {
        let mut scope = self.scope.lock();
        *scope = if self.is_replica.load(Ordering::SeqCst) {
            WorkScope::Follower
        } else {
            WorkScope::Nothing
        };
    }

    pub fn become_replica(&self) {
        self.is_replica.store(true, Ordering::SeqCst);
        self.end_work();
    }

    pub fn is_leader(&self) -> bool {
        *self.scope.lock() == WorkScope::Everything
    }

    /// Whether it is the leader, or stands by to become that. Either way, all work is being seen to.
    pub fn is_serving(&self) -> bool {
        matches!(*self.scope.lock(), WorkScope::Everything | WorkScope::Follower)
    }

    pub fn includes(&self, callback: CallbackId) -> bool {
        match &*self.scope.lock() {
            WorkScope::Nothing | WorkScope::Follower => false,
            WorkScope::Only(callbacks) => callbacks.contains(&callback),
            WorkScope::Everything => true,
        }
    }
}
