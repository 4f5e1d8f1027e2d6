//! Tests that each removal of a host is on record exactly once.

use crate::backends::Selection;
use crate::domain::audit::AuditAction;
use crate::domain::callback::Cleanup;
use crate::domain::host::{HostRecord, InventoryRef};
use crate::domain::job::Backend;
use crate::domain::pending::{Action, HostRemoval, HostToRemove, PendingAction};
use crate::engine::testing::TestEngine;

async fn hosts(engine: &TestEngine) -> Vec<HostRecord> {
    let config = engine.runtime.services.config.get();
    let inventory = config.backends.inventory(Backend::Local).unwrap();
    inventory
        .records(&InventoryRef::local(), Selection::Prefix("prov_"))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_purge_that_was_killed_is_not_credited_with_a_host_that_clean_up_removed() {
    let engine = TestEngine::new("");
    let cleaner = &engine.parts().cleaner;
    let id = engine.approved(1).await;
    engine.run_ready_attempts().await;

    let host = HostToRemove {
        record: hosts(&engine).await.remove(0),
        why: "idle for 0s".into(),
    };
    let removal = HostRemoval {
        inventory: InventoryRef::local(),
        hosts: vec![host],
        replaced_for: None,
        resume: true,
    };
    let killed_purge = PendingAction {
        by: "operator".into(),
        reason: String::new(),
        owner: Some("a killed process".into()),
        controller: None,
        action: Action::RemoveHosts(removal),
    };
    engine.write(move |db| db.add_pending_action(&killed_purge)).await;

    cleaner.remove_due(Backend::Local, false).await.unwrap();
    cleaner.actions.finish_interrupted(&**cleaner).await.unwrap();

    assert_eq!(hosts(&engine).await, []);
    assert!(
        engine
            .trail(id)
            .await
            .ends_with(&[AuditAction::Done, AuditAction::RemoveHost])
    );
    assert_eq!(engine.callback(id).await.cleanup, Some(Cleanup::Removed));
    assert_eq!(engine.read(|db| db.pending_actions()).await, []);

    let audit = engine.read(|db| db.audit_before(None, 100)).await;
    let result = audit.iter().find(|entry| entry.action == AuditAction::Error).unwrap();
    assert_eq!(result.reason, "1 of 1 host not removed; the purge was interrupted");
}
