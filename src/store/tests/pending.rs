//! Work that is saved until it is done: pending removals, pending actions and notices.

use super::*;
use crate::domain::audit::{Notice, NoticeKind};
use crate::domain::pending::{Action, PendingAction};

fn action(owner: Option<&str>) -> PendingAction {
    PendingAction {
        by: "ann".into(),
        reason: "a test".into(),
        owner: owner.map(str::to_owned),
        controller: None,
        action: Action::Relaunch {
            job: "awx:1".parse().unwrap(),
        },
    }
}

fn notice(db: &Db, subject: &str) -> Notice {
    Notice {
        event: NoticeKind::JobFailed,
        at: db.now(),
        callback: None,
        subject: subject.into(),
        message: String::new(),
    }
}

#[tokio::test]
async fn a_pending_removal_is_kept_once_and_an_update_does_not_bring_a_dropped_one_back() {
    in_one_write(|db| {
        let mut on_awx = new_removal(db, add_callback(db, "a")?.id, Backend::Awx);
        let local = new_removal(db, add_callback(db, "b")?.id, Backend::Local);
        db.add_removal(&on_awx)?;
        db.add_removal(&local)?;

        on_awx.tries = 1;
        db.add_removal(&on_awx)?;
        assert_eq!(db.removals_on(Backend::Awx)?, [on_awx.clone()]);

        on_awx.tries = 2;
        db.update_removal(&on_awx)?;
        assert_eq!(db.removals_of(on_awx.callback)?, [on_awx.clone()]);
        assert_eq!(db.removal_count()?, 2);

        db.drop_removal(&on_awx.marker)?;
        db.update_removal(&on_awx)?;
        assert_eq!(db.removal_count()?, 1);
        assert_eq!(db.removals_on(Backend::Local)?, [local]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pending_action_can_be_given_up_and_dropped_and_its_id_is_never_used_again() {
    in_one_write(|db| {
        let first = db.add_pending_action(&action(Some("us")))?;
        let second = db.add_pending_action(&action(Some("us")))?;

        db.save_pending_action(second, &action(None))?;
        assert_eq!(
            db.pending_actions()?,
            [(first, action(Some("us"))), (second, action(None))]
        );

        db.drop_pending_action(second)?;
        assert_eq!(db.pending_action(second)?, None);
        assert_eq!(db.pending_action(first)?, Some(action(Some("us"))));
        assert_ne!(db.add_pending_action(&action(None))?, second);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn notices_leave_the_outbox_oldest_first() {
    in_one_write(|db| {
        for subject in ["a", "b", "c"] {
            db.add_notice(&notice(db, subject))?;
        }

        let sent = db.notices(2)?;
        assert_eq!(sent[0].1, notice(db, "a"));
        db.clear_notices_through(sent[1].0)?;

        let left: Vec<Notice> = db.notices(9)?.into_iter().map(|(_, notice)| notice).collect();
        assert_eq!(left, [notice(db, "c")]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_full_outbox_drops_its_oldest_notice() {
    in_one_write(|db| {
        for number in 0..=10_000 {
            db.add_notice(&notice(db, &number.to_string()))?;
        }

        assert_eq!(db.notices(1)?[0].1.subject, "1");
        Ok(())
    })
    .await;
}
