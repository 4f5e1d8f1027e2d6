//! Imports an expected list from a CSV file. The file is read here, so the columns that are not used never leave it.

use crate::api::Client;
use crate::domain::expected::{FileImport, csv_file};
use crate::domain::{Code, Result};
use crate::files;
use crate::protocol::{ImportExpected, ListChange};

const MAX_FILE_MIB: usize = 64;

pub async fn import(client: &Client, import: FileImport) -> Result<ListChange> {
    let FileImport {
        file,
        list,
        server_type,
        columns,
        reason,
    } = import;
    let path = file.clone();
    let text = files::blocking(move || files::read_up_to(&path, MAX_FILE_MIB)).await?;

    let imported = async {
        let rows = files::blocking(move || csv_file::read(&text, &columns)).await?;
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        client
            .ask(ImportExpected {
                list,
                file: name,
                server_type,
                rows,
                reason,
            })
            .await
    };
    imported.await.map_err(|problem| match problem.code {
        Code::ListInvalid => problem.about(file.display()),
        _ => problem,
    })
}
