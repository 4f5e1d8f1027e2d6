//! Single histories of an attempt, each with the outcome that it must have.

use super::*;

#[test]
fn a_job_that_succeeds_leaves_its_callback_done_and_its_host_to_be_removed() {
    let run = Run::following().then(ended(Ending::Done {
        remarks: vec!["a play was skipped".into()],
        artifacts: Default::default(),
    }));

    assert_eq!(run.attempt.step, Step::Finished);
    assert_eq!(run.callback.state, State::Done);
    assert_eq!(
        run.callback.reason.as_deref(),
        Some("provisioned; a play was skipped; cleanup pending")
    );
    assert_eq!(
        run.trail(),
        [AuditAction::AddHost, AuditAction::Launch, AuditAction::Done]
    );
    assert!(run.removes_host());
}

#[test]
fn a_failed_job_keeps_its_host_and_counts_towards_a_pause() {
    let run = Run::following().then(judged(Verdict::Failed("a task failed".into())));

    assert_eq!(run.callback.state, State::Failed);
    assert_eq!(run.callback.cleanup, Some(Cleanup::Kept));
    assert!(run.effects.contains(&Effect::CountFailure));
    assert!(!run.removes_host());
}

#[test]
fn an_interrupted_job_does_not_count_towards_a_pause() {
    let run = Run::following().then(judged(Verdict::Interrupted("hostgate stopped".into())));

    assert_eq!(run.callback.state, State::Failed);
    assert!(!run.effects.contains(&Effect::CountFailure));
}

#[test]
fn an_unreachable_host_is_retried_after_a_doubling_delay_until_the_limit() {
    let retry_at = |cause| Run::queued(cause).then(claimed()).then(unreachable()).retry_at();

    assert_eq!(retry_at(Cause::Approval), Some(later(NOW, Duration::from_secs(30))));
    assert_eq!(retry_at(Cause::Retry(1)), Some(later(NOW, Duration::from_secs(60))));
    assert_eq!(retry_at(Cause::Retry(2)), None);
}

#[test]
fn a_cancel_that_got_no_answer_still_prevents_a_retry() {
    let no_answer = Event::CancelAnswered(Err(Problem::unavailable("timed out")));

    let run = Run::following()
        .then(cancel_requested())
        .then(no_answer)
        .then(unreachable());

    assert_eq!(run.callback.state, State::Failed);
    assert_eq!(run.retry_at(), None);
}

#[test]
fn a_cancel_that_comes_too_late_is_recorded_as_an_error() {
    let run = Run::following().then(cancel_requested()).then(judged(Verdict::Done));

    assert_eq!(run.callback.state, State::Done);
    assert_eq!(
        run.trail()[2..],
        [AuditAction::Intent, AuditAction::Error, AuditAction::Done]
    );
}

#[test]
fn a_cancel_before_the_launch_stops_it_and_removes_the_host() {
    let run = Run::preparing().then(cancel_requested()).then(prepared(None, false));
    assert_eq!(run.attempt.step, Step::Preparing);

    let run = run.then(postponed());

    assert_eq!(run.callback.state, State::Canceled);
    assert!(run.removes_host());
}

#[test]
fn a_pause_stops_the_launch() {
    assert_eq!(
        Run::preparing().then(prepared(None, true)).attempt.step,
        Step::Preparing
    );
}

#[test]
fn a_revoked_token_sends_the_callback_back_to_pending() {
    let run = Run::preparing().then(prepared(Some("rack"), false));

    assert_eq!(run.attempt.step, Step::Finished);
    assert_eq!(run.callback.state, State::Pending);
    assert_eq!(run.callback.warnings[0].code, WarningCode::TokenRevoked);
    assert!(run.removes_host());
}

#[test]
fn a_job_that_is_not_what_was_asked_for_fails_and_pauses_its_type_even_if_it_succeeds() {
    let run = Run::launching()
        .then(job_found(7, Some("the limit was ignored")))
        .then(judged(Verdict::Done));

    assert_eq!(run.callback.state, State::Failed);
    assert!(
        automatic_pause_reason(&run.attempt, 1, 0)
            .unwrap()
            .starts_with("the limit was ignored")
    );
}

#[test]
fn the_job_of_an_unanswered_launch_is_followed_until_the_attempt_is_abandoned() {
    let unknown = Run::launching().then(ended(Ending::Unknown));

    let in_time = unknown.clone().then(job_found(7, None));
    assert_eq!(in_time.attempt.step, Step::Following);
    assert_eq!(in_time.attempt.owner, None);
    assert_eq!(in_time.callback.state, State::Running);

    let too_late = unknown
        .then(Event::Abandoned)
        .then(job_found(7, None))
        .then(Event::SearchEnded);
    assert_eq!(too_late.attempt.step, Step::Abandoned);
    assert_eq!(too_late.callback.state, State::Failed);
}

#[test]
fn an_illegal_event_is_refused_by_name() {
    let refused = Run::following().try_event(postponed()).unwrap_err();

    assert_eq!(
        refused.message,
        "attempt hostgate-0000000000000001 is following, so `postponed` cannot happen to it"
    );
}

#[test]
fn a_cancel_that_is_too_late_for_a_stage_still_stops_the_next() {
    let following = Run::with_later_steps()
        .then(prepared(None, false))
        .then(job_found(7, None));

    let run = following.then(cancel_requested()).then(done());

    assert!(run.successor().is_none() && !run.removes_host());
    assert_eq!(run.callback.state, State::Canceled);
    assert_eq!(run.callback.plan().unwrap().stages_done(), 1);
}
