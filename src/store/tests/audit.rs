//! The audit trail and its cursors, and the count of refused calls.

use super::*;
use crate::domain::audit::{AuditAction, AuditEntry, Refusal};

fn targets(entries: &[AuditEntry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.target.as_str()).collect()
}

fn refusal(reason: &str, count: u64, seen: Timestamp) -> Refusal {
    Refusal {
        observed_ip: "192.0.2.1".parse().unwrap(),
        status: 401,
        reason: reason.into(),
        count,
        first_seen: seen,
        last_seen: seen,
    }
}

#[tokio::test]
async fn the_audit_cursors_give_each_entry_once_in_either_direction() {
    in_one_write(|db| {
        assert_eq!(db.last_audit_id()?, 0);
        for target in ["a", "b", "c"] {
            db.audit("ann", AuditAction::Pause, target, "")?;
        }

        let oldest = db.audit_after(0, 2)?;
        let cursor = oldest[1].id.parse().unwrap();
        assert_eq!(targets(&oldest), ["a", "b"]);
        assert_eq!(targets(&db.audit_after(cursor, 2)?), ["c"]);
        assert_eq!(db.audit_after(db.last_audit_id()?, 2)?, []);

        assert_eq!(targets(&db.audit_before(None, 2)?), ["c", "b"]);
        assert_eq!(targets(&db.audit_before(Some(cursor), 2)?), ["a"]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_timeline_holds_one_callbacks_entries_as_they_were_written() {
    in_one_write(|db| {
        let callback = add_callback(db, "a")?;
        db.audit("ann", AuditAction::Pause, "all types", "")?;
        db.audit_callback("zoë", AuditAction::Approve, &callback, "it's ?1; -- \"ours\"")?;

        let expected = AuditEntry {
            id: db.last_audit_id()?.to_string(),
            at: db.now(),
            actor: "zoë".into(),
            action: AuditAction::Approve,
            target: "a".into(),
            callback: Some(callback.id),
            reason: "it's ?1; -- \"ours\"".into(),
        };
        assert_eq!(db.timeline(callback.id)?, [expected]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn refusals_with_one_address_and_reason_add_up() {
    in_one_write(|db| {
        db.add_refusals(vec![refusal("expired", 2, db.now()), refusal("revoked", 1, db.now())])?;
        db.add_refusals(vec![refusal("expired", 3, minutes_later(db, 1))])?;

        let added_up = Refusal {
            first_seen: db.now(),
            ..refusal("expired", 5, minutes_later(db, 1))
        };
        assert_eq!(db.refusals()?, [added_up, refusal("revoked", 1, db.now())]);
        assert_eq!(db.refused_since(db.now())?, 6);
        assert_eq!(db.refused_since(minutes_later(db, 1))?, 5);
        assert_eq!(db.refused_since(minutes_later(db, 2))?, 0);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn only_the_latest_thousand_refusals_are_kept() {
    in_one_write(|db| {
        let many = (0..1002).map(|number| refusal(&number.to_string(), 1, minutes_later(db, number)));
        db.add_refusals(many.collect())?;

        let kept = db.refusals()?;
        assert_eq!(kept.len(), 1000);
        assert_eq!(kept[999].reason, "2");
        Ok(())
    })
    .await;
}
