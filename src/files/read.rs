//! Reading a whole file into memory, within a limit, and decoding text as editors save it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use crate::domain::{Code, Problem, Result};

/// The limit on a file that is read into memory: a config, a stack, a certificate or a record.
const LARGEST_FILE_MIB: usize = 16;

pub(super) fn require_within_limit(bytes: &[u8]) -> io::Result<()> {
    require_at_most(bytes, LARGEST_FILE_MIB)
}

fn require_at_most(bytes: &[u8], limit_mib: usize) -> io::Result<()> {
    if bytes.len() <= limit_mib << 20 {
        return Ok(());
    }

    let why = format!("it is larger than the limit of {limit_mib} MiB; check that it is the right file");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, why))
}

/// As `std::fs::read`, but a file past the limit is an error, even a pipe or a device that never ends.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    read_bytes_up_to(path, LARGEST_FILE_MIB)
}

fn read_bytes_up_to(path: &Path, limit_mib: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(((limit_mib as u64) << 20) + 1)
        .read_to_end(&mut bytes)?;

    require_at_most(&bytes, limit_mib)?;
    Ok(bytes)
}

/// As much of the range as the file has.
pub fn read_range(file: &mut File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end.saturating_sub(range.start))
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Decodes UTF-8, or the encoding that a byte-order mark names. The error never quotes the text.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text.into_owned());
    }

    let index = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
    let line = index.unwrap_or_default() + 1;
    Err(Problem::invalid(format!(
        "line {line} is not UTF-8 text; save it as UTF-8"
    )))
}

/// Reads a text file that a person named or wrote, so a failure is theirs to mend and is not retried.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    read_text(path, LARGEST_FILE_MIB)
}

fn read_text(path: &Path, limit_mib: usize) -> Result<Option<String>> {
    let bytes = match read_bytes_up_to(path, limit_mib) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => {
            let message = format!("cannot read {}: {error}", path.display());
            return Err(Problem::invalid(message).with_code(Code::FileError).caused_by(error));
        }
    };

    let text = decode(&bytes).map_err(|problem| problem.about(path.display()))?;
    Ok(Some(text))
}

/// As `read_if_present`, but a missing file is an error.
pub fn read(path: &Path) -> Result<String> {
    read_up_to(path, LARGEST_FILE_MIB)
}

/// As `read`, for a kind of file that has a limit of its own.
pub fn read_up_to(path: &Path, limit_mib: usize) -> Result<String> {
    read_text(path, limit_mib)?.ok_or_else(|| {
        let message = format!("{} does not exist; check the path", path.display());
        Problem::invalid(message).with_code(Code::FileError)
    })
}
