//! The console against a real AWX, beside awx-tui: starting, and sitting idle.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use crate::commands::{Controller, TEMPLATE};
use crate::fixture::route;
use crate::measure::{cpu_time, mebibytes, median, millis, note, percentile, report, report_faster};
use crate::support::rig::text;
use crate::support::terminal::{ENTER, Terminal};

const SIZE: (u16, u16) = (180, 50);
const MINUTE: Duration = Duration::from_secs(60);

/// A proxy in front of the controller that counts the requests through it.
struct Counter {
    url: String,
    requests: Arc<AtomicUsize>,
}

impl Counter {
    fn before(url: &str) -> Self {
        let upstream = url
            .strip_prefix("http://")
            .expect("requests can be counted only on plain HTTP")
            .to_owned();
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let counter = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: requests.clone(),
        };
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (mut server, requests) = (TcpStream::connect(&upstream).unwrap(), requests.clone());
                let (mut answers, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                std::thread::spawn(move || {
                    std::io::copy(&mut answers, &mut back).and_then(|_| back.shutdown(Shutdown::Both))
                });
                std::thread::spawn(move || {
                    let mut buffer = [0; 16 * 1024];
                    while let Ok(length @ 1..) = client.read(&mut buffer) {
                        requests.fetch_add(
                            memchr::memmem::find_iter(&buffer[..length], " HTTP/1.1\r\n").count(),
                            Ordering::Relaxed,
                        );
                        server.write_all(&buffer[..length])?;
                    }
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        counter
    }
}

/// A running console, and how long it took to its first frame and to its first live job row.
type Started = (Terminal, Duration, Duration);

fn start_ours(controller: &Controller) -> Started {
    let mut console = Terminal::open_sized(&controller.site, &[], SIZE);
    let frame = console.wait_until("a frame", |text| text.contains("Callbacks"));
    let row = console.press("2").wait_until("a live row", |text| {
        text.lines()
            .any(|line| line.contains("awx:") && line.contains(TEMPLATE) && !line.contains("old data"))
    });
    let started_at = console.started_at;
    (console, frame - started_at, row - started_at)
}

fn start_peer(controller: &Controller, url: &str) -> Started {
    let (program, env) = controller.peer("awx-tui", url);
    let mut console = Terminal::run(&program, &[], &env, controller.site.root(), SIZE);
    let frame = console.wait_until("a frame", |text| text.contains("Select Instance"));
    // It opens on a list of instances, and takes Enter only once that is filled in.
    let row = console
        .see("127.0.0.1")
        .press(ENTER)
        .wait_until("a row", |text| text.contains(TEMPLATE));
    let started_at = console.started_at;
    (console, frame - started_at, row - started_at)
}

fn starting(controller: &Controller) {
    let times = |(console, frame, row): Started| {
        // Long enough for rows to be saved, and for the controller to finish what it was asked.
        std::thread::sleep(Duration::from_secs(3));
        drop(console);
        std::thread::sleep(Duration::from_secs(2));
        (frame, row)
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..5)
        .map(|_| {
            (
                times(start_ours(controller)),
                times(start_peer(controller, &controller.awx.url)),
            )
        })
        .unzip();
    let medians = |times: Vec<(Duration, Duration)>| {
        (
            median(times.iter().map(|time| time.0)),
            median(times.iter().map(|time| time.1)),
        )
    };
    let (ours, theirs) = (medians(ours), medians(theirs));
    report_faster("start to first frame", ours.0, "awx-tui", theirs.0, 15.0);
    report_faster("start to first live job row", ours.1, "awx-tui", theirs.1, 8.0);
    let saved = median((0..5).map(|_| {
        let mut console = Terminal::open_sized(&controller.site, &[], SIZE);
        console
            .see("Callbacks")
            .press("2")
            .wait_until("a saved row", |text| text.contains("old data"))
            - console.started_at
    }));
    note("  saved rows, marked as old", millis(saved));
}

/// Per cent of one core, MiB in use, and requests, over a minute.
fn idle_use(pid: u32, counter: &Counter) -> (f64, f64, usize) {
    let (cpu, requests) = (cpu_time(pid), counter.requests.load(Ordering::Relaxed));
    std::thread::sleep(MINUTE);
    let share = (cpu_time(pid) - cpu).div_duration_f64(MINUTE) * 100.0;
    (
        share,
        mebibytes(pid, "VmRSS"),
        counter.requests.load(Ordering::Relaxed) - requests,
    )
}

fn idling(controller: &Controller) {
    let (url, site) = (&controller.awx.url, &controller.site);
    let (our_counter, their_counter) = (Counter::before(url), Counter::before(url));
    site.edit_config(url, &our_counter.url);
    let (ours, peer) = (start_ours(controller).0, start_peer(controller, &their_counter.url).0);
    // The causes of the failures on the first page are looked up once, which is not idling.
    std::thread::sleep(MINUTE / 2);
    let (used, theirs) = std::thread::scope(|threads| {
        let pid = (peer.pid(), ours.pid());
        let theirs = threads.spawn(move || idle_use(pid.0, &their_counter));
        (idle_use(pid.1, &our_counter), theirs.join().unwrap())
    });
    drop(peer);
    let words = |(cpu, memory, requests): (f64, f64, usize)| {
        format!("{cpu:.2}% CPU, {memory:.0} MiB, {requests} requests a minute")
    };
    let figure = format!("{}; awx-tui {}", words(used), words(theirs));
    report(
        "idle",
        figure,
        "0.1%, 20 MiB and 6",
        used.0 <= 0.1 && used.1 <= 20.0 && used.2 <= 6,
    );

    note(
        "  of that, not mapped from files",
        format!("{:.0} MiB", mebibytes(ours.pid(), "RssAnon")),
    );

    outside_jobs(controller, &ours);
    site.edit_config(&our_counter.url, url);
}

/// A start is timed from the answer to its launch, and an end from the controller's own `finished` time.
fn outside_jobs(controller: &Controller, console: &Terminal) {
    let awx = &controller.awx;
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    for round in 0..8 {
        // Each launch falls at another point between two polls.
        std::thread::sleep(Duration::from_millis(500 * round));
        let job = awx.launch(&controller.template, "nobody", json!({}));
        let (id, launched) = (format!("awx:{} ", job["id"]), Instant::now());
        let shown = console.wait_until("the new job", |text| text.contains(&id));
        starts.push(shown.saturating_duration_since(launched));

        let has_ended = |line: &str| line.contains(&id) && !line.contains("waiting") && !line.contains("running");
        console.wait_until("its end", |text| text.lines().any(has_ended));
        let shown = Timestamp::now();
        let finished: Timestamp = text(&awx.get(&route(&job, ""))["finished"]).parse().unwrap();
        ends.push(shown.duration_since(finished).unsigned_abs());
        controller.settle();
    }

    for (work, times) in [
        ("an outside job's start on screen", starts),
        ("its end on screen", ends),
    ] {
        let latest = percentile(&times, 1.0);
        let figure = format!("median {}, at worst {}, of 8", millis(median(times)), millis(latest));
        report(work, figure, "0.5 s", latest.as_millis() <= 500);
    }
}

pub fn run(controller: &Controller) {
    starting(controller);
    idling(controller);
}
