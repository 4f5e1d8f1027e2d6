//! The SSH host keys that were trusted on first use. ssh reads and writes them as files, so a job on a replica works on
//! copies of those in the store.

use std::collections::BTreeMap;
use std::path::Path;

use crate::backends::Files;
use crate::domain::Result;
use crate::domain::connection::Connection;
use crate::domain::plan::Plan;
use crate::files::state::{BASTION_KEYS, HOST_KEYS};
use crate::ssh;
use crate::store::Store;

pub(super) fn file_of_host(name: &str) -> String {
    format!("{HOST_KEYS}/{name}")
}

/// `None` if the connection has no bastion.
fn file_of_bastion(connection: &Connection) -> Option<String> {
    let (address, port) = ssh::bastion_of(connection)?;
    Some(format!("{BASTION_KEYS}/{}", ssh::bastion_record_name(&address, port)))
}

/// Forgets the key of the temporary host with this name, or of the bastion `ADDRESS_PORT`. Returns whether there was one.
pub fn forget(files: Files, name: &str) -> Result<bool> {
    let is_file_name = Path::new(name).file_name().is_some_and(|last| last == name) && name != "bastions";
    Ok(is_file_name && (files.remove(&file_of_host(name))? || files.remove(&format!("{BASTION_KEYS}/{name}"))?))
}

/// Each file that a job may use, with what the store had when the job last looked.
pub(super) struct HostKeyCopies(BTreeMap<String, Option<Vec<u8>>>);

impl HostKeyCopies {
    pub async fn fetch(store: &Store, folder: &Path, plan: Option<&Plan>) -> Result<Self> {
        let of_plan = |plan: &Plan| {
            [
                Some(file_of_host(&plan.host_name)),
                file_of_bastion(&plan.job_spec.connection),
            ]
        };

        let mut stored = BTreeMap::new();
        for name in plan.into_iter().flat_map(of_plan).flatten() {
            let wanted = name.clone();
            let keys = store.read(move |db| Files::InStore(db).read(&wanted)).await?;
            if let Some(keys) = &keys {
                Files::OnDisk(folder).replace(&name, keys)?;
            }
            stored.insert(name, keys);
        }
        Ok(Self(stored))
    }

    /// A key that another job has recorded meanwhile stays, since that was the first use.
    pub async fn save_changes(&mut self, store: &Store, folder: &Path) -> Result<()> {
        for (name, stored) in &mut self.0 {
            let copy = Files::OnDisk(folder).read(name)?;
            let is_whole = |keys: &Vec<u8>| keys.ends_with(b"\n");
            let Some(keys) = copy.filter(|keys| is_whole(keys) && Some(keys) != stored.as_ref()) else {
                continue;
            };

            let (name, old, new) = (name.clone(), stored.clone(), keys.clone());
            let saved = store.write(move |db| {
                let files = Files::InStore(db);
                if files.read(&name)? == old {
                    files.replace(&name, &new)?;
                }
                Ok(())
            });
            saved.await?;
            *stored = Some(keys);
        }
        Ok(())
    }
}
