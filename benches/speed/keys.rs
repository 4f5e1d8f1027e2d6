//! From a key to its frame, through a pseudo-terminal of 200x50, on a very long list and a very long log.

use std::time::{Duration, Instant};

use crate::intake::{RECORDS, calls, roomy_site};
use crate::measure::{cpu_time, mebibytes, millis, note, percentile, report};
use crate::support::site::Site;
use crate::support::terminal::{ENTER, ESC, Terminal};

const SIZE: (u16, u16) = (200, 50);
const FRAME: Duration = Duration::from_millis(16);
/// Output that comes within this of the last still belongs to the key. The rows that a search brings come later, and are
/// timed apart.
const SETTLE: Duration = Duration::from_millis(5);
const KEY_GAP: Duration = Duration::from_millis(40);
const ROWS: u32 = 1_000_000;
const FILTERS: [&str; 3] = [
    "state:pending type:web 127.17",
    "prov_5254ab",
    "!type:db mac:0f ip:.200",
];
const SEARCHING: &str = "searching…";
const PAGE_DOWN: &str = "\x1b[6~";
const PAGE_UP: &str = "\x1b[5~";

fn report_keys(work: &str, times: &[Duration]) {
    let (middle, slowest) = (percentile(times, 0.5), percentile(times, 0.99));
    let figure = format!(
        "median {}, 99% within {}, of {} keys",
        millis(middle),
        millis(slowest),
        times.len()
    );
    report(work, figure, "16 ms", slowest < FRAME);
}

/// The console redraws its ages on each whole second, and that frame must not be taken for the key's.
fn time_key(console: &mut Terminal, key: &str, settle: Duration) -> Duration {
    let into_second = || Duration::from_nanos(jiff::Timestamp::now().subsec_nanosecond().unsigned_abs().into());
    while into_second() < FRAME || into_second() + 2 * settle + 4 * FRAME > Duration::from_secs(1) {
        std::thread::sleep(Duration::from_millis(2));
    }
    console.time_key(key, settle)
}

fn time_each<'a>(console: &mut Terminal, rounds: usize, keys: impl Iterator<Item = &'a str> + Clone) -> Vec<Duration> {
    std::iter::repeat_n(keys, rounds)
        .flatten()
        .map(|key| {
            std::thread::sleep(KEY_GAP);
            time_key(console, key, SETTLE)
        })
        .collect()
}

/// From the last of `keys` until the rows that they ask for are on the screen.
fn time_search(console: &mut Terminal, keys: &str) -> Duration {
    let pressed = Instant::now();
    console.press(keys).see(SEARCHING);
    console.wait_until("the rows", |text| !text.contains(SEARCHING)) - pressed
}

fn report_searches(work: &str, times: &[Duration]) {
    let slowest = percentile(times, 1.0);
    let figure = format!(
        "median {}, at worst {}, of {}",
        millis(percentile(times, 0.5)),
        millis(slowest),
        times.len()
    );
    report(work, figure, "250 ms", slowest.as_millis() < 250);
}

/// The engine is idle once it has saved the blocks that searches read.
fn wait_until_idle(pid: u32) {
    let mut used = Duration::ZERO;
    while cpu_time(pid) > used + Duration::from_millis(200) {
        used = cpu_time(pid);
        std::thread::sleep(Duration::from_secs(12));
    }
}

fn long_list() {
    let site = roomy_site();
    let (server, token) = (site.serve(), site.token(&["rack"]));
    for start in (0..ROWS).step_by(RECORDS as usize) {
        calls(&server, &token, start..start + RECORDS);
    }
    wait_until_idle(server.pid());
    drop(server);

    let mut console = Terminal::open_sized(&site, &[], SIZE);
    console.see("prov_").press("1").see(&format!(" {ROWS} "));
    wait_until_idle(console.pid());

    let mut typing = Vec::new();
    for filter in FILTERS.repeat(4) {
        let characters = (0..filter.len()).map(|at| &filter[at..=at]);
        typing.extend(time_each(
            &mut console,
            1,
            ["/"].into_iter().chain(characters).chain(["\x7f"; 5]).chain([ESC]),
        ));
    }
    report_keys("1,000,000 rows: filtering", &typing);
    report_keys(
        "1,000,000 rows: moving and marking",
        &time_each(
            &mut console,
            20,
            ["j", PAGE_DOWN, " ", "G", PAGE_UP, "k", "g", ESC].into_iter(),
        ),
    );
    report_keys(
        "1,000,000 rows: sorting",
        &time_each(&mut console, 33, ["s", "S"].into_iter()),
    );

    console.press("g").see_no(SEARCHING);
    let sorts = Vec::from_iter(["s", "S"].repeat(11).iter().map(|key| time_search(&mut console, key)));
    report_searches("1,000,000 rows: a sort's first rows", &sorts);

    let mut filters = Vec::new();
    for filter in FILTERS.repeat(4) {
        // A paste is one change of the filter.
        console.press("/").see_no(SEARCHING);
        filters.push(time_search(&mut console, &format!("\x1b[200~{filter}\x1b[201~")));
        time_search(&mut console, ESC);
    }
    report_searches("1,000,000 rows: a filter's first rows", &filters);

    let memory = mebibytes(console.pid(), "VmHWM");
    report(
        "1,000,000 rows: peak memory",
        format!("{memory:.0} MiB, engine and console"),
        "150 MiB",
        memory < 150.0,
    );
}

fn long_log() {
    let line =
        "\\033[0;33mchanged: [prov_525400000001] => (item=package %08g with a description to fill a line)\\033[0m";
    let site = Site::new("[types.web]\ncommand = [\"sh\", \"job.sh\"]");
    site.write(
        "job.sh",
        &format!(
            "seq -f \"$(printf '{}')\" 1050000; echo the end",
            line.replace('%', "%%")
        ),
    );
    let server = site.serve();
    site.json(&["approve", &server.call(&site.token(&["rack"]), "web", 1), "--wait"]);
    drop(server);
    assert!(site.path("state/jobs/1/output.log").metadata().unwrap().len() >= 100_000_000);

    let mut console = Terminal::open_sized(&site, &[], SIZE);
    console.press("2").see("local:1").press(ENTER).see("the end");
    let keys = [
        &["k"; 3][..],
        &[PAGE_UP; 20],
        &["w", "g"],
        &[PAGE_DOWN; 20],
        &["j", "w", "G"],
    ]
    .concat();
    report_keys(
        "100 MB log: scrolling and jumping",
        &time_each(&mut console, 6, keys.into_iter()),
    );
    console.press("/the end").see("/ the end");
    note(
        "100 MB log: search from start to end",
        millis(time_key(&mut console, ENTER, 10 * KEY_GAP)),
    );
    assert!(!console.text().contains("searching") && !console.text().contains("no \"the end"));
    note(
        "100 MB log: peak memory",
        format!("{:.0} MiB, engine and console", mebibytes(console.pid(), "VmHWM")),
    );
}

pub fn run() {
    long_list();
    long_log();
}
