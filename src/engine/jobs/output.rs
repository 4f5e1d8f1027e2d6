//! Reads and searches a job's output by byte ranges, so that its size costs no memory.

use std::io;
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use super::Jobs;
use crate::backends::{ByteRanges, Output};
use crate::domain::job::JobId;
use crate::domain::{Problem, Result, output};
use crate::protocol::{LogChunk, LogLine, LogPlace, LogQuery, ReadLog, SearchLog};
use crate::secrets::masking;

const CHUNK: u64 = 64 * 1024;
const SEARCH_BLOCK: u64 = 1024 * 1024;
/// A longer line is served in pieces.
const LONGEST_LINE: u64 = 16 * 1024;

fn read_masked(file: &mut dyn ByteRanges, start: u64, end: u64) -> io::Result<Vec<u8>> {
    masking::read_blanked(start..end, |range| file.range(range))
}

/// The start of the line that holds `offset`, or within a very long line, the offset itself.
fn line_start(file: &mut dyn ByteRanges, offset: u64) -> io::Result<u64> {
    let from = offset.saturating_sub(LONGEST_LINE);
    let before = file.range(from..offset)?;

    Ok(match memchr::memrchr(b'\n', &before) {
        Some(newline) => from + newline as u64 + 1,
        None if from == 0 => 0,
        None => offset,
    })
}

/// The byte range to read for `place`, in a file of `size` bytes.
fn chunk_range(file: &mut dyn ByteRanges, place: LogPlace, size: u64) -> io::Result<Range<u64>> {
    Ok(match place {
        LogPlace::From(offset) => offset.min(size)..offset.saturating_add(CHUNK).min(size),
        LogPlace::End => line_start(file, size.saturating_sub(CHUNK))?..size,
        LogPlace::Around(offset) => {
            let start = line_start(file, offset.min(size).saturating_sub(CHUNK))?;
            start..offset.saturating_add(CHUNK).min(size)
        }
    })
}

/// The length of the first line of `bytes`, or of the first piece of a very long one. `None` if it has no end yet.
fn first_line_length(bytes: &[u8]) -> Option<usize> {
    let longest = bytes.len().min(LONGEST_LINE as usize);
    if let Some(newline) = memchr::memchr(b'\n', &bytes[..longest]) {
        return Some(newline + 1);
    }
    if bytes.len() == longest {
        return None;
    }

    // Cut between characters, never inside one.
    let starts_character = |index: &usize| bytes[*index] & 0xc0 != 0x80;
    Some((1..=longest).rev().take(4).find(starts_character).unwrap_or(longest))
}

fn read_chunk(file: &mut dyn ByteRanges, place: LogPlace, is_complete: bool) -> io::Result<LogChunk> {
    let size = file.size()?;
    let range = chunk_range(file, place, size)?;
    let bytes = read_masked(file, range.start, range.end)?;

    let mut chunk = LogChunk {
        next: range.start,
        size,
        ..LogChunk::default()
    };
    let mut rest = bytes.as_slice();
    while let Some(length) = first_line_length(rest) {
        chunk.lines.push(log_line(chunk.next, &rest[..length]));
        chunk.next += length as u64;
        rest = &rest[length..];
    }

    // The file's last line is shown although it has no end. While the job runs, it is read again next time.
    if !rest.is_empty() && range.end >= size {
        chunk.lines.push(log_line(chunk.next, rest));
        if is_complete {
            chunk.next += rest.len() as u64;
        }
    }
    Ok(chunk)
}

fn log_line(offset: u64, bytes: &[u8]) -> LogLine {
    let text = String::from_utf8_lossy(bytes);
    LogLine {
        offset,
        text: output::coloured(&masking::show_blanks(text.trim_end_matches('\n'))),
        ends: text.ends_with('\n'),
    }
}

fn pattern(query: &LogQuery) -> Result<Regex> {
    let pattern = match query {
        LogQuery::Text(text) => format!("(?i){}", regex::escape(text)),
        LogQuery::FailedTask => {
            let starts = output::FAILURE_STARTS.map(regex::escape).join("|");
            format!("^(?:\x1b\\[[0-9;]*m)*(?:{starts})")
        }
    };

    let built = RegexBuilder::new(&pattern).multi_line(true).build();
    built.map_err(|error| Problem::invalid("that is too long to search for").caused_by(error))
}

/// The offset of the nearest matching line that starts at or after `from`, or `backwards`, before it.
fn search(file: &mut dyn ByteRanges, pattern: &Regex, from: u64, backwards: bool) -> io::Result<Option<u64>> {
    let size = file.size()?;
    let last_edge = if backwards { 0 } else { size };

    // Blocks are cut at line starts, so that a match is never split.
    let mut near = line_start(file, from.min(size))?;
    while near != last_edge {
        let mut far = if backwards {
            near.saturating_sub(SEARCH_BLOCK)
        } else {
            (near + SEARCH_BLOCK).min(size)
        };
        if far != size {
            far = line_start(file, far)?;
        }

        let start = near.min(far);
        let block = read_masked(file, start, near.max(far))?;
        let line_of = |found: regex::bytes::Match| {
            let newline = memchr::memrchr(b'\n', &block[..found.start()]);
            start + newline.map_or(0, |index| index as u64 + 1)
        };

        let found = if backwards {
            pattern.find_iter(&block).last().map(line_of)
        } else {
            pattern.find_iter(&block).map(line_of).find(|line| *line >= from)
        };
        if found.is_some() {
            return Ok(found);
        }
        near = far;
    }
    Ok(None)
}

impl Jobs {
    pub async fn read_output(&self, ReadLog { job, place }: ReadLog) -> Result<LogChunk> {
        let output = self.output_of(job).await?;
        output
            .file
            .read(move |file| {
                // An output that is being fetched again has not reached the reader's place yet, and must not send it back.
                if let LogPlace::From(offset) = place
                    && output.loading
                    && offset > file.size()?
                {
                    return Ok(LogChunk {
                        next: offset,
                        size: offset,
                        loading: true,
                        ..LogChunk::default()
                    });
                }

                let chunk = read_chunk(file, place, output.complete)?;
                Ok(LogChunk {
                    loading: output.loading,
                    complete: output.complete,
                    ..chunk
                })
            })
            .await
    }

    pub async fn search_output(&self, request: SearchLog) -> Result<Option<u64>> {
        let pattern = pattern(&request.query)?;
        let output = self.output_of(request.job).await?;
        output
            .file
            .read(move |file| search(file, &pattern, request.from, request.backwards))
            .await
    }

    async fn output_of(&self, job: JobId) -> Result<Output> {
        self.config.get().backends.runner(job.backend)?.output(job.number).await
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    fn file_of(text: &str) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    #[test]
    fn an_unfinished_line_is_shown_but_read_again() {
        let chunk = read_chunk(&mut file_of("one\ntw"), LogPlace::From(0), false).unwrap();
        assert_eq!((chunk.lines.len(), chunk.next), (2, 4));
    }

    #[test]
    fn a_secret_cannot_be_read_from_its_middle_or_searched_for() {
        masking::remember("a-secret-in-a-log");
        let mut file = file_of("token a-secret-in-a-log ends\n");
        assert_eq!(
            read_chunk(&mut file, LogPlace::From(7), true).unwrap().lines[0].text,
            "<hidden> ends"
        );
        assert_eq!(
            search(
                &mut file,
                &pattern(&LogQuery::Text("token a-s".into())).unwrap(),
                0,
                false
            )
            .unwrap(),
            None
        );
    }

    #[test]
    fn search_finds_the_nearest_line_across_blocks_in_both_directions() {
        let filler = "ok: [h]\n".repeat(200_000);
        let mut file = file_of(&format!(
            "fatal: [a]\n{filler}\x1b[0;31mfatal: [b]\n{filler}said fatal: [c]"
        ));
        let (failed, second) = (pattern(&LogQuery::FailedTask).unwrap(), 11 + filler.len() as u64);
        assert_eq!(search(&mut file, &failed, 1, false).unwrap(), Some(second));
        assert_eq!(search(&mut file, &failed, second + 1, false).unwrap(), None);
        assert_eq!(search(&mut file, &failed, second, true).unwrap(), Some(0));
        assert_eq!(
            search(
                &mut file,
                &pattern(&LogQuery::Text("FATAL: [B".into())).unwrap(),
                u64::MAX,
                true
            )
            .unwrap(),
            Some(second)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::domain::seeded() })]

        #[test]
        fn reading_chunk_after_chunk_gives_the_whole_text(lengths in prop::collection::vec(0..30_000usize, 0..8), last in "x?") {
            let text = lengths.iter().map(|length| format!("a{}\n", "é".repeat(*length))).collect::<String>() + &last;
            let (mut file, mut read, mut next) = (file_of(&text), String::new(), 0);
            while next < text.len() as u64 {
                let chunk = read_chunk(&mut file, LogPlace::From(next), true).unwrap();
                prop_assert!(chunk.next > next);
                read.extend(chunk.lines.iter().map(|line| format!("{}{}", line.text, if line.ends { "\n" } else { "" })));
                next = chunk.next;
            }
            prop_assert!(read == text);
        }
    }
}
