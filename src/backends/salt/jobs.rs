//! Our records of state runs, and bringing one up to date from the master.

use std::fs::File;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Salt, report};
use crate::backends::ledger::{Entry, LOCK, Ledger, OUTPUT};
use crate::domain::attempt::Marker;
use crate::domain::job::{Backend, HostSummary, Job, JobInputs, JobStatus};
use crate::domain::text::printable;
use crate::domain::time::brief;
use crate::domain::{Problem, Result};
use crate::files::{self, blocking};

/// The master's cache shows a killed job as still running, so the minion itself is asked this often.
const ASK_MINION_EVERY: Duration = Duration::from_secs(10);
const FRESH_FOR: Duration = Duration::from_secs(5);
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

    fn heading(&self) -> String {
        format!("{} on {} (Salt job {})\n", self.job.name, printable(self.minion()), self.jid)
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

impl Salt {
    pub(super) async fn in_ledger<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Ledger<Record>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ledger = self.ledger.clone();
        blocking(move || work(&ledger)).await
    }

    pub(super) async fn require_job(&self, number: u64) -> Result<Record> {
        self.in_ledger(move |ledger| ledger.read(number)?.ok_or_else(|| Ledger::<Record>::missing(number))).await
    }

    /// As they are now. One whose result is slow to read holds up no other, so only a fault of all is an error.
    pub(super) async fn jobs(
        &self,
        pick: impl FnOnce(&Ledger<Record>) -> Result<Vec<u64>> + Send + 'static,
    ) -> Result<Vec<Job>> {
        let read = |ledger: &Ledger<Record>| {
            pick(ledger)?.into_iter().filter_map(|number| ledger.read(number).transpose()).collect()
        };
        let stored: Vec<Record> = self.in_ledger(read).await?;
        let active = stored.iter().filter(|record| record.job.status.is_active()).count();
        let refreshed = join_all(stored.iter().map(|record| self.refresh(record.clone()))).await;
        let faults: Vec<&Problem> = refreshed.iter().filter_map(|result| result.as_ref().err()).collect();
        if let (Some(fault), true) = (faults.first(), faults.len() == active) {
            return Err((*fault).clone());
        }
        Ok(refreshed.into_iter().zip(stored).map(|(now, before)| now.unwrap_or(before).job).collect())
    }

    /// Gives the record its number.
    pub(super) async fn open(&self, mut record: Record) -> Result<Record> {
        self.in_ledger(move |ledger| {
            let _lock = ledger.create(&mut record)?;
            files::replace(&ledger.file(record.job.id.number, OUTPUT), record.heading().as_bytes()).map(|()| record)
        })
        .await
    }

    /// Saves how it ended, unless another process already has. `text` follows the heading in its output.
    async fn close(&self, record: Record, text: String) -> Result<Record> {
        let number = record.job.id.number;
        self.vigils.lock().remove(&number);
        self.in_ledger(move |ledger| {
            let path = ledger.file(number, LOCK);
            let lock = File::open(&path).and_then(|lock| lock.lock().map(|()| lock));
            let _lock = lock.map_err(|error| Problem::io("lock", &path, error))?;
            if let Some(ended) = ledger.read(number)?.filter(|saved| !saved.job.status.is_active()) {
                return Ok(ended);
            }
            files::replace(&ledger.file(number, OUTPUT), format!("{}{text}", record.heading()).as_bytes())?;
            ledger.save(&record).map(|()| record)
        })
        .await
    }

    pub(super) async fn close_as(&self, mut record: Record, status: JobStatus, why: String) -> Result<Record> {
        let text = format!("{why}\n");
        record.job.end(status, Some(why), Timestamp::now());
        self.close(record, text).await
    }

    /// For readers that ask often. The master takes about a second over each question.
    pub(super) async fn refresh_if_due(&self, record: Record) -> Result<Record> {
        let looked_at = self.vigils.lock().get(&record.job.id.number).map(|vigil| vigil.looked_at);
        if looked_at.is_some_and(|at| at.elapsed() < FRESH_FOR) { Ok(record) } else { self.refresh(record).await }
    }

    pub(super) async fn refresh(&self, mut record: Record) -> Result<Record> {
        if !record.job.status.is_active() {
            return Ok(record);
        }
        if record.master != self.http.settings.url.to_string() {
            let why = format!("it ran through {}, which salt.url no longer names", record.master);
            return self.close_as(record, JobStatus::Error, why).await;
        }
        let now = Instant::now();
        let first = Vigil { looked_at: now, asked_at: now, heard_at: now, missed: false };
        let vigil =
            *self.vigils.lock().entry(record.job.id.number).and_modify(|vigil| vigil.looked_at = now).or_insert(first);
        let cached = match self.http.runner("jobs.list_job", json!({"jid": record.jid})).await {
            Err(problem) if !problem.is_passing() => {
                let why =
                    format!("its result cannot be read ({problem}); see `salt-run jobs.lookup_jid {}`", record.jid);
                return self.close_as(record, JobStatus::Error, why).await;
            }
            cached => cached?,
        };
        if let Some(returned) = cached["Result"].get(record.minion()) {
            let report = report::read(returned);
            let status = if report.failure.is_none() { JobStatus::Successful } else { JobStatus::Failed };
            record.job.end(status, report.failure.map(|failure| failure.to_string()), Timestamp::now());
            record.summary = Some(report.summary);
            return self.close(record, report.text).await;
        }
        match self.why_lost(&record, vigil).await? {
            Some(why) => self.close_as(record, JobStatus::Error, why).await,
            None => Ok(record),
        }
    }

    /// Why no result will come, once that is clear.
    async fn why_lost(&self, record: &Record, mut vigil: Vigil) -> Result<Option<String>> {
        let (number, now) = (record.job.id.number, Instant::now());
        if vigil.asked_at.elapsed() < ASK_MINION_EVERY {
            return Ok(None);
        }
        let answer = self.http.ask(record.minion(), "saltutil.find_job", &[&record.jid]).await;
        match answer.or_else(|problem| if problem.is_passing() { Err(problem) } else { Ok(None) })? {
            Some(running) if running.get("jid").is_some_and(Value::is_string) => {
                (vigil.heard_at, vigil.missed) = (now, false);
            }
            Some(_) if vigil.missed => {
                let fix = "check the minion and that the master's job_cache is on, then relaunch";
                return Ok(Some(format!("the minion is not running it, and the master has no result; {fix}")));
            }
            Some(_) => (vigil.heard_at, vigil.missed) = (now, true),
            None if vigil.heard_at.elapsed() > LONGEST_SILENCE => {
                return Ok(Some(format!(
                    "the minion has been silent for {}; check it, then relaunch",
                    brief(LONGEST_SILENCE)
                )));
            }
            None => {}
        }
        self.vigils.lock().insert(number, Vigil { asked_at: Instant::now(), ..vigil });
        Ok(None)
    }
}
