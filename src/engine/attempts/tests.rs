//! Tests of what attempts do over time, on a clock that the test moves.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use super::transitions::apply;
use crate::domain::attempt::{Event, Step};
use crate::domain::audit::AuditAction;
use crate::domain::callback::{CallbackId, State};
use crate::domain::job::JobStatus;
use crate::domain::time::elapsed;
use crate::engine::testing::{Behavior, OWN_ID, TestEngine, job, operator};
use crate::protocol::{Relaunch, Subject};

async fn search(engine: &TestEngine) {
    engine.parts().attempts.search_once(&mut HashMap::new()).await.unwrap();
}

/// A callback whose launch got no answer, with the clock set to `seconds` after that launch.
async fn lost_launch(engine: &TestEngine, seconds: u64) -> CallbackId {
    engine.runner.behave(Behavior::LosesLaunch);
    let id = engine.approved(1).await;
    engine.run_ready_attempts().await;

    let launched_at = engine.last_attempt(id).await.launched_at.unwrap();
    engine.advance(seconds - elapsed(launched_at, engine.clock.now()).as_secs());
    id
}

#[tokio::test]
async fn an_approved_callback_is_launched_once_and_is_done() {
    let engine = TestEngine::new("");
    let id = engine.approved(1).await;

    engine.run_ready_attempts().await;
    engine.run_ready_attempts().await;

    assert_eq!(engine.runner.launches(), 1);
    assert_eq!(
        engine.trail(id).await,
        [
            AuditAction::Approve,
            AuditAction::AddHost,
            AuditAction::Launch,
            AuditAction::Done
        ]
    );
}

#[tokio::test]
async fn each_retry_waits_twice_as_long_and_the_last_one_fails() {
    let engine = TestEngine::new("[jobs]\nunreachable_retries = 2\nretry_delay = \"30s\"");
    engine.runner.behave(Behavior::MachineIsSilent);
    let id = engine.approved(1).await;
    engine.run_ready_attempts().await;

    for delay in [30, 60] {
        let retry = engine.last_attempt(id).await;
        engine.advance(delay - 1);
        engine.run_ready_attempts().await;
        assert_eq!(engine.last_attempt(id).await, retry);

        engine.advance(1);
        engine.run_ready_attempts().await;
        assert_ne!(engine.last_attempt(id).await, retry);
    }

    assert_eq!(engine.callback(id).await.state, State::Failed);
    assert_eq!(engine.runner.launches(), 0);
}

#[tokio::test]
async fn failures_in_a_row_pause_the_type_and_only_a_relaunch_passes() {
    let engine = TestEngine::new("[jobs]\npause_after_failures = 2");
    let mut ids = Vec::new();
    for (machine, behavior) in (1..).zip([Behavior::Fails, Behavior::Succeeds, Behavior::Fails, Behavior::Fails]) {
        assert_eq!(engine.read(|db| db.pauses()).await, []);
        engine.runner.behave(behavior);
        ids.push(engine.approved(machine).await);
        engine.run_ready_attempts().await;
    }
    assert!(engine.read(|db| db.pauses()).await[0].automatic);

    engine.runner.behave(Behavior::Succeeds);
    let held = engine.approved(9).await;
    let subject = Subject::Callback(ids[0]);
    let request = Relaunch {
        subject,
        server_type: None,
        reason: None,
        failed_hosts: false,
        seen: None,
        choices: Default::default(),
    };
    engine.parts().attempts.relaunch(operator(), request).await.unwrap();
    engine.run_ready_attempts().await;

    assert_eq!(engine.callback(ids[0]).await.state, State::Done);
    assert_eq!(engine.callback(held).await.state, State::Queued);
}

#[tokio::test]
async fn a_backend_that_is_down_is_tried_less_and_less_often_and_becomes_an_alert() {
    let engine = TestEngine::new("");
    let alerts = &engine.runtime.services.alerts;
    engine.runner.behave(Behavior::BackendIsDown);
    let id = engine.approved(1).await;

    for wait in [1, 2, 4] {
        assert_eq!(alerts.lines(), [""; 0]);
        engine.run_ready_attempts().await;
        engine.advance(wait - 1);
        assert_eq!(engine.parts().attempts.claim_ready().await.unwrap(), []);
        engine.advance(1);
    }
    assert_eq!(alerts.lines(), ["local launches are waiting: the backend is down"]);

    engine.runner.behave(Behavior::Succeeds);
    engine.run_ready_attempts().await;
    assert_eq!(engine.callback(id).await.state, State::Done);
    assert_eq!(alerts.lines(), [""; 0]);
}

#[tokio::test]
async fn a_lost_launch_keeps_its_host_name_for_15_minutes_and_is_searched_for_an_hour() {
    let engine = TestEngine::new("");
    let id = lost_launch(&engine, 15 * 60).await;

    let mut steps = Vec::new();
    for seconds in [0, 1, 45 * 60 - 1, 1] {
        engine.advance(seconds);
        search(&engine).await;
        let is_name_held = engine.read(|db| db.holding_host("prov_525400000001")).await.is_some();
        steps.push((engine.last_attempt(id).await.step, is_name_held));
    }

    let expected = [
        (Step::Unknown, true),
        (Step::Abandoned, false),
        (Step::Abandoned, false),
        (Step::Finished, false),
    ];
    assert_eq!(steps, expected);
    assert_eq!(engine.runner.launches(), 1);
}

#[tokio::test]
async fn a_job_that_shows_up_within_15_minutes_is_followed() {
    let engine = TestEngine::new("");
    let id = lost_launch(&engine, 14 * 60).await;

    *engine.runner.late_job.lock() = Some(job(7, JobStatus::Running));
    search(&engine).await;

    assert_eq!(engine.callback(id).await.state, State::Running);
    assert_eq!(*engine.runner.canceled.lock(), [0; 0]);
}

#[tokio::test]
async fn a_job_that_shows_up_later_is_recorded_and_canceled() {
    let engine = TestEngine::new("");
    let id = lost_launch(&engine, 16 * 60).await;
    search(&engine).await;

    *engine.runner.late_job.lock() = Some(job(7, JobStatus::Running));
    search(&engine).await;
    search(&engine).await;

    assert_eq!(*engine.runner.canceled.lock(), [7]);
    assert!(
        engine
            .trail(id)
            .await
            .ends_with(&[AuditAction::Fail, AuditAction::Launch, AuditAction::Cancel])
    );
}

#[tokio::test]
async fn an_attempt_is_taken_over_only_once_its_owner_has_gone_and_the_old_owner_then_moves_nothing() {
    let engine = TestEngine::new("");
    let attempts = &engine.parts().attempts;
    let id = engine.approved(1).await;
    let queued = engine.last_attempt(id).await;
    let config = engine.runtime.services.config.get();
    let claim = Event::Claimed {
        owner: "another process".into(),
    };
    let theirs = engine.write(move |db| apply(db, &config, queued, claim)).await.attempt;

    engine.processes.are_others_alive.store(true, Ordering::Relaxed);
    assert!(!attempts.ensure_ours(&theirs.marker).await.unwrap());
    engine.processes.are_others_alive.store(false, Ordering::Relaxed);
    assert!(attempts.ensure_ours(&theirs.marker).await.unwrap());

    attempts.record(&theirs, Event::Restored).await.unwrap();
    let attempt = engine.last_attempt(id).await;
    assert_eq!(attempt.step, Step::Preparing);
    assert_eq!(attempt.owner.as_deref(), Some(OWN_ID));
}
