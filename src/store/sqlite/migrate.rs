//! Bringing a store to this version's schema. A store's version is the number of migrations that it has had.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::domain::{Problem, Result};

/// A released migration is never edited: a change is a new file at the end.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_initial.sql"),
    include_str!("migrations/002_keeper.sql"),
    include_str!("migrations/003_vouchers.sql"),
    include_str!("migrations/004_pending_actions.sql"),
    include_str!("migrations/005_names_and_launches.sql"),
    include_str!("migrations/006_expected_lists.sql"),
    include_str!("migrations/007_proofs.sql"),
    include_str!("migrations/008_shift.sql"),
];

pub const CURRENT_VERSION: usize = MIGRATIONS.len();

/// "HGAT", so that another program's database is not mistaken for ours.
const APPLICATION_ID: u32 = 0x4847_4154;

/// What a database file says of itself.
struct Header {
    version: usize,
    application_id: u32,
    has_tables: bool,
}

fn read_header(connection: &Connection) -> rusqlite::Result<Header> {
    let sql = "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_user_version, pragma_application_id";
    connection.query_row(sql, [], |row| {
        Ok(Header {
            version: row.get::<_, u32>(0)? as usize,
            application_id: row.get(1)?,
            has_tables: row.get::<_, u32>(2)? > 0,
        })
    })
}

pub fn not_a_store(path: &Path) -> Problem {
    Problem::refused(format!("{} is not a hostgate store; check the path", path.display()))
}

/// The store's version, which is 0 for an empty file. Refuses a store that this hostgate cannot work with.
pub fn usable_version(connection: &Connection, path: &Path) -> Result<usize> {
    let header = read_header(connection).map_err(|error| Problem::from(error).about(path.display()))?;

    if header.application_id != APPLICATION_ID && header.has_tables {
        return Err(not_a_store(path));
    }
    if header.version > CURRENT_VERSION {
        return Err(Problem::refused(format!(
            "{} was written by a newer hostgate (store version {}; this one knows {CURRENT_VERSION}); \
             upgrade hostgate, or restore a backup",
            path.display(),
            header.version
        )));
    }
    Ok(header.version)
}

pub fn migrate(connection: &mut Connection, path: &Path) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;

    // The version is read again under the lock, since another process may have migrated meanwhile.
    let version = usable_version(&transaction, path)?;
    for migration in &MIGRATIONS[version..] {
        transaction.execute_batch(migration)?;
    }

    transaction.pragma_update(None, "user_version", CURRENT_VERSION as u32)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(transaction.commit()?)
}
