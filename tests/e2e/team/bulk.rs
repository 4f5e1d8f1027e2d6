//! Homes with a long history, made in seconds, and the memory that a command takes on them. The benchmarks share this.

use std::fs;
use std::io::{Read, Write};
use std::ops::RangeInclusive;
use std::process::Stdio;

use rusqlite::Connection;

use crate::support::site::Site;

/// Appends entries whose targets are `host1`, `host2` and so on, and whose reasons are this long.
pub fn add_audit_entries(site: &Site, count: u32, reason_bytes: u32) {
    let sql = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
               INSERT INTO audit (at, actor, action, target, reason)
               SELECT unixepoch() * 1000, 'ada', 'purge', 'host' || n, printf('%.*c', ?2, 'x') FROM numbers";
    Connection::open(site.path("state/hostgate.db"))
        .unwrap()
        .execute(sql, [count, reason_bytes])
        .unwrap();
}

/// Appends copies of callback 1.
pub fn copy_first_callback(site: &Site, count: u32) {
    let sql = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
               INSERT INTO callbacks (revision, source, key, state, since, token, data)
               SELECT revision, source, key || n, state, since, token, data FROM numbers, callbacks WHERE id = 1";
    Connection::open(site.path("state/hostgate.db"))
        .unwrap()
        .execute(sql, [count])
        .unwrap();
}

/// Adds copies of job local:1 under these numbers.
pub fn copy_first_job(site: &Site, numbers: RangeInclusive<u32>) {
    for number in numbers {
        let folder = site.path(&format!("state/jobs/{number}"));
        fs::create_dir(&folder).unwrap();
        for name in ["job.json", "lock", "output.log"] {
            fs::copy(site.path("state/jobs/1").join(name), folder.join(name)).unwrap();
        }
    }
}

/// Makes the output of job local:1 one line of `x`.
pub fn write_long_line(site: &Site, mebibytes: u32) {
    let mut output = fs::File::create(site.path("state/jobs/1/output.log")).unwrap();
    let piece = vec![b'x'; 1 << 20];
    (0..mebibytes).for_each(|_| output.write_all(&piece).unwrap());
}

/// The most memory that a running process has used so far, in MiB.
pub fn peak_memory(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM"))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// Runs a command that prints more than a pipe holds, copies that to `output`, and returns its peak memory in MiB.
pub fn peak_memory_of(site: &Site, args: &[&str], mut output: impl Write) -> f64 {
    let mut child = site
        .command(args)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdout.take().unwrap();
    let mut buffer = vec![0; 1 << 16];
    let mut peak = None;
    while let count @ 1.. = pipe.read(&mut buffer).unwrap() {
        peak = peak_memory(child.id()).or(peak);
        output.write_all(&buffer[..count]).unwrap();
    }

    assert!(child.wait().unwrap().success(), "{args:?} failed");
    peak.expect("it ended before it could be measured")
}
