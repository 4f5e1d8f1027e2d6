//! Attempts: the order in which they start, what holds them back, and the host names that they reserve.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::*;
use crate::domain::attempt::{Cause, Pause};
use crate::domain::audit::AuditAction;
use crate::domain::job::JobId;
use crate::store::Readiness;

fn readiness(db: &Db) -> Readiness {
    Readiness {
        now: db.now(),
        held: Vec::new(),
        only: None,
        owner: "us".into(),
    }
}

/// The host names of the attempts that would start, in order.
fn ready(db: &Db, readiness: &Readiness, most: usize) -> Result<Vec<String>> {
    let attempts = db.ready_attempts(readiness, most)?;
    Ok(attempts.into_iter().map(|attempt| attempt.plan.host_name).collect())
}

fn add_relaunch(db: &Db, host_name: &str, server_type: &str) -> Result<()> {
    let mut attempt = new_attempt(db, host_name, server_type)?;
    attempt.cause = Cause::Relaunch;
    db.save_attempt(&attempt)
}

fn add_following(db: &Db, owner: &str, job: &str) -> Result<Attempt> {
    let mut attempt = new_attempt(db, "host", "web")?;
    attempt.owner = Some(owner.into());
    attempt.job = Some(job.parse()?);
    save_at(db, &attempt, Step::Following)
}

fn pause(db: &Db, server_type: Option<&str>, automatic: bool) -> Pause {
    Pause {
        server_type: server_type.map(str::to_owned),
        by: "ann".into(),
        at: db.now(),
        reason: "a test".into(),
        automatic,
    }
}

#[tokio::test]
async fn relaunches_start_first_and_then_the_oldest_of_any_type() {
    in_one_write(|db| {
        add_attempt(db, "a", "web")?;
        add_attempt(db, "b", "db")?;
        add_relaunch(db, "c", "web")?;
        add_attempt(db, "d", "web")?;
        add_relaunch(db, "e", "db")?;

        assert_eq!(ready(db, &readiness(db), 9)?, ["c", "e", "a", "b", "d"]);
        assert_eq!(ready(db, &readiness(db), 3)?, ["c", "e", "a"]);
        assert_eq!(db.ready_attempts(&readiness(db), 0)?, []);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pause_holds_its_type_and_only_an_automatic_pause_lets_a_relaunch_pass() {
    in_one_write(|db| {
        add_attempt(db, "a", "Web")?;
        add_relaunch(db, "b", "Web")?;
        add_attempt(db, "c", "db")?;

        db.set_pause(&pause(db, Some("WEB"), true))?;
        assert_eq!(ready(db, &readiness(db), 9)?, ["b", "c"]);

        db.set_pause(&pause(db, Some("web"), false))?;
        assert_eq!(ready(db, &readiness(db), 9)?, ["c"]);

        db.set_pause(&pause(db, None, false))?;
        assert_eq!(db.ready_attempts(&readiness(db), 9)?, []);

        assert_eq!(db.lift_pauses(Some("Web"))?, [pause(db, Some("web"), false)]);
        assert_eq!(db.lift_pauses(None)?, [pause(db, None, false)]);
        assert_eq!(ready(db, &readiness(db), 9)?, ["b", "a", "c"]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn failures_are_counted_by_type_until_a_success_or_a_resume() {
    in_one_write(|db| {
        assert_eq!(db.count_failure("web")?, 1);
        assert_eq!(db.count_failure("WEB")?, 2);
        assert_eq!(db.count_failure("db")?, 1);

        db.end_failure_streak("Web")?;
        assert_eq!(db.count_failure("web")?, 1);
        assert_eq!(db.count_failure("db")?, 2);

        db.lift_pauses(None)?;
        assert_eq!(db.count_failure("db")?, 1);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_attempt_waits_for_its_time_its_process_its_backend_and_its_host_name() {
    in_one_write(|db| {
        let mut not_due = new_attempt(db, "not due", "web")?;
        not_due.not_before = minutes_later(db, 1);
        db.save_attempt(&not_due)?;
        for process in ["them", "us"] {
            let mut pinned = new_attempt(db, process, "web")?;
            pinned.plan.pinned_process = Some(process.into());
            db.save_attempt(&pinned)?;
        }
        add_attempt(db, "being removed", "web")?;
        db.reserve_for_removal("being removed", "them")?;
        let reserved = add_attempt(db, "reserved by itself", "web")?;
        db.reserve_for_attempt(&reserved)?;

        let mut readiness = readiness(db);
        assert_eq!(ready(db, &readiness, 9)?, ["us", "reserved by itself"]);
        assert_eq!(db.pinned_attempts()?.len(), 2);

        readiness.now = minutes_later(db, 1);
        assert_eq!(ready(db, &readiness, 1)?, ["not due"]);

        readiness.only = Some(Arc::new(BTreeSet::from([reserved.callback])));
        assert_eq!(ready(db, &readiness, 1)?, ["reserved by itself"]);

        readiness.held = vec![Backend::Local];
        assert_eq!(db.ready_attempts(&readiness, 9)?, []);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn of_two_processes_that_saw_an_attempt_only_one_moves_it() {
    let fixture = Fixture::new();
    let other = fixture.open_again();
    let seen = fixture.write(|db| add_attempt(db, "a", "web")).await;
    let claim = move |db: &Db| match db.attempt_unless_moved(&seen)? {
        Some(attempt) => save_at(db, &attempt, Step::Preparing).map(|_| true),
        None => Ok(false),
    };

    let (ours, theirs) = tokio::join!(fixture.store.write(claim.clone()), other.write(claim));

    assert_ne!(ours.unwrap(), theirs.unwrap());
    assert_eq!(fixture.read(|db| db.slots_in_use()).await, 1);
}

#[tokio::test]
async fn an_attempt_keeps_its_host_name_until_it_is_finished_or_abandoned() {
    in_one_write(|db| {
        for end in [Step::Finished, Step::Abandoned] {
            let host = end.to_string();
            let first = add_attempt(db, &host, "web")?;
            let second = add_attempt(db, &host, "web")?;

            assert!(db.reserve_for_attempt(&first)?);
            assert!(db.reserve_for_attempt(&first)?);
            save_at(db, &first, Step::Unknown)?;
            assert!(!db.reserve_for_attempt(&second)?);
            assert!(!db.reserve_for_removal(&host, "us")?);
            assert_eq!(db.holding_host(&host)?, Some(first.callback));
            assert_eq!(db.wanting_host(&host)?, Some(first.callback));

            let ended = save_at(db, &first, end)?;
            assert_eq!(db.holding_host(&host)?, None);
            assert_eq!(db.wanting_host(&host)?, Some(second.callback));
            assert_eq!(db.ended_attempts_on(&host)?, [ended]);
            assert!(db.reserve_for_attempt(&second)?);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_name_that_is_reserved_for_a_removal_is_released_only_by_its_owner() {
    in_one_write(|db| {
        let attempt = add_attempt(db, "a", "web")?;
        assert!(db.reserve_for_removal("a", "us")?);
        assert!(db.reserve_for_removal("b", "us")?);
        assert!(!db.reserve_for_removal("a", "us")?);

        db.release_after_removal("a", "them")?;
        assert!(!db.reserve_for_attempt(&attempt)?);

        db.release_after_removal("a", "us")?;
        assert!(db.reserve_for_attempt(&attempt)?);
        assert_eq!(db.removing_owners()?, ["us"]);

        db.release_all_of("us")?;
        assert!(db.removing_owners()?.is_empty());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn attempts_are_found_by_step_job_and_owner() {
    in_one_write(|db| {
        let waiting = add_attempt(db, "a", "web")?;
        let following = add_following(db, "us", "local:7")?;
        let job: JobId = "local:7".parse()?;

        assert_eq!(db.attempts_at(Step::Waiting)?, std::slice::from_ref(&waiting));
        assert_eq!(db.attempts_of(waiting.callback)?, [waiting]);
        assert_eq!(db.attempts_under_way()?, std::slice::from_ref(&following));
        assert_eq!(
            db.markers_under_way()?,
            [(following.marker.clone(), following.callback)]
        );
        assert_eq!(db.attempt_with_job(job)?, Some(following));
        assert_eq!(db.followed_jobs(Backend::Local)?, [job]);
        assert_eq!(db.followed_jobs(Backend::Awx)?, []);
        assert_eq!(db.local_jobs_of("us")?, 1);
        assert_eq!(db.local_jobs_of("them")?, 0);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn job_numbers_are_compared_as_numbers_within_one_backend() {
    in_one_write(|db| {
        add_following(db, "us", "local:9")?;
        let later_attempt = add_following(db, "us", "local:9")?;
        let highest = add_following(db, "us", "local:10")?;
        add_following(db, "us", "salt:99")?;
        db.audit("ann", AuditAction::Launch, "local:12", "")?;
        db.audit("ann", AuditAction::Cancel, "local:13", "")?;

        assert_eq!(db.highest_job_of_attempts(Backend::Local)?, 10);
        assert_eq!(db.highest_job_in_audit(Backend::Local)?, 12);
        assert_eq!(db.highest_job_in_audit(Backend::Salt)?, 0);

        let mut jobs = Vec::new();
        db.for_each_job(Backend::Local, |job, marker| {
            jobs.push((job.number, marker));
            Ok(())
        })?;
        jobs.sort_by_key(|(number, _)| *number);
        assert_eq!(jobs, [(9, later_attempt.marker), (10, highest.marker)]);
        Ok(())
    })
    .await;
}
