//! What retention drops, and what it must keep.

use super::*;
use crate::domain::audit::AuditAction;

#[tokio::test]
async fn only_a_closed_callback_with_nothing_left_to_do_is_dropped_with_its_timeline() {
    in_one_write(|db| {
        let cutoff = minutes_later(db, 60);
        let finished = add_attempt(db, "finished", "web")?;
        save_at(db, &finished, Step::Finished)?;
        save_at(db, &add_attempt(db, "outcome unknown", "web")?, Step::Unknown)?;
        db.add_removal(&new_removal(db, add_callback(db, "host left")?.id, Backend::Awx))?;
        for callback in db.callbacks_before(None, 9)? {
            close(db, &callback, State::Failed, db.now())?;
        }
        close(db, &add_callback(db, "recent")?, State::Denied, cutoff)?;
        add_callback(db, "open")?;
        for callback in db.callbacks_before(None, 9)? {
            db.audit_callback("ann", AuditAction::Call, &callback, "")?;
        }
        db.audit("ann", AuditAction::Pause, "all types", "")?;

        let dropped = db.drop_history_before(cutoff)?;

        let kept = ["open", "recent", "host left", "outcome unknown"];
        let entries = db.audit_after(0, 9)?;
        assert_eq!(dropped, 3, "one callback, its entry, and the pause's entry");
        assert_eq!(names(&db.callbacks_before(None, 9)?), kept);
        assert_eq!(Vec::from_iter(entries.iter().map(|entry| &entry.target)), kept);
        assert_eq!(db.attempts_of(finished.callback)?, []);
        assert_eq!(db.totals()?[&State::Failed], 2);
        assert_eq!(db.activity("arrived", db.now(), 1)?, [0]);
        assert_eq!(db.drop_history_before(cutoff)?, 0);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn no_id_is_given_again_and_no_voucher_works_again_after_retention() {
    in_one_write(|db| {
        let old = add_callback(db, "old")?;
        close(db, &old, State::Denied, db.now())?;
        db.spend_voucher(Source::Puppet, "v", old.id)?;
        db.audit("ann", AuditAction::Pause, "all types", "")?;
        let old_entry = db.last_audit_id()?;

        assert_eq!(db.drop_history_before(minutes_later(db, 1))?, 2);

        let new = add_callback(db, "new")?;
        db.audit("ann", AuditAction::Resume, "all types", "")?;
        assert!(new.id > old.id);
        assert!(db.last_audit_id()? > old_entry);
        assert_eq!(db.spend_voucher(Source::Puppet, "v", new.id)?, Some(old.id));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_long_history_is_dropped_in_several_passes() {
    in_one_write(|db| {
        for _ in 0..2001 {
            db.audit("ann", AuditAction::Pause, "all types", "")?;
        }

        assert_eq!(db.drop_history_before(minutes_later(db, 1))?, 2000);
        assert_eq!(db.drop_history_before(minutes_later(db, 1))?, 1);
        Ok(())
    })
    .await;
}
