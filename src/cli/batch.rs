//! Prints the results of one action on several items. A failed item does not stop the rest, but it sets the exit code.

use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Exit, Options, print, progress};
use crate::app::Session;
use crate::domain::callback::State;
use crate::domain::job::JobStatus;
use crate::domain::{Problem, Result};
use crate::protocol::{Ask, CallbackRow, Effect, JobRow, Subject};

pub struct Batch {
    json: bool,
    /// What `--json` prints at the end.
    items: Vec<Value>,
    has_failure: bool,
}

impl Batch {
    pub fn new(options: &Options) -> Self {
        Self {
            json: options.json,
            items: Vec::new(),
            has_failure: false,
        }
    }

    /// Sends the request for each id in turn. It reports the failures, and returns the replies of the others.
    pub async fn ask_each<Id: Display + Copy, A: Ask>(
        &mut self,
        session: &Session,
        verb: &str,
        ids: &[Id],
        request_for: impl Fn(Id) -> A,
    ) -> Vec<A::Reply> {
        let bar = progress::bar(verb, ids.len());
        let mut replies = Vec::new();

        for &id in ids {
            match session.ask(request_for(id)).await {
                Ok(reply) => replies.push(reply),
                Err(problem) => bar.suspend(|| self.report_failure(verb, id, problem)),
            }
            bar.inc(1);
        }
        replies
    }

    fn report_failure(&mut self, verb: &str, id: impl Display, problem: Problem) {
        self.has_failure = true;
        self.items
            .push(json!({"id": id.to_string(), "error": problem.message, "code": problem.code}));
        print::problem(&problem.about(format!("cannot {verb} {id}")));
    }

    pub fn report(&mut self, item: &impl Serialize, sentence: &str) -> Result<()> {
        if self.json {
            self.items.push(json!(item));
            return Ok(());
        }
        print::line(sentence)
    }

    pub fn report_callback(&mut self, row: &CallbackRow) -> Result<()> {
        self.report(row, &row.sentence())
    }

    /// For a callback that was waited for. It is a failure unless it is done.
    pub fn report_ended_callback(&mut self, row: &CallbackRow) -> Result<()> {
        self.has_failure |= row.state != State::Done;
        self.report_callback(row)
    }

    /// For a job that was waited for. It is a failure unless it was successful.
    pub fn report_ended_job(&mut self, row: &JobRow) -> Result<()> {
        self.has_failure |= row.job.status != JobStatus::Successful;
        let sentence = format!("{} {} {}", row.job.id, row.state(), row.note());
        self.report(row, sentence.trim_end())
    }

    pub fn report_effect(&mut self, effect: &Effect) -> Result<()> {
        let id = effect.id.to_string();
        if matches!(effect.id, Subject::Job(_)) && effect.message.split_whitespace().any(|word| word == id) {
            return self.report(effect, &effect.message);
        }
        self.report(effect, &format!("{id}: {}", effect.message))
    }

    /// For a relaunch that was to be waited for, and that still needs a second person.
    pub fn report_unstarted(&mut self, effect: &Effect) -> Result<()> {
        self.has_failure = true;
        self.report_effect(effect)
    }

    pub fn finish(self) -> Result<Exit> {
        if self.json {
            print::json(&self.items)?;
        }
        Ok(Exit::success_if(!self.has_failure))
    }
}
