//! Callbacks: their pages, the revision cursor, and the totals.

use std::collections::BTreeMap;

use super::*;
use crate::domain::ProblemKind;
use crate::domain::access::TokenId;

fn add_with_claims(db: &Db, name: &str, mac: &str, address: &str) -> Result<Callback> {
    let mut callback = new_callback(db, name);
    callback.claims.mac = Some(mac.parse().unwrap());
    callback.claims.addresses = vec![address.parse().unwrap()];
    insert(db, callback)
}

#[tokio::test]
async fn a_callback_is_found_by_its_id_and_the_latest_by_its_key() {
    in_one_write(|db| {
        let first = add_callback(db, "a")?;
        let second = add_callback(db, "a")?;

        assert_eq!(db.callback(first.id)?, first);
        assert_eq!(db.latest_with_key("a")?, Some(second));
        assert_eq!(db.latest_with_key("A")?, None);
        assert_eq!(db.callback(CallbackId(99)).unwrap_err().kind, ProblemKind::NotFound);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn pages_go_from_the_newest_back() {
    in_one_write(|db| {
        for name in ["a", "b", "c"] {
            add_callback(db, name)?;
        }

        let page = db.callbacks_before(None, 2)?;
        assert_eq!(names(&page), ["c", "b"]);

        let cursor = page[1].id.0.unsigned_abs();
        assert_eq!(names(&db.callbacks_before(Some(cursor), 2)?), ["a"]);
        assert_eq!(db.callbacks_before(Some(u64::MAX), usize::MAX)?.len(), 3);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_revision_cursor_gives_each_change_once_in_order() {
    in_one_write(|db| {
        let a = add_callback(db, "a")?;
        add_callback(db, "b")?;
        add_callback(db, "c")?;
        db.set_reason(a.id, "changed".into())?;

        let (changed, cursor) = db.callbacks_changed_after(0, 2)?;
        assert_eq!(names(&changed), ["b", "c"]);

        let (changed, cursor) = db.callbacks_changed_after(cursor, 2)?;
        assert_eq!(names(&changed), ["a"]);
        assert_eq!(cursor, db.revision()?);

        db.set_reason(a.id, "changed".into())?;
        assert_eq!(db.callbacks_changed_after(cursor, 2)?, (Vec::new(), cursor));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn related_callbacks_share_a_mac_or_an_address() {
    in_one_write(|db| {
        add_with_claims(db, "same mac", "52:54:00:00:00:01", "192.0.2.2")?;
        add_with_claims(db, "same address", "52:54:00:00:00:02", "192.0.2.1")?;
        add_with_claims(db, "neither", "52:54:00:00:00:03", "192.0.2.3")?;
        add_with_claims(db, "both", "52:54:00:00:00:01", "192.0.2.1")?;
        let subject = add_with_claims(db, "subject", "52:54:00:00:00:01", "192.0.2.1")?;

        assert_eq!(
            names(&db.related_callbacks(&subject)?),
            ["both", "same address", "same mac"]
        );

        add_callback(db, "no claims")?;
        assert_eq!(db.related_callbacks(&add_callback(db, "no claims either")?)?, []);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn pending_callbacks_are_found_by_age_and_source() {
    in_one_write(|db| {
        for (name, source, minutes) in [
            ("late", Source::Callback, 3),
            ("early", Source::Callback, 1),
            ("key", Source::Salt, 2),
        ] {
            let mut callback = new_callback(db, name);
            callback.source = source;
            callback.evidence.first_seen = minutes_later(db, minutes);
            insert(db, callback)?;
        }

        assert_eq!(db.oldest_pending()?, Some(minutes_later(db, 1)));
        assert_eq!(names(&db.pending_at_gate(Source::Salt)?), ["key"]);
        assert_eq!(
            names(&db.pending_before(minutes_later(db, 3), &[], 9)?),
            ["early", "key"]
        );

        let not_at_gates = db.pending_before(minutes_later(db, 9), &[Source::Salt, Source::Puppet], 9)?;
        assert_eq!(names(&not_at_gates), ["early", "late"]);

        let period = minutes_later(db, 2)..minutes_later(db, 3);
        assert_eq!(names(&db.callbacks_in(State::Pending, period, 9)?), ["key"]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn totals_and_activity_follow_the_states() {
    in_one_write(|db| {
        let token = TokenId(7);
        let mut callback = new_callback(db, "a");
        callback.evidence.token_id = Some(token);
        let failed = insert(db, callback.clone())?;
        let waiting = insert(db, callback)?;
        add_callback(db, "with no token")?;

        let half_an_hour_on = minutes_later(db, 30);
        close(db, &failed, State::Failed, half_an_hour_on)?;

        assert_eq!(db.totals()?, BTreeMap::from([(State::Pending, 2), (State::Failed, 1)]));
        assert_eq!(db.open_for_token(token)?, 1);
        assert_eq!(db.open_for_token(TokenId(8))?, 0);
        assert_eq!(db.unlaunched_calls_of(token)?, [waiting]);
        assert_eq!(db.failed_since(half_an_hour_on)?, 1);
        assert_eq!(db.failed_since(minutes_later(db, 31))?, 0);
        assert_eq!(db.activity("arrived", half_an_hour_on, 4)?, [0, 3, 0, 0]);
        assert_eq!(db.activity("failed", half_an_hour_on, 4)?, [0, 0, 0, 1]);
        Ok(())
    })
    .await;
}
