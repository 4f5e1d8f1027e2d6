//! What must hold for an attempt after any events, in any order.

use proptest::prelude::*;
use strum::IntoEnumIterator;

use super::*;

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
