//! Files and replies that are too large to hold in memory are refused by name.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::shared::NOTE;
use crate::support::site::Site;

#[test]
fn a_config_or_a_record_past_the_limit_is_refused() {
    let site = Site::new(NOTE);
    site.run(&["provision", "--type", "note", "--host", "127.0.0.1", "--name", "one"])
        .expect(0, "done");
    let pad = |name: &str| site.write(name, &(site.read(name) + &" ".repeat(16 << 20)));

    pad("state/jobs/1/job.json");
    site.run(&["logs", "local:1"])
        .expect(1, "job.json: it is larger than the limit of 16 MiB");
    pad("config.toml");
    site.run(&["status"])
        .expect(2, "config.toml: it is larger than the limit of 16 MiB");
}

#[test]
fn a_reply_past_the_limit_is_not_read_to_its_end() {
    const OFFERED_MIB: usize = 200;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut site = Site::without_config();
    site.env.insert(
        "HOSTGATE_SERVER".into(),
        format!("http://{}", listener.local_addr().unwrap()),
    );
    site.env.insert("HOSTGATE_TOKEN".into(), "hg_any".into());
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream)
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        stream
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n")
            .unwrap();
        let piece = vec![b' '; 1 << 20];
        (0..OFFERED_MIB)
            .take_while(|_| stream.write_all(&piece).is_ok())
            .count()
    });

    site.run(&["status"]).expect(1, "larger than the limit of 128 MiB");
    assert!(server.join().unwrap() < OFFERED_MIB);
}
