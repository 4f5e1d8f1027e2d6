//! Follows a published state run: reads its result from the master, and notices when no result will come.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::Salt;
use super::jobs::Record;
use super::report::{self, Report};
use crate::backends::job_folders::JobFolders;
use crate::domain::job::{Job, JobStatus};
use crate::domain::time::{brief, later};
use crate::domain::{Code, Problem, Result};

/// The master's cache shows a killed job as still running, so the minion itself is asked this often.
const ASK_MINION_EVERY: Duration = Duration::from_secs(10);
const FRESH_FOR: Duration = Duration::from_secs(5);
/// If the master was not asked for longer than this, a result may have arrived at any time in between.
const LONGEST_GAP_IN_WATCH: Duration = Duration::from_secs(30);
/// Long enough for a state to restart the machine.
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

/// What this process knows about a job that has no result yet.
#[derive(Clone, Copy)]
pub struct Watch {
    master_asked_at: Instant,
    minion_asked_at: Instant,
    minion_answered_at: Instant,
    /// The minion last said that it is not running the job. The first time, the result may only be on its way.
    was_not_running: bool,
}

/// When a job ended, by the minion's timing of its states. The master keeps no time of return.
fn estimated_end(job: &Job, report: &Report) -> Option<Timestamp> {
    Some(later(job.started_at?, report.duration?))
}

impl Salt {
    /// Reads the jobs whose numbers `pick` gives, and brings them up to date.
    ///
    /// A job that cannot be brought up to date says so in its `task`. Only a failure of all active jobs is an error.
    pub(super) async fn current_jobs(
        &self,
        pick: impl FnOnce(&JobFolders<Record>) -> Result<Vec<u64>> + Send + 'static,
    ) -> Result<Vec<Job>> {
        let read = |job_folders: &JobFolders<Record>| {
            let numbers = pick(job_folders)?.into_iter();
            numbers
                .filter_map(|number| job_folders.read(number).transpose())
                .collect()
        };
        let stored: Vec<Record> = self.read_jobs(read).await?;
        let results = join_all(stored.iter().map(|record| self.advance(record.clone()))).await;

        let active_count = stored.iter().filter(|record| record.job.status.is_active()).count();
        let problems: Vec<&Problem> = results.iter().filter_map(|result| result.as_ref().err()).collect();
        if let Some(&first) = problems.first()
            && problems.len() == active_count
        {
            return Err(first.clone());
        }

        let jobs = stored.into_iter().zip(results).map(|(before, result)| match result {
            Ok(current) => current.job,
            Err(problem) => Job {
                task: Some(format!("its status cannot be read: {problem}")),
                ..before.job
            },
        });
        Ok(jobs.collect())
    }

    /// Only the leader and the process that launched it judge a run, since another may see the master differently.
    fn leaves_to_leader(&self, record: &Record) -> bool {
        self.files.is_led_by_another() && self.own_run(record.number()).is_none()
    }

    async fn advance(&self, record: Record) -> Result<Record> {
        if self.leaves_to_leader(&record) {
            return Ok(record);
        }
        let record = self.refresh(record).await?;
        self.publish_if_free(record).await
    }

    /// Like `refresh`, for readers that ask often. The master takes about a second over each question.
    pub(super) async fn refresh_if_due(&self, record: Record) -> Result<Record> {
        if self.leaves_to_leader(&record) || self.asked_master_within(record.number(), FRESH_FOR) {
            return Ok(record);
        }
        self.refresh(record).await
    }

    fn asked_master_within(&self, number: u64, period: Duration) -> bool {
        let watches = self.watches.lock();
        watches
            .get(&number)
            .is_some_and(|watch| watch.master_asked_at.elapsed() < period)
    }

    /// Reads what has become of a run. It never publishes one.
    pub(super) async fn refresh(&self, record: Record) -> Result<Record> {
        if !record.job.status.is_active() {
            // Another process may have ended it.
            self.forget_if_ended(&record);
            return Ok(record);
        }
        if record.master != self.http.settings.url.to_string() {
            let why = format!("it ran through {}, which salt.url no longer names", record.master);
            return self.end_job(record, JobStatus::Error, why).await;
        }
        if record.waits_for.is_some() {
            return Ok(record);
        }

        self.look_for_result(record).await
    }

    async fn look_for_result(&self, record: Record) -> Result<Record> {
        let number = record.number();
        let last_asked_at = self.watches.lock().get(&number).map(|watch| watch.master_asked_at);
        let watch = self.note_asking_master(number);

        let results = match self.results_of(&record.jid).await {
            Ok(results) => results,
            Err(problem) if problem.is_retryable() => {
                // The minion's silence counts only while the master could have heard it.
                self.watches.lock().remove(&number);
                return Err(problem);
            }
            Err(problem) => {
                let jid = &record.jid;
                let why = format!("its result cannot be read ({problem}); see `salt-run jobs.lookup_jid {jid}`");
                return self.end_job(record, JobStatus::Error, why).await;
            }
        };

        let Some(returned) = results.get(record.minion()) else {
            return match self.why_lost(&record, watch).await? {
                Some(why) => self.end_job(record, JobStatus::Error, why).await,
                None => Ok(record),
            };
        };
        if let Some(other_jid) = report::blocking_run(returned) {
            return self.wait_for(record, other_jid).await;
        }

        let has_just_arrived = last_asked_at.is_some_and(|at| at.elapsed() < LONGEST_GAP_IN_WATCH);
        self.end_with_report(record, report::read(returned), has_just_arrived)
            .await
    }

    fn note_asking_master(&self, number: u64) -> Watch {
        let now = Instant::now();
        let mut watches = self.watches.lock();

        let watch = watches.entry(number).or_insert(Watch {
            master_asked_at: now,
            minion_asked_at: now,
            minion_answered_at: now,
            was_not_running: false,
        });
        watch.master_asked_at = now;
        *watch
    }

    /// The job's results, by minion.
    async fn results_of(&self, jid: &str) -> Result<Map<String, Value>> {
        let mut cached = self.http.runner("jobs.list_job", json!({"jid": jid})).await?;

        match cached.get_mut("Result").map(Value::take) {
            Some(Value::Object(results)) => Ok(results),
            // A runner that fails answers with a text, which must not be taken to mean "no result yet".
            _ => Err(
                Problem::unavailable("the Salt master cannot read its job cache; see its log")
                    .with_code(Code::BackendServerError),
            ),
        }
    }

    async fn end_with_report(&self, record: Record, report: Report, has_just_arrived: bool) -> Result<Record> {
        let now = Timestamp::now();
        let ended_at = match estimated_end(&record.job, &report) {
            Some(estimate) if !has_just_arrived => estimate.min(now),
            _ => now,
        };
        let status = if report.failure.is_none() {
            JobStatus::Successful
        } else {
            JobStatus::Failed
        };

        let mut ended = record.clone();
        ended.summary = Some(report.summary);
        ended
            .job
            .end(status, report.failure.map(|failure| failure.to_string()), ended_at);

        let saved = self.save_if_unchanged(&record, ended, report.text).await?;
        self.forget_if_ended(&saved);
        Ok(saved)
    }

    /// Asks the minion about a job that has no result, if that is due. Says why none will come, once that is clear.
    async fn why_lost(&self, record: &Record, mut watch: Watch) -> Result<Option<String>> {
        if watch.minion_asked_at.elapsed() < ASK_MINION_EVERY {
            return Ok(None);
        }

        let asked_at = Instant::now();
        let answer = self.is_running(record.minion(), &record.jid).await;
        let silence = brief(LONGEST_SILENCE);
        let is_silent_too_long = watch.minion_answered_at.elapsed() > LONGEST_SILENCE;

        match answer {
            Ok(Some(false)) if watch.was_not_running => {
                let why = "the minion is not running it, and the master has no result; \
                           check the minion and that the master's job_cache is on, then relaunch";
                return Ok(Some(why.into()));
            }
            Ok(Some(is_running)) => {
                watch.minion_answered_at = asked_at;
                watch.was_not_running = !is_running;
            }
            Ok(None) if is_silent_too_long => {
                return Ok(Some(format!(
                    "the minion has been silent for {silence}; check it, then relaunch"
                )));
            }
            Err(problem) if problem.is_retryable() => return Err(problem),
            Err(problem) if is_silent_too_long => {
                return Ok(Some(format!(
                    "no result has come in {silence}, and the minion cannot be asked: {problem}"
                )));
            }
            Ok(None) | Err(_) => {}
        }

        watch.minion_asked_at = Instant::now();
        self.watches.lock().insert(record.number(), watch);
        Ok(None)
    }
}
