//! The audit entries of a stack's job: its intent before anything runs, and its result even after a crash.

use crate::domain::Result;
use crate::domain::audit::{Deed, ENGINE};
use crate::domain::job::JobId;
use crate::platform;
use crate::stack::folder::Folder;
use crate::store::Store;

const UNFINISHED: &str = "interrupted: hostgate stopped before it recorded a result";

pub struct Trail {
    store: Store,
    job: JobId,
    /// The store's note of the folder's job that has no result yet.
    note: String,
}

impl Trail {
    /// Records the intent. A folder has one run at a time, so an earlier one with no result has died.
    pub async fn begin(store: Store, job: JobId, folder: &Folder, intent: String) -> Result<Self> {
        let note = format!("unfinished stack job in {}", folder.path.display());
        let trail = Self { store, job, note: note.clone() };
        let written = trail.store.write(move |db| {
            if let Some(dead) = db.note::<Option<JobId>>(&note)?.flatten() {
                db.audit(ENGINE, Deed::Fail, &dead.to_string(), UNFINISHED)?;
            }
            db.set_note(&note, &Some(job))?;
            db.audit(&platform::user_name(), Deed::Launch, &job.to_string(), &intent)
        });
        written.await.map(|()| trail)
    }

    pub async fn approve(&self, reason: String) -> Result<()> {
        let target = self.job.to_string();
        self.store.write(move |db| db.audit(&platform::user_name(), Deed::Approve, &target, &reason)).await
    }

    pub async fn end(&self, result: Deed, reason: String) -> Result<()> {
        let target = self.job.to_string();
        let note = self.note.clone();
        let written = self.store.write(move |db| {
            db.set_note(&note, &None::<JobId>)?;
            db.audit(&platform::user_name(), result, &target, &reason)
        });
        written.await
    }
}
