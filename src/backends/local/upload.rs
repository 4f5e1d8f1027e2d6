//! Keeps the store in step with a job that runs on this machine, so that every replica shows it as it runs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::host_keys::HostKeyCopies;
use super::jobs::{self, Record};
use crate::backends::job_folders::{JobFolders, JobRecord};
use crate::backends::{Files, StateFiles};
use crate::domain::plan::Plan;
use crate::domain::{Problem, Result};
use crate::files::state::JOB_OUTPUT;
use crate::files::{self, DraftFolder};
use crate::secrets::masking::{self, mask};
use crate::store::{Db, Lease, PIECE_BYTES, Store, read_masked_pieces};

pub const HEARTBEAT: &str = "heartbeat";
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);
const UPLOAD_PERIOD: Duration = Duration::from_millis(250);
/// Keeps each write short, so that a job that prints much does not hold up calls.
const PIECES_PER_WRITE: u64 = 16;

/// The folder on this machine in which a job writes what goes into the store. It is removed when it is dropped.
pub struct WorkFolder {
    draft: DraftFolder,
    store: Store,
    pub lease: Lease,
    host_keys: HostKeyCopies,
}

impl WorkFolder {
    /// `None` if jobs are kept in the state folder. With a `plan`, it has copies of the host keys that its job needs.
    pub async fn new(files: &StateFiles, plan: Option<&Plan>) -> Result<Option<Self>> {
        let Some((store, lease)) = files.store().cloned().zip(files.lease()?) else {
            return Ok(None);
        };

        let failed = |error| Problem::io("write in", &files.state_dir, error);
        let draft = DraftFolder::new_in(&files.state_dir).map_err(failed)?;
        for name in [JOB_OUTPUT, HEARTBEAT] {
            File::create(draft.path().join(name)).map_err(failed)?;
        }

        Ok(Some(Self {
            host_keys: HostKeyCopies::fetch(&store, draft.path(), plan).await?,
            draft,
            store,
            lease,
        }))
    }

    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    async fn save_host_keys(&mut self) -> Result<()> {
        self.host_keys.save_changes(&self.store, self.draft.path()).await
    }
}

/// Dropping it ends the upload.
pub struct Upload {
    pub lease: Lease,
    pub canceled: CancellationToken,
    progress: Arc<Mutex<Progress>>,
    _stop: DropGuard,
}

impl Upload {
    pub fn start(folder: WorkFolder, record: &Record) -> Self {
        let (lease, heartbeat) = (folder.lease.clone(), folder.path().join(HEARTBEAT));
        let progress = Arc::new(Mutex::new(Progress {
            folder,
            number: record.job.id.number,
            events_file: record.events_file.clone(),
            uploaded_bytes: 0,
            task: None,
        }));

        let (stop, canceled) = (CancellationToken::new(), CancellationToken::new());
        let work = futures_util::future::join(keep_up(progress.clone(), canceled.clone()), beat(heartbeat));
        let of_task = lease.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            of_task.run(work).await;
        }));

        Self {
            lease,
            canceled,
            progress,
            _stop: stop.drop_guard(),
        }
    }

    /// Returns once the store has all that the job has written so far.
    pub async fn catch_up(&self) -> Result<()> {
        let mut progress = self.progress.lock().await;
        progress.folder.save_host_keys().await?;
        while progress.upload_some_output().await? {}
        Ok(())
    }
}

/// Tells the job's supervisor that this process is not frozen.
async fn beat(path: PathBuf) {
    loop {
        let file = File::options().write(true).open(&path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        tokio::time::sleep(HEARTBEAT_PERIOD).await;
    }
}

async fn keep_up(progress: Arc<Mutex<Progress>>, canceled: CancellationToken) {
    loop {
        let round = progress.lock().await.round(&canceled).await;
        let has_more = round.unwrap_or_else(|problem| {
            // The job's end tries again, and reports a failure.
            tracing::debug!(%problem, "the store is behind a running job");
            false
        });
        if !has_more {
            tokio::time::sleep(UPLOAD_PERIOD).await;
        }
    }
}

/// What the store has of the job.
struct Progress {
    folder: WorkFolder,
    number: u64,
    events_file: Option<PathBuf>,
    uploaded_bytes: u64,
    task: Option<String>,
}

impl Progress {
    /// Returns whether more output is waiting.
    async fn round(&mut self, canceled: &CancellationToken) -> Result<bool> {
        let number = self.number;
        let ask = move |db: &Db| db.is_job_cancel_requested(Record::FOLDER, number);
        if self.folder.store.read(ask).await? {
            canceled.cancel();
        }

        self.folder.save_host_keys().await?;
        self.save_task().await?;
        self.upload_some_output().await
    }

    async fn save_task(&mut self) -> Result<()> {
        let (folder, events_file) = (self.folder.path().to_owned(), self.events_file.clone());
        let task = files::blocking(move || Ok(jobs::current_task(&folder, events_file.as_deref()))).await?;
        if task == self.task {
            return Ok(());
        }

        let (number, masked) = (self.number, task.as_deref().map(|task| mask(task).into_owned()));
        let saved = self.folder.store.write(move |db| {
            let folders = JobFolders::<Record>::among(Files::InStore(db));
            let Some(mut record) = folders.read(number)?.filter(|record| record.job.status.is_active()) else {
                return Ok(());
            };
            record.job.task = masked;
            folders.save(&record)
        });
        saved.await?;
        self.task = task;
        Ok(())
    }

    /// Returns whether more is waiting.
    async fn upload_some_output(&mut self) -> Result<bool> {
        let (path, uploaded) = (self.folder.path().join(JOB_OUTPUT), self.uploaded_bytes);
        // The end of the last upload is sent again, since the rest of a secret may have followed it.
        let margin = (masking::longest_secret() as u64).min(PIECE_BYTES);
        let first = uploaded.saturating_sub(margin) / PIECE_BYTES;

        let read = move |path: &Path| {
            let mut file = File::open(path)?;
            let size = file.metadata()?.len();
            let new = (size > uploaded).then(|| read_masked_pieces(&mut file, first, PIECES_PER_WRITE));
            Ok::<_, std::io::Error>(new.transpose()?.map(|bytes| (bytes, size)))
        };
        let read = files::blocking(move || read(&path).map_err(|error| Problem::io("read", &path, error)));
        let Some((bytes, size)) = read.await? else {
            return Ok(false);
        };

        let (name, end) = (
            Record::file(self.number, JOB_OUTPUT),
            first * PIECE_BYTES + bytes.len() as u64,
        );
        let store = &self.folder.store;
        store
            .write(move |db| db.write_file_pieces(&name, first, &bytes))
            .await?;
        self.uploaded_bytes = end;
        Ok(end < size)
    }
}
