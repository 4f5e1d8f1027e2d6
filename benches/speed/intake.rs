//! Durable callbacks a second, and how the engine copes as records pile up.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::measure::{mebibytes, median, millis, note, percentile, report, report_within};
use crate::support::site::{Server, Site};
use crate::support::terminal::Terminal;

const CONNECTIONS: usize = 64;
const BATCH: u32 = 10_000;
pub const RECORDS: u32 = 100_000;

pub struct Load {
    pub took: Duration,
    latencies: Vec<Duration>,
    pub bodies: Vec<Vec<u8>>,
}

impl Load {
    pub fn rate(&self) -> f64 {
        self.latencies.len() as f64 / self.took.as_secs_f64()
    }
}

/// HTTP by hand, since the load shares two cores with what it measures.
async fn converse(address: &str, requests: impl Iterator<Item = String>, status: &str) -> Vec<(Duration, Vec<u8>)> {
    let (mut stream, mut answers) = (BufReader::new(TcpStream::connect(address).await.unwrap()), Vec::new());
    for request in requests {
        let (started, mut head) = (Instant::now(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        while stream.read_line(&mut head).await.unwrap() > 2 {}
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{head}");
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .unwrap()
            .parse()
            .unwrap();
        let mut body = vec![0; length];
        stream.read_exact(&mut body).await.unwrap();
        answers.push((started.elapsed(), body));
    }
    answers
}

pub fn load(server: &Server, numbers: Range<u32>, status: &str, request: impl Fn(u32) -> String) -> Load {
    let (address, started) = (server.url.trim_start_matches("http://"), Instant::now());
    let share = |connection| {
        converse(
            address,
            numbers.clone().skip(connection).step_by(CONNECTIONS).map(&request),
            status,
        )
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    let (latencies, bodies) = runtime
        .block_on(join_all((0..CONNECTIONS).map(share)))
        .into_iter()
        .flatten()
        .unzip();
    Load {
        took: started.elapsed(),
        latencies,
        bodies,
    }
}

/// One call from each of these machines, all behind one address.
pub fn calls(server: &Server, token: &str, numbers: Range<u32>) -> Load {
    load(server, numbers, "202", |number| {
        let ([_, a, b, c], kind) = (number.to_be_bytes(), ["web", "db"][number as usize % 2]);
        let body = format!(
            r#"{{"server_type":"{kind}","ipaddress":"127.{}.{b}.{c}","macaddress":"5254{:08x}"}}"#,
            a + 16,
            number.wrapping_mul(2_654_435_761)
        );
        post("/v1/callbacks", token, &body)
    })
}

pub fn post(path: &str, token: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn roomy_site() -> Site {
    Site::new("max_open_per_token = 1000000\n[types.web]\ncommand = [\"true\"]\n[types.db]\ncommand = [\"true\"]")
}

/// From the start of `serve` until it listens, and from the start of a console until it shows a callback.
fn start_times(site: &Site) -> (Duration, Duration) {
    let time = |args: &[&str], words: &str| {
        median((0..15).map(|_| {
            let program = Terminal::open(site, args);
            program.wait_until(words, |text| text.contains(words)) - program.started_at
        }))
    };
    (time(&["serve"], "listening"), time(&[], "prov_"))
}

/// In turns with the binary that `HOSTGATE_EARLIER` names, so that both meet the same disk and the same noise.
fn beside_earlier_release() {
    let Ok(program) = std::env::var("HOSTGATE_EARLIER") else {
        return;
    };
    let mut sites = [roomy_site(), roomy_site()];
    sites[1].program = program;
    let engines = sites.each_ref().map(|site| (site.serve(), site.token(&["rack"])));

    let round = |round: u32| {
        engines
            .each_ref()
            .map(|(server, token)| calls(server, token, round * BATCH..(round + 1) * BATCH).rate())
    };
    let mut rounds = Vec::from_iter((0..7).map(round));
    rounds.sort_by(|[a, b], [c, d]| (a / b).total_cmp(&(c / d)));

    let [ours, theirs] = rounds[rounds.len() / 2];
    let figure = format!(
        "{ours:.0} a second; the earlier one {theirs:.0}; {:.2} times as many",
        ours / theirs
    );
    report(
        "callbacks, beside an earlier release",
        figure,
        "1.5 times",
        ours >= 1.5 * theirs,
    );
}

pub fn run() {
    beside_earlier_release();

    let site = roomy_site();
    let (server, token) = (site.serve(), site.token(&["rack"]));
    let health = load(&server, 0..5 * BATCH, "200", |_| {
        "GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n".into()
    });
    calls(&server, &token, 0..BATCH);
    drop(server);
    let small = start_times(&site);

    let server = site.serve();
    let early = calls(&server, &token, BATCH..2 * BATCH);
    calls(&server, &token, 2 * BATCH..RECORDS);
    let late = calls(&server, &token, RECORDS..RECORDS + BATCH);
    let memory = mebibytes(server.pid(), "VmHWM");
    drop(server);
    assert_eq!(
        site.json(&["status"])["counts"]["pending"],
        RECORDS + BATCH,
        "every call survived kill -9"
    );
    let large = start_times(&site);

    note("/healthz", format!("{:.0} a second", health.rate()));
    for (size, load) in [("10,000", &early), ("100,000", &late)] {
        let slowest = percentile(&load.latencies, 0.99);
        let figure = format!(
            "{:.0} a second ({:.2} of /healthz); 99% within {}",
            load.rate(),
            load.rate() / health.rate(),
            millis(slowest)
        );
        report(
            &format!("callbacks, from {size} records"),
            figure,
            "2,000 and 100 ms",
            load.rate() >= 2000.0 && slowest.as_millis() < 100,
        );
    }
    report_within(
        "10,000 callbacks at 100,000 records",
        late.took,
        "at 10,000",
        early.took,
        1.5,
    );
    report_within("start-up at 100,000 records", large.0, "at 10,000", small.0, 1.5);
    report_within("first screen at 100,000 records", large.1, "at 10,000", small.1, 1.5);
    report(
        "engine's peak memory",
        format!("{memory:.0} MiB"),
        "150 MiB",
        memory < 150.0,
    );
}
