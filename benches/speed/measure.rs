//! Timing, reading a process's use of the machine, and printing results.

use std::time::{Duration, Instant};

pub fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

pub fn percentile(samples: &[Duration], share: f64) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[((sorted.len() as f64 * share).ceil() as usize).clamp(1, sorted.len()) - 1]
}

pub fn median(samples: impl IntoIterator<Item = Duration>) -> Duration {
    percentile(&Vec::from_iter(samples), 0.5)
}

/// The medians of two things measured in turns, so that both meet the same load.
pub fn in_turns(
    rounds: usize,
    mut first: impl FnMut() -> Duration,
    mut second: impl FnMut() -> Duration,
) -> (Duration, Duration) {
    let (firsts, seconds): (Vec<_>, Vec<_>) = (0..rounds).map(|_| (first(), second())).unzip();
    (median(firsts), median(seconds))
}

pub fn millis(duration: Duration) -> String {
    format!("{:.1} ms", duration.as_secs_f64() * 1000.0)
}

pub fn report(work: &str, figure: String, target: &str, met: bool) {
    println!(
        "{work:<42} {figure}  [{target}: {}]",
        if met { "met" } else { "MISSED" }
    );
}

pub fn note(work: &str, figure: String) {
    println!("{work:<42} {figure}");
}

pub fn report_faster(work: &str, ours: Duration, peer: &str, theirs: Duration, times: f64) {
    let ratio = theirs.div_duration_f64(ours);
    let figure = format!("{}; {peer} {}; {ratio:.1} times faster", millis(ours), millis(theirs));
    report(work, figure, &format!("{times} times"), ratio >= times);
}

pub fn report_within(work: &str, ours: Duration, floor: &str, least: Duration, times: f64) {
    let ratio = ours.div_duration_f64(least);
    let figure = format!("{}; {floor} {}; {ratio:.2} times as long", millis(ours), millis(least));
    report(work, figure, &format!("within {times}"), ratio <= times);
}

/// `VmRSS` is the memory in use now, and `VmHWM` the most ever.
pub fn mebibytes(pid: u32, field: &str) -> f64 {
    try_mebibytes(pid, field).unwrap()
}

pub fn try_mebibytes(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// User and system time of all threads, past ones included.
pub fn cpu_time(pid: u32) -> Duration {
    try_cpu_time(pid).unwrap()
}

pub fn try_cpu_time(pid: u32) -> Option<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let ticks = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    Some(TICK * ticks.map(|count| count.parse::<u32>().unwrap()).sum::<u32>())
}
