//! Rebuilds a job's output from its events, in a scratch file that all readers share.
//!
//! The `stdout/` route cannot be used: above 1 MiB, it answers 200 with an error text in place of the output.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use tempfile::NamedTempFile;

use super::Awx;
use super::http::PAGE_SIZE;
use super::jobs::{events_route, is_settled};
use super::wire::{Event, WORKFLOW_JOB};
use crate::backends::Output;
use crate::domain::{Problem, Result};
use crate::files::DiskSpace;
use crate::net::upstream::MIB;
use crate::secrets::masking::mask;

/// Once the cache has this many outputs, it drops those that nobody is reading.
const KEPT_OUTPUTS: usize = 16;
/// The most outputs that may be read at once.
const MOST_OUTPUTS: usize = 256;
/// A reader that follows an output asks for it far more often than this.
const IN_USE_FOR: Duration = Duration::from_secs(30);
const LARGEST_OUTPUT: usize = 256 * MIB;
/// Each event counts as at least this many bytes, so that a stream of empty events reaches the limit too.
const SMALLEST_EVENT: usize = 64;
/// However many people watch a job, the controller is asked only this often.
const ASK_EVERY: Duration = Duration::from_secs(1);
/// One call fetches for only this long, so that the start of a long output shows while the rest loads.
const LONGEST_FETCH: Duration = Duration::from_millis(400);

/// What has been fetched of one job's output.
struct OutputFile {
    file: NamedTempFile,
    /// The counter of the last event that was written.
    counter: u64,
    /// How much of `LARGEST_OUTPUT` is used.
    size: usize,
    /// The job has ended, and the controller will save no more of its events.
    settled: bool,
    complete: bool,
    /// When the file last held all that the controller had. `None` while more is being fetched.
    caught_up_at: Option<Instant>,
    /// For a workflow, the jobs that its output already names.
    listed_jobs: Vec<u64>,
}

impl OutputFile {
    fn create_in(folder: &Path) -> Result<Self> {
        Ok(Self {
            file: NamedTempFile::new_in(folder).map_err(|error| Problem::io("write in", folder, error))?,
            counter: 0,
            size: 0,
            settled: false,
            complete: false,
            caught_up_at: None,
            listed_jobs: Vec::new(),
        })
    }

    fn is_due(&self) -> bool {
        !self.complete && self.caught_up_at.is_none_or(|at| at.elapsed() >= ASK_EVERY)
    }

    fn append(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        if DiskSpace::at(self.file.path()).is_some_and(|disk| !disk.has_room_for_output(text.len())) {
            return Err(Problem::unavailable(
                "the output cannot be shown, since the rest of the disk is kept for the store; free some space",
            ));
        }

        let written = self.file.write_all(mask(text).as_bytes());
        written.map_err(|error| Problem::io("write", self.file.path(), error))
    }

    /// Writes the events that come next, and returns how many those were.
    ///
    /// The controller saves events out of order, so this stops at a gap until the job has settled.
    fn append_events(&mut self, events: &[Event]) -> Result<usize> {
        let mut text = String::new();
        let mut counter = self.counter;
        let mut taken = 0;

        for event in events {
            if event.counter <= counter || (event.counter != counter + 1 && !self.settled) {
                break;
            }
            counter = event.counter;
            taken += 1;

            if let Some(stdout) = event.stdout.as_deref().filter(|stdout| !stdout.is_empty()) {
                text += &stdout.replace("\r\n", "\n");
                text.push('\n');
            }
        }

        self.append(&text)?;
        self.counter = counter;
        self.size += text.len().max(taken * SMALLEST_EVENT);
        Ok(taken)
    }

    fn end_at_limit(&mut self) -> Result<()> {
        let limit = LARGEST_OUTPUT / MIB;
        self.append(&format!(
            "hostgate: the output is over the limit of {limit} MiB; the controller has the rest\n"
        ))?;

        self.complete = true;
        self.caught_up_at = Some(Instant::now());
        Ok(())
    }
}

type SharedOutput = Arc<tokio::sync::Mutex<OutputFile>>;

struct CacheEntry {
    used_at: Instant,
    output: SharedOutput,
}

/// The outputs that were read lately, by job.
pub struct OutputCache {
    folder: PathBuf,
    /// It has no capacity of its own, because it must not evict an output that is still being followed.
    entries: parking_lot::Mutex<LruCache<u64, CacheEntry>>,
}

impl OutputCache {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            entries: LruCache::unbounded().into(),
        }
    }

    fn get_or_create(&self, job: u64) -> Result<SharedOutput> {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(&job) {
            entry.used_at = Instant::now();
            return Ok(entry.output.clone());
        }

        make_room(&mut entries)?;
        let output = SharedOutput::new(OutputFile::create_in(&self.folder)?.into());
        entries.put(
            job,
            CacheEntry {
                used_at: Instant::now(),
                output: output.clone(),
            },
        );
        Ok(output)
    }
}

fn make_room(entries: &mut LruCache<u64, CacheEntry>) -> Result<()> {
    if entries.len() >= KEPT_OUTPUTS {
        while entries
            .peek_lru()
            .is_some_and(|(_, entry)| entry.used_at.elapsed() >= IN_USE_FOR)
        {
            entries.pop_lru();
        }
    }
    if entries.len() < MOST_OUTPUTS {
        return Ok(());
    }

    // A complete output can be fetched again without any reader noticing.
    let is_complete = |entry: &CacheEntry| entry.output.try_lock().is_ok_and(|output| output.complete);
    let Some((&oldest_complete, _)) = entries.iter().rev().find(|(_, entry)| is_complete(entry)) else {
        return Err(Problem::unavailable(format!(
            "the limit of {MOST_OUTPUTS} followed outputs is reached; close some of them and try again"
        )));
    };
    entries.pop(&oldest_complete);
    Ok(())
}

impl Awx {
    /// Brings a job's output file up to date, if that is due.
    pub(super) async fn fetch_output(&self, id: u64) -> Result<Output> {
        let kind = self.kind_of(id).await?;
        let shared = self.outputs.get_or_create(id)?;
        let mut output = shared.lock().await;

        if output.is_due() {
            output.caught_up_at = None;
            if kind == WORKFLOW_JOB {
                self.fetch_workflow_jobs(id, &mut output).await?;
            } else {
                self.fetch_events(&kind, id, &mut output).await?;
            }
        }

        Ok(Output {
            file: crate::backends::OutputFile::OnDisk(output.file.path().into()),
            loading: output.caught_up_at.is_none(),
            complete: output.complete,
        })
    }

    async fn has_settled(&self, kind: &str, id: u64) -> Result<bool> {
        let row = self.detail(kind, id).await?;
        Ok(is_settled(&row, self.http.clock.now()))
    }

    async fn events_after(&self, kind: &str, id: u64, counter: u64) -> Result<Vec<Event>> {
        let counter = counter.to_string();
        let query = [
            ("counter__gt", counter.as_str()),
            ("order_by", "counter"),
            ("no_truncate", "1"),
        ];
        self.http.first(&events_route(kind, id), &query, PAGE_SIZE).await
    }

    async fn fetch_events(&self, kind: &str, id: u64, output: &mut OutputFile) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < LONGEST_FETCH {
            let events = self.events_after(kind, id, output.counter).await?;
            let taken = output.append_events(&events)?;
            if output.size > LARGEST_OUTPUT {
                return output.end_at_limit();
            }
            if taken >= PAGE_SIZE {
                continue;
            }

            if output.settled {
                output.complete = true;
            } else if self.has_settled(kind, id).await? {
                // The last events may have been saved after the read above, so one more read is needed.
                output.settled = true;
                continue;
            }
            output.caught_up_at = Some(Instant::now());
            break;
        }
        Ok(())
    }

    /// A workflow prints nothing itself, so its output names the jobs that do.
    async fn fetch_workflow_jobs(&self, id: u64, output: &mut OutputFile) -> Result<()> {
        let has_ended = self.has_settled(WORKFLOW_JOB, id).await?;

        for node in self.nodes(id).await? {
            let Some(job) = node.job.filter(|job| !output.listed_jobs.contains(job)) else {
                continue;
            };
            let name = node.summary_fields.job.name.unwrap_or_default();
            output.append(&format!("started awx:{job}  {name}\n"))?;
            output.listed_jobs.push(job);
        }

        output.complete = has_ended;
        output.caught_up_at = Some(Instant::now());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_evicts_only_a_complete_output_and_the_least_recently_read_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = OutputCache::new(folder.path().into());
        for job in 0..MOST_OUTPUTS as u64 {
            cache.get_or_create(job).unwrap();
        }
        assert!(cache.get_or_create(1000).is_err());

        for job in [9, 5] {
            cache.get_or_create(job).unwrap().try_lock().unwrap().complete = true;
        }
        cache.get_or_create(1000).unwrap();

        let entries = cache.entries.lock();
        assert_eq!([0, 5, 9].map(|job| entries.contains(&job)), [true, true, false]);
    }
}
