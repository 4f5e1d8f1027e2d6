//! Tests of the state machine: single moves, and what holds over any sequence of events.

use std::time::Duration;

use proptest::prelude::*;
use strum::IntoEnumIterator;

use super::*;
use crate::domain::audit::AuditAction;
use crate::domain::callback::{Callback, Cleanup, Decision, State};
use crate::domain::handover::{Handover, HandoverProgress};
use crate::domain::host::InventoryRef;
use crate::domain::job::{Backend, Verdict};
use crate::domain::lasting_host::HandedOver;
use crate::domain::plan::{Action, JobSpec};
use crate::domain::time::later;
use crate::domain::warning::WarningCode;
use crate::domain::{Problem, Result, callback};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const TWO_RETRIES: RetryPolicy = RetryPolicy {
    max_retries: 2,
    first_delay: Duration::from_secs(30),
};

pub fn sample_job_spec() -> JobSpec {
    JobSpec {
        action: Action::Command {
            argv: vec!["true".into()],
            directory: "/".into(),
        },
        inventory: Some(InventoryRef::local()),
        extra_vars: Default::default(),
        timeout: Duration::from_secs(3600),
        controller: None,
        connection: Default::default(),
        logins: Default::default(),
    }
}

/// A queued attempt with its callback, and every effect so far.
#[derive(Debug, Clone)]
struct Run {
    attempt: Attempt,
    callback: Callback,
    effects: Vec<Effect>,
}

impl Run {
    fn queued(cause: Cause) -> Self {
        let callback = Callback {
            state: State::Queued,
            ..callback::tests::sample(1, "525400abcdef", "192.0.2.10")
        };
        let plan = Plan {
            server_type: "RHEL".into(),
            job_spec: sample_job_spec(),
            host_name: callback.host_name.clone(),
            address: callback.address().map(Into::into),
            fingerprint: None,
            mac: None,
            ssh_host_keys: Vec::new(),
            has_proved_host_key: false,
            provision_spec: None,
            pinned_process: None,
            stages: Default::default(),
            handover: None,
            given_variables: Default::default(),
        };
        let attempt = Attempt::new(Marker::from_random(1), callback.id, cause, plan, NOW);
        Self {
            attempt,
            callback,
            effects: Vec::new(),
        }
    }

    fn preparing() -> Self {
        Self::queued(Cause::Approval).then(claimed()).then(Event::AddingHost)
    }

    fn launching() -> Self {
        Self::preparing().then(prepared(None, false))
    }

    fn following() -> Self {
        Self::launching().then(job_found(7, None))
    }

    /// Preparing the first of two stages, which a hand-over follows.
    fn with_later_steps() -> Self {
        let mut run = Self::preparing();
        let plan = &mut run.attempt.plan;
        plan.stages.later.push(sample_job_spec());
        plan.handover = Some(Handover::new(InventoryRef::local(), "web07".parse().unwrap()).into());

        run.callback.decision = Some(Decision {
            approved: true,
            by: "operator".into(),
            at: NOW,
            reason: String::new(),
            plan: Some(plan.clone()),
        });
        run
    }

    /// The attempt at the next step, if the last event started one.
    fn successor(&self) -> Option<Self> {
        let Some(Effect::TakeNextStep(plan)) = self.effects.last() else {
            return None;
        };
        let attempt = self.attempt.successor(Marker::from_random(2), (**plan).clone(), NOW);
        Some(Self {
            attempt,
            ..self.clone()
        })
    }

    fn after_stage(self) -> Self {
        let following = self.then(prepared(None, false)).then(job_found(7, None));
        following.then(done()).successor().unwrap()
    }

    fn try_event(&self, event: Event) -> Result<Self> {
        let transition = next(self.attempt.clone(), self.callback.clone(), event, NOW)?;
        assert!(transition.has_changed_callback() || *transition.callback() == self.callback);

        Ok(Self {
            callback: transition.callback().clone(),
            effects: [self.effects.clone(), transition.effects].concat(),
            attempt: transition.attempt,
        })
    }

    fn then(self, event: Event) -> Self {
        self.try_event(event).unwrap()
    }

    fn trail(&self) -> Vec<AuditAction> {
        let action = |effect: &Effect| match effect {
            Effect::Audit { action, .. } => Some(*action),
            _ => None,
        };
        self.effects.iter().filter_map(action).collect()
    }

    fn times_audited(&self, action: AuditAction) -> usize {
        self.trail().into_iter().filter(|entry| *entry == action).count()
    }

    fn removes_host(&self) -> bool {
        self.effects
            .iter()
            .any(|effect| matches!(effect, Effect::RemoveHost(_)))
    }

    fn retry_at(&self) -> Option<Timestamp> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::Retry { not_before, .. } => Some(*not_before),
            _ => None,
        })
    }
}

fn claimed() -> Event {
    Event::Claimed { owner: "first".into() }
}

fn prepared(revoked_token: Option<&str>, is_paused: bool) -> Event {
    Event::Prepared {
        host_id: Some("3".into()),
        revoked_token: revoked_token.map(Into::into),
        is_paused,
    }
}

fn postponed() -> Event {
    Event::Postponed {
        reason: None,
        delay: Duration::from_secs(5),
    }
}

fn job_found(number: u64, fault: Option<&str>) -> Event {
    Event::JobFound {
        job: JobId {
            backend: Backend::Local,
            number,
        },
        fault: fault.map(Into::into),
        earlier_jobs: 0,
    }
}

fn cancel_requested() -> Event {
    Event::CancelRequested {
        by: "operator".into(),
        reason: "wrong rack".into(),
    }
}

fn ended(ending: Ending) -> Event {
    Event::Ended {
        ending,
        retries: TWO_RETRIES,
    }
}

fn judged(verdict: Verdict) -> Event {
    ended(Ending::Verdict(verdict))
}

fn done() -> Event {
    ended(Ending::Done {
        remarks: Vec::new(),
        artifacts: Default::default(),
    })
}

fn handed_over() -> Event {
    ended(Ending::HandedOver(HandedOver {
        host_id: "awx:9".into(),
        remarks: Vec::new(),
    }))
}

fn unreachable() -> Event {
    judged(Verdict::Unreachable("no route".into()))
}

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

fn every_event() -> Vec<Event> {
    let answers = [
        Ok(()),
        Err(Problem::unavailable("timed out")),
        Err(Problem::refused("it had ended")),
    ];
    let mut events = vec![
        claimed(),
        Event::TakenOver { owner: "second".into() },
        Event::AddingHost,
        prepared(None, false),
        prepared(None, true),
        prepared(Some("rack"), false),
        postponed(),
        Event::TokenRevoked { token: "rack".into() },
        job_found(7, None),
        job_found(8, Some("the limit was ignored")),
        cancel_requested(),
        ended(Ending::Unknown),
        done(),
        handed_over(),
        ended(Ending::NameRefused("the name is taken".into())),
        judged(Verdict::Canceled),
        judged(Verdict::Failed("a task failed".into())),
        judged(Verdict::Interrupted("hostgate stopped".into())),
        unreachable(),
        Event::Abandoned,
        Event::SearchEnded,
        Event::Restored,
    ];
    events.extend(answers.clone().map(Event::CancelAnswered));
    events.extend(answers.map(Event::LateJobCanceled));
    events
}

/// A run after each of a random sequence of legal events.
fn histories() -> impl Strategy<Value = Vec<Run>> {
    prop::collection::vec(any::<prop::sample::Index>(), 1..30).prop_map(|choices| {
        let mut history = vec![Run::queued(Cause::Approval)];
        for choice in choices {
            let run = history.last().unwrap().clone();
            let mut legal = every_event();
            legal.retain(|event| event.is_possible_at(run.attempt.step));
            history.push(run.then(choice.get(&legal).clone()));
        }
        history
    })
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

/// The same for a plan with several steps, in which each attempt that succeeds is followed by the next.
fn histories_of_several_steps() -> impl Strategy<Value = Vec<Run>> {
    prop::collection::vec((any::<prop::sample::Index>(), 0..4), 1..30).prop_map(|choices| {
        let mut history = vec![Run::with_later_steps()];
        for (choice, luck) in choices {
            let run = history.last().unwrap().clone();
            // Events that are all equally likely would seldom get as far as the hand-over.
            let mut legal = match luck {
                0 => every_event(),
                _ => vec![
                    claimed(),
                    prepared(None, false),
                    job_found(7, None),
                    done(),
                    handed_over(),
                ],
            };
            legal.retain(|event| event.is_possible_at(run.attempt.step));
            if legal.is_empty() {
                break;
            }

            let after = run.clone().then(choice.get(&legal).clone());
            let has_new_effects = after.effects.len() > run.effects.len();
            history.push(after.successor().filter(|_| has_new_effects).unwrap_or(after));
        }
        history
    })
}

#[test]
fn every_step_can_be_reached() {
    let unknown = Run::launching().then(ended(Ending::Unknown));
    let abandoned = unknown.clone().then(Event::Abandoned);
    let finished = abandoned.clone().then(Event::SearchEnded);
    let runs = [
        Run::queued(Cause::Approval),
        Run::preparing(),
        Run::launching(),
        Run::following(),
        Run::with_later_steps().after_stage().after_stage(),
        unknown,
        abandoned,
        finished,
    ];

    assert_eq!(
        runs.map(|run| run.attempt.step).to_vec(),
        Step::iter().collect::<Vec<_>>()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::domain::seeded() })]

    #[test]
    fn an_attempt_has_at_most_one_job_and_never_launches_again_once_it_may_have_one(history in histories()) {
        for pair in history.windows(2) {
            let [before, after] = pair else { continue };
            if before.attempt.job.is_some() {
                prop_assert_eq!(after.attempt.job, before.attempt.job);
            }
            if !matches!(before.attempt.step, Step::Waiting | Step::Preparing | Step::Launching) {
                prop_assert!(!matches!(after.attempt.step, Step::Waiting | Step::Preparing | Step::Launching));
            }
            prop_assert_eq!(after.times_audited(AuditAction::Launch), usize::from(after.attempt.job.is_some()));
            prop_assert_eq!(&after.callback.jobs, &Vec::from_iter(after.attempt.job));
        }
    }

    #[test]
    fn nothing_launches_after_a_cancel_and_what_was_approved_never_changes(history in histories()) {
        for pair in history.windows(2) {
            let [before, after] = pair else { continue };
            if before.attempt.canceled_by.is_some() && before.attempt.step != Step::Launching {
                prop_assert_ne!(after.attempt.step, Step::Launching);
            }
            prop_assert_eq!(&after.attempt.plan, &before.attempt.plan);
            prop_assert_eq!(&after.callback.claims, &before.callback.claims);
        }
    }

    #[test]
    fn done_needs_every_stage_and_the_hand_over_and_only_then_is_a_used_host_removed(
        history in histories_of_several_steps(),
    ) {
        for run in history {
            let Some(plan) = run.callback.plan() else {
                // An approval that was taken back takes its plan with it.
                prop_assert_eq!(run.callback.state, State::Pending);
                continue;
            };
            let is_made = plan.handover.as_ref().unwrap().progress == HandoverProgress::Made;
            prop_assert_eq!(run.callback.state == State::Done, is_made);
            prop_assert_eq!(run.times_audited(AuditAction::Stage), plan.stages_done());
            prop_assert!(!is_made || plan.stages_done() == 2);

            let removes_hosts = run.effects.iter().any(|effect| matches!(effect, Effect::RemoveEarlierHosts));
            prop_assert_eq!(removes_hosts, is_made);
            prop_assert!(!run.removes_host() || plan.stages_done() == 0);
        }
    }

    #[test]
    fn the_callback_is_in_step_with_its_attempt(history in histories()) {
        for run in history {
            match run.attempt.step {
                Step::Waiting | Step::Preparing | Step::Launching => prop_assert_eq!(run.callback.state, State::Queued),
                Step::Following | Step::HandingOver => prop_assert_eq!(run.callback.state, State::Running),
                Step::Unknown => prop_assert_eq!(run.callback.state, State::Failed),
                Step::Abandoned | Step::Finished => {
                    prop_assert_ne!(run.callback.state, State::Running);
                    prop_assert_eq!(run.callback.state == State::Queued, run.retry_at().is_some());
                }
            }
            if run.callback.state == State::Done {
                prop_assert!(run.attempt.job.is_some() && run.attempt.fault.is_none() && run.removes_host());
            }
        }
    }

    #[test]
    fn a_host_is_removed_only_when_its_attempt_finishes_and_no_job_failed_on_it(history in histories()) {
        if let Some(run) = history.iter().find(|run| run.removes_host()) {
            prop_assert_eq!(run.attempt.step, Step::Finished);
            prop_assert!(run.callback.state == State::Done || run.attempt.job.is_none());
        }
    }
}
