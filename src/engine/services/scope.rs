//! Whose work this engine does.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::domain::callback::CallbackId;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum WorkScope {
    /// It only answers requests.
    #[default]
    Nothing,
    /// It belongs to a command that waits for these callbacks.
    Only(Arc<BTreeSet<CallbackId>>),
    /// It is the leader.
    Everything,
}

#[derive(Default)]
pub struct CurrentScope(Mutex<WorkScope>);

impl CurrentScope {
    pub fn get(&self) -> WorkScope {
        self.0.lock().clone()
    }

    pub fn set(&self, scope: WorkScope) {
        *self.0.lock() = scope;
    }

    pub fn is_leader(&self) -> bool {
        *self.0.lock() == WorkScope::Everything
    }

    pub fn includes(&self, callback: CallbackId) -> bool {
        match &*self.0.lock() {
            WorkScope::Nothing => false,
            WorkScope::Only(callbacks) => callbacks.contains(&callback),
            WorkScope::Everything => true,
        }
    }
}
