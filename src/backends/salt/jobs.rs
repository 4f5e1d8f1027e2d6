//! Our records of state runs, and bringing one up to date from the master.

use std::fs::File;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::launch::LAUNCHER_LOCK;
use super::{Salt, report};
use crate::backends::job_folders::{Entry, JobFolders, LOCK, OUTPUT};
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, HostSummary, Job, JobInputs, JobStatus};
use crate::domain::text::printable;
use crate::domain::time::{brief, later};
use crate::domain::{Problem, Result};
use crate::files::{self, blocking};

/// The master's cache shows a killed job as still running, so the minion itself is asked this often.
const ASK_MINION_EVERY: Duration = Duration::from_secs(10);
const FRESH_FOR: Duration = Duration::from_secs(5);
/// A result that is found after a longer pause than this may have come at any time in it.
const LONGEST_GAP_IN_WATCH: Duration = Duration::from_secs(30);
/// Long enough for a state to restart the machine.
const LONGEST_SILENCE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    pub marker: Marker,
    pub inputs: JobInputs,
    pub master: String,
    /// Chosen by us and saved before it is published, so that a lost reply loses nothing.
    pub jid: String,
    pub summary: Option<HostSummary>,
    /// Salt certainly never got it.
    pub unsent: bool,
    /// The jid of another state run on the minion. While this is set, ours is not published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

impl Entry for Record {
    const BACKEND: Backend = Backend::Salt;

    fn job(&self) -> &Job {
        &self.job
    }

    fn set_number(&mut self, number: u64) {
        self.job.id.number = number;
    }

    fn was_launched_by(&self, marker: &Marker) -> bool {
        self.marker == *marker && !self.unsent
    }
}

impl Record {
    pub fn minion(&self) -> &str {
        &self.job.limit
    }

    pub fn is_at_same_step_as(&self, other: &Self) -> bool {
        self.job.status == other.job.status && self.jid == other.jid && self.waits_for == other.waits_for
    }

    fn heading(&self) -> String {
        format!(
            "{} on {} (Salt job {})\n",
            self.job.name,
            printable(self.minion()),
            self.jid
        )
    }
}

/// What this process has heard from the minion of a job that has no result yet.
#[derive(Clone, Copy)]
pub struct Vigil {
    /// When the master was last asked for the result.
    looked_at: Instant,
    asked_at: Instant,
    heard_at: Instant,
    /// It did not have the job. Once may be a result that is on its way.
    missed: bool,
}

/// The time in Salt's own form, and never the same twice.
pub fn new_jid() -> String {
    static LATEST: AtomicI64 = AtomicI64::new(0);
    LATEST.fetch_max(Timestamp::now().as_microsecond(), Ordering::Relaxed);
    let time = Timestamp::from_microsecond(LATEST.fetch_add(1, Ordering::Relaxed)).unwrap_or_default();
    time.strftime("%Y%m%d%H%M%S%6f").to_string()
}

/// Waits for the turn to change a job's record.
pub fn lock_record(ledger: &JobFolders<Record>, number: u64) -> Result<File> {
    let path = ledger.file(number, LOCK);
    File::open(&path)
        .and_then(|lock| lock.lock().map(|()| lock))
        .map_err(|error| Problem::io("lock", &path, error))
}

impl Salt {
    pub(super) async fn in_ledger<T: Send + 'static>(
        &self,
        work: impl FnOnce(&JobFolders<Record>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ledger = self.ledger.clone();
        blocking(move || work(&ledger)).await
    }

    pub(super) async fn require_job(&self, number: u64) -> Result<Record> {
        self.in_ledger(move |ledger| {
            ledger
                .read(number)?
                .ok_or_else(|| JobFolders::<Record>::missing(number))
        })
        .await
    }

    /// As they are now. One whose result is slow to read holds up no other, so only a fault of all is an error.
    pub(super) async fn jobs(
        &self,
        pick: impl FnOnce(&JobFolders<Record>) -> Result<Vec<u64>> + Send + 'static,
    ) -> Result<Vec<Job>> {
        let read = |ledger: &JobFolders<Record>| {
            pick(ledger)?
                .into_iter()
                .filter_map(|number| ledger.read(number).transpose())
                .collect()
        };
        let stored: Vec<Record> = self.in_ledger(read).await?;
        let active = stored.iter().filter(|record| record.job.status.is_active()).count();
        let advance = async |record: Record| self.publish_if_free(self.refresh(record).await?).await;
        let refreshed = join_all(stored.iter().cloned().map(&advance)).await;
        let faults: Vec<&Problem> = refreshed.iter().filter_map(|result| result.as_ref().err()).collect();
        if let (Some(fault), true) = (faults.first(), faults.len() == active) {
            return Err((*fault).clone());
        }

        let job = |(now, before): (Result<Record>, Record)| match now {
            Ok(record) => record.job,
            Err(problem) => Job {
                task: Some(format!("no news: {problem}")),
                ..before.job
            },
        };
        Ok(refreshed.into_iter().zip(stored).map(job).collect())
    }

    /// Gives the record its number. The lock shows other processes that this one still attends to the job.
    pub(super) async fn open(&self, mut record: Record) -> Result<(Record, File)> {
        self.in_ledger(move |ledger| {
            let _record_lock = ledger.create(&mut record)?;
            files::replace(&ledger.file(record.job.id.number, OUTPUT), record.heading().as_bytes())?;

            let path = ledger.file(record.job.id.number, LAUNCHER_LOCK);
            let lock = File::create(&path).and_then(|lock| lock.lock().map(|()| lock));
            Ok((record, lock.map_err(|error| Problem::io("lock", &path, error))?))
        })
        .await
    }

    /// Saves `new`, unless the record has moved on since `seen` was read, and returns the one that is saved.
    /// `text` follows the heading in its output.
    pub(super) async fn replace(&self, seen: &Record, new: Record, text: String) -> Result<Record> {
        let number = seen.job.id.number;
        let seen = seen.clone();
        self.vigils.lock().remove(&number);
        self.in_ledger(move |ledger| {
            let _record_lock = lock_record(ledger, number)?;
            if let Some(saved) = ledger.read(number)?.filter(|saved| !saved.is_at_same_step_as(&seen)) {
                return Ok(saved);
            }

            files::replace(
                &ledger.file(number, OUTPUT),
                format!("{}{text}", new.heading()).as_bytes(),
            )?;
            ledger.save(&new).map(|()| new)
        })
        .await
    }

    pub(super) async fn close_as(&self, record: Record, status: JobStatus, why: String) -> Result<Record> {
        let text = format!("{why}\n");
        let mut ended = record.clone();
        ended.job.task = None;
        ended.job.end(status, Some(why), Timestamp::now());
        self.replace(&record, ended, text)
            .await
            .inspect(|saved| self.forget_if_ended(saved))
    }

    /// `was_watched` says that the result was not there a moment ago.
    async fn close_with_report(&self, record: Record, report: report::Report, was_watched: bool) -> Result<Record> {
        let status = if report.failure.is_none() {
            JobStatus::Successful
        } else {
            JobStatus::Failed
        };
        let now = Timestamp::now();
        // The master keeps no time of return. For a result that has lain there, the minion's own timings are closest.
        let by_minion = record
            .job
            .started_at
            .zip(report.duration)
            .map(|(start, duration)| later(start, duration));
        let ended_at = by_minion.filter(|_| !was_watched).map_or(now, |time| time.min(now));

        let mut ended = Record {
            summary: Some(report.summary),
            ..record.clone()
        };
        ended
            .job
            .end(status, report.failure.map(|failure| failure.to_string()), ended_at);
        self.replace(&record, ended, report.text)
            .await
            .inspect(|saved| self.forget_if_ended(saved))
    }

    pub(super) fn forget_if_ended(&self, record: &Record) {
        if !record.job.status.is_active() {
            self.vigils.lock().remove(&record.job.id.number);
            self.own_runs.lock().remove(&record.job.id.number);
        }
    }

    /// For readers that ask often. The master takes about a second over each question.
    pub(super) async fn refresh_if_due(&self, record: Record) -> Result<Record> {
        let looked_at = self
            .vigils
            .lock()
            .get(&record.job.id.number)
            .map(|vigil| vigil.looked_at);
        if looked_at.is_some_and(|at| at.elapsed() < FRESH_FOR) {
            Ok(record)
        } else {
            self.refresh(record).await
        }
    }

    /// Reads what has become of a run. It publishes nothing.
    pub(super) async fn refresh(&self, record: Record) -> Result<Record> {
        let number = record.job.id.number;
        if !record.job.status.is_active() {
            // Another process may have ended it.
            self.forget_if_ended(&record);
            return Ok(record);
        }
        if record.master != self.http.settings.url.to_string() {
            let why = format!("it ran through {}, which salt.url no longer names", record.master);
            return self.close_as(record, JobStatus::Error, why).await;
        }
        if record.waits_for.is_some() {
            return Ok(record);
        }

        let now = Instant::now();
        let earlier = self.vigils.lock().get(&number).copied();
        let first = Vigil {
            looked_at: now,
            asked_at: now,
            heard_at: now,
            missed: false,
        };
        let vigil = *self
            .vigils
            .lock()
            .entry(number)
            .and_modify(|vigil| vigil.looked_at = now)
            .or_insert(first);

        let results = match self.results_of(&record.jid).await {
            Ok(results) => results,
            Err(problem) if problem.is_retryable() => {
                // The minion's silence counts only while the master could have heard it.
                self.vigils.lock().remove(&number);
                return Err(problem);
            }
            Err(problem) => {
                let why = format!(
                    "its result cannot be read ({problem}); see `salt-run jobs.lookup_jid {}`",
                    record.jid
                );
                return self.close_as(record, JobStatus::Error, why).await;
            }
        };

        let Some(returned) = results.get(record.minion()) else {
            return match self.why_lost(&record, vigil).await? {
                Some(why) => self.close_as(record, JobStatus::Error, why).await,
                None => Ok(record),
            };
        };
        if let Some(other) = report::run_in_the_way(returned) {
            return self.wait_for(record, other).await;
        }
        let was_watched = earlier.is_some_and(|vigil| vigil.looked_at.elapsed() < LONGEST_GAP_IN_WATCH);
        self.close_with_report(record, report::read(returned), was_watched)
            .await
    }

    /// By minion. A runner that fails answers with a text in their place, which must not pass for "no result".
    async fn results_of(&self, jid: &str) -> Result<Map<String, Value>> {
        let mut cached = self.http.runner("jobs.list_job", json!({"jid": jid})).await?;
        match cached.get_mut("Result").map(Value::take) {
            Some(Value::Object(results)) => Ok(results),
            _ => Err(Problem::unavailable(
                "the Salt master cannot read its job cache; see its log",
            )),
        }
    }

    /// Why no result will come, once that is clear.
    async fn why_lost(&self, record: &Record, mut vigil: Vigil) -> Result<Option<String>> {
        if vigil.asked_at.elapsed() < ASK_MINION_EVERY {
            return Ok(None);
        }

        let now = Instant::now();
        match self.is_running(record.minion(), &record.jid).await {
            Err(problem) if problem.is_retryable() => return Err(problem),
            Ok(Some(true)) => (vigil.heard_at, vigil.missed) = (now, false),
            Ok(Some(false)) if vigil.missed => {
                let fix = "check the minion and that the master's job_cache is on, then relaunch";
                return Ok(Some(format!(
                    "the minion is not running it, and the master has no result; {fix}"
                )));
            }
            Ok(Some(false)) => (vigil.heard_at, vigil.missed) = (now, true),
            _ if vigil.heard_at.elapsed() <= LONGEST_SILENCE => {}
            Ok(None) => {
                let silence = brief(LONGEST_SILENCE);
                return Ok(Some(format!(
                    "the minion has been silent for {silence}; check it, then relaunch"
                )));
            }
            Err(problem) => {
                let silence = brief(LONGEST_SILENCE);
                return Ok(Some(format!(
                    "no result has come in {silence}, and the minion cannot be asked: {problem}"
                )));
            }
        }
        self.vigils.lock().insert(
            record.job.id.number,
            Vigil {
                asked_at: Instant::now(),
                ..vigil
            },
        );
        Ok(None)
    }
}
