//! Each limit on what a client may send or hold, and real use that stays inside them.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

#[cfg(unix)]
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::shared::{API, Api, NOTE, at_once, claims, rows, text};
use crate::support::site::{Server, Site, client_at, send};
use crate::support::{PATIENCE, assert_contains, eventually, wait_until};

#[cfg(unix)]
fn allow_many_open_files() {
    let limit = getrlimit(Resource::Nofile);
    // macOS has no hard limit, and refuses a soft limit above this.
    let current = limit.maximum.or(Some(10_240));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).unwrap();
}

fn connect(url: &str) -> TcpStream {
    #[cfg(unix)]
    allow_many_open_files();
    let stream = TcpStream::connect(url.split_once("://").unwrap().1).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn start(url: &str, request: &str) -> TcpStream {
    let mut stream = connect(url);
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

/// All that the server says before it hangs up.
fn hear(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn head(token: &str, length: usize) -> String {
    let start = "POST /v1/callbacks HTTP/1.1\r\nHost: x\r\nConnection: close";
    format!("{start}\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n")
}

fn serving(config: &str) -> (Site, Server, String) {
    let site = Site::new(&format!("{config}{NOTE}"));
    let (server, token) = (site.serve(), site.token(&["rack"]));
    (site, server, token)
}

fn adopt_password(site: &Site) {
    site.run_with_input(&["token", "create", "old", "--from-stdin"], "image-password\n")
        .expect(0, "adopted");
}

fn assert_memory_stayed_bounded(server: &Server) {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        let peak = status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap();
        assert!(peak.parse::<u32>().unwrap() < 150 * 1024, "{peak} KiB");
    }
}

#[track_caller]
fn assert_refused((status, answer): (u16, Value), wanted: u16, words: &str) {
    assert_eq!(status, wanted, "{answer}");
    assert_contains(text(&answer["error"]), words);
}

#[test]
fn a_body_may_be_64_kib_and_headers_16() {
    let (_site, server, token) = serving("");
    let padded = |size: usize| claims("note", 1).to_string().replace('}', "") + &" ".repeat(size);
    let body = |size: usize| format!("{}}}", &padded(size)[..size - 1]);
    let post = || server.post_from("127.0.0.1", "/v1/callbacks").bearer_auth(&token);
    assert_eq!(send(post().body(body(65_536))).0, 202);
    assert_refused(send(post().body(body(65_537))), 413, "over 64 KiB");
    let chunked = reqwest::blocking::Body::new(std::io::Cursor::new(body(65_537)));
    assert_refused(send(post().body(chunked)), 413, "over 64 KiB");
    // The length alone is enough, and a client that sends it all before it reads still hears why.
    assert_contains(&hear(start(&server.url, &head(&token, 10_000_000_000))), "413");
    assert_contains(
        &hear(start(&server.url, &(head(&token, 3_000_000) + &body(3_000_000)))),
        "over 64 KiB",
    );

    let with_header = |size| send(post().header("X-Padding", "x".repeat(size)).json(&claims("note", 1))).0;
    assert_eq!((with_header(15_000), with_header(40_000)), (202, 431));
}

#[test]
fn deep_nesting_yaml_aliases_and_long_fields_are_refused_and_leave_no_record() {
    let (site, server, token) = serving("");
    let post = |body: String| {
        send(
            server
                .post_from("127.0.0.1", "/v1/callbacks")
                .bearer_auth(&token)
                .body(body),
        )
    };
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let in_json = |depth| format!(r#"{{"server_type": "note", "other": {}}}"#, nested(depth));
    let in_yaml = |rest: &str| json!({"extra_vars": format!("server_type: note\n{rest}")}).to_string();
    let aliases = |count| in_yaml(&format!("a: &a x\nb: [{}]", vec!["*a"; count].join(", ")));
    let named = |length| json!({"server_type": "t".repeat(length)}).to_string();
    let laughs: String = (1..9)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    for (body, words) in [
        (in_json(128), "too deeply"),
        (in_json(30_000), "too deeply"),
        (in_yaml(&format!("a: {}", nested(16))), "too deeply"),
        (in_yaml(&format!("a: {}", nested(30_000))), "too deeply"),
        (aliases(33), "too deeply"),
        (
            in_yaml(&format!("a0: &a0 [x, x, x, x]\n{laughs}ipaddress: *a8")),
            "too deeply",
        ),
        (named(256), "255 bytes"),
        (json!({"ipaddress": "127.0.0.1 ".repeat(206)}).to_string(), "2048 bytes"),
    ] {
        assert_refused(post(body), 400, words);
    }
    assert_eq!(site.json(&["callbacks", "--all"]), json!([]));
    for body in [
        in_json(126),
        in_yaml(&format!("a: {}", nested(15))),
        aliases(32),
        named(255),
    ] {
        assert_eq!(post(body.clone()).0, 202, "{body}");
    }
}

#[test]
fn a_client_that_stalls_at_any_stage_loses_its_connection() {
    let (site, server, token) = serving(API);
    let in_headers = start(&server.url, "POST /v1/callbacks HTTP/1.1\r\nHost:");
    let in_body = start(&server.url, &(head(&token, 100) + "{"));
    let idle = start(&server.url, "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n");
    let in_handshake = connect(&Api::of(&site).url);
    // This one asks without ever reading, until the answers back up. Each answer repeats the long path.
    let (mut deaf, request) = (
        connect(&server.url),
        format!("GET /{}/api/ HTTP/1.1\r\nHost: x\r\n\r\n", "x".repeat(8000)),
    );
    // Bounded by time: a closing server discards what still comes for a moment, however much that is.
    let started = Instant::now();
    let writes = std::iter::repeat_with(|| deaf.write_all(request.as_bytes()));
    let cut_off = writes
        .take_while(|_| started.elapsed() < PATIENCE)
        .find_map(Result::err);
    assert_ne!(
        cut_off.unwrap().kind(),
        ErrorKind::WouldBlock,
        "the server never hung up"
    );

    assert_contains(&hear(in_headers), "the headers took over 10s");
    let answer = hear(in_body);
    assert_contains(&answer, "the body took over 10s");
    assert_contains(&answer, r#""code":"body_too_slow""#);
    assert!(hear(idle).ends_with("ok\n"));
    assert_eq!(hear(in_handshake), "");
}

#[test]
fn past_its_connections_a_port_says_so_and_the_other_ways_in_still_work() {
    let (site, server, token) = serving(API);
    let jump = Api::of(&site).jump_host(&site.token(&["ada", "--role", "viewer"]));
    let probe = || {
        hear(start(
            &server.url,
            "GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n",
        ))
    };
    // Idle connections lapse, so on a slow machine it may take another go.
    eventually(|| {
        let _held: Vec<_> = (0..2048).map(|_| connect(&server.url)).collect();
        let answer = probe();
        jump.run(&["status"]).expect(0, "ada");
        if answer.contains(" 503 ") && answer.contains("too many connections") {
            Ok(())
        } else {
            Err(answer)
        }
    });
    eventually(|| {
        let _held: Vec<_> = (0..256).map(|_| connect(&jump.env["HOSTGATE_SERVER"])).collect();
        let turned_away = jump.run(&["status"]).err;
        site.run(&["status"]).expect(0, "running");
        if turned_away.contains("too many connections") {
            Ok(())
        } else {
            Err(turned_away)
        }
    });
    server.call(&token, "note", 1);
}

#[test]
fn a_token_at_its_limit_of_open_callbacks_may_repeat_but_not_add_until_one_is_decided() {
    let (site, server, token) = serving("max_open_per_token = 3");
    let ids = [1, 2, 3].map(|number| server.call(&token, "note", number));
    assert_refused(
        server.post_callback("127.0.0.1", &token, &claims("note", 4)),
        429,
        "listener.max_open_per_token",
    );
    assert_eq!(server.call(&token, "note", 1), ids[0]);
    server.call(&site.token(&["other"]), "note", 5);
    site.run(&["deny", &ids[0]]).expect(0, "denied");
    server.call(&token, "note", 4);
}

#[test]
fn thirty_failed_logins_throttle_their_source_but_not_its_good_tokens_or_other_sources() {
    let (site, server, token) = serving(API);
    let (api, guesser) = (Api::of(&site), client_at("127.0.0.1"));
    let guess = || {
        send(
            guesser
                .post(format!("{}/v1/callbacks", server.url))
                .bearer_auth("wrong"),
        )
    };
    (0..30).for_each(|_| assert_refused(guess(), 401, "not known"));
    assert_refused(guess(), 429, "too many failed logins");
    assert_eq!(api.ask("wrong", &json!({"get_status": {}})).0, 429);
    assert_eq!(server.post_callback("127.0.0.1", &token, &claims("note", 1)).0, 202);
    assert_refused(
        server.post_callback("127.0.0.2", "wrong", &claims("note", 1)),
        401,
        "not known",
    );
    let refusals = site.json(&["callbacks", "--refused"]);
    assert!(
        rows(&refusals)
            .iter()
            .any(|row| row["observed_ip"] == "127.0.0.1" && row["count"] == 30),
        "{refusals}"
    );
}

#[test]
fn a_source_that_has_guessed_ten_passwords_learns_nothing_from_the_right_one() {
    let (site, server, _) = serving("");
    adopt_password(&site);
    let call = |from, password: &str| server.post_callback(from, password, &claims("note", 1));
    // One machine stuck on an old password must not lock out its rack.
    (0..40).for_each(|_| assert_ne!(call("127.0.0.1", "last-year").0, 202));
    assert_eq!(call("127.0.0.1", "image-password").0, 202);
    (1..10).for_each(|number| assert_ne!(call("127.0.0.1", &format!("guess-{number}")).0, 202));
    assert_refused(call("127.0.0.1", "image-password"), 429, "too many failed logins");
    assert_eq!(call("127.0.0.2", "image-password").0, 202);
}

#[test]
fn a_guesser_who_hangs_up_before_the_answer_is_throttled_all_the_same() {
    let (site, server, _) = serving("");
    adopt_password(&site);
    let mut guesses = (0..).map(|number| head(&format!("guess-{number}"), 0));
    wait_until("the source is throttled", || {
        for guess in guesses.by_ref().take(5) {
            let _waiting = start(&server.url, &guess);
            // Long enough for the slow hash to start, and in a debug build too short for it to end.
            std::thread::sleep(Duration::from_millis(20));
        }
        server
            .post_callback("127.0.0.1", "image-password", &claims("note", 1))
            .0
            == 429
    });
}

#[test]
fn bodies_that_are_large_once_parsed_do_not_pile_up_while_their_passwords_are_checked() {
    let (site, server, _) = serving("");
    adopt_password(&site);
    let body = json!({"a": vec![json!({"a": 0}); 8000]}).to_string();
    let call = |number| start(&server.url, &(head(&format!("guess-{number}"), body.len()) + &body));
    for stream in (0..200).map(call).collect::<Vec<_>>() {
        assert_contains(&hear(stream), "HTTP/1.1 4");
    }
    assert_memory_stayed_bounded(&server);
}

#[test]
fn a_thousand_machines_behind_one_address_may_all_call_at_once() {
    let (site, server, token) = serving("");
    let call = |number| {
        let body = claims("note", number).to_string();
        start(&server.url, &(head(&token, body.len()) + &body))
    };
    for stream in (1..=1000).map(call).collect::<Vec<_>>() {
        assert_contains(&hear(stream), "HTTP/1.1 202");
    }
    assert_eq!(site.json(&["status"])["counts"]["pending"], 1000);
}

#[test]
fn operators_are_served_and_memory_stays_bounded_during_a_flood() {
    const MOST_CALLS: usize = 200_000;
    let (site, server, token) = serving(&format!("max_open_per_token = 200{API}"));
    let jump = Api::of(&site).jump_host(&site.token(&["ada", "--role", "operator"]));
    let id = server.call(&site.token(&["honest"]), "note", 1);
    let (sent, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let flood = |kind: usize| {
        let http = client_at("127.0.0.1");
        while !is_over.load(Ordering::Relaxed) && sent.load(Ordering::Relaxed) < MOST_CALLS {
            let number = 2 + (sent.fetch_add(1, Ordering::Relaxed) % 60_000) as u16;
            let post = http.post(format!("{}/v1/callbacks", server.url));
            send(match kind % 3 {
                0 => post.bearer_auth(&token).json(&claims("note", number)),
                1 => post
                    .bearer_auth(format!("hg_{number:048}"))
                    .json(&claims("note", number)),
                _ => post.body(format!("{{\"a\": \"{}\"}}", "x".repeat(60_000))),
            });
        }
    };
    let (approval, sent_by_then) = std::thread::scope(|scope| {
        scope.spawn(|| at_once(0..12, flood));
        wait_until("the flood is on", || sent.load(Ordering::Relaxed) > 1000);
        let approval = jump.run(&["approve", &id, "--wait"]);
        is_over.store(true, Ordering::Relaxed);
        (approval, sent.load(Ordering::Relaxed))
    });
    approval.expect(0, "done");
    assert!(
        sent_by_then < MOST_CALLS,
        "the operator was served only after the flood"
    );
    assert_memory_stayed_bounded(&server);
}

/// Opens connections from 127.0.0.1 that each send `request` and then nothing, as a broken script or a scanner does.
fn hold(url: &str, count: usize, request: &str) -> Vec<TcpStream> {
    let open = |_| {
        let mut stream = connect(url);
        // Those past the limit may be closed at once.
        let _ = stream.write_all(request.as_bytes());
        stream
    };
    (0..count).map(open).collect()
}

fn wait_for_alert(site: &Site, words: &str) {
    eventually(|| {
        let alerts = site.json(&["status"])["alerts"].to_string();
        if alerts.contains(words) { Ok(()) } else { Err(alerts) }
    });
}

#[test]
fn an_address_that_takes_every_connection_of_the_listener_shuts_nobody_else_out_and_is_an_alert() {
    let stalled_body = head("none", 100);
    for (settings, request) in [("", ""), ("tls = true", ""), ("", stalled_body.as_str())] {
        let (site, server, token) = serving(settings);
        let _held = hold(&server.url, 2200, request);

        (1..=20).for_each(|number| drop(server.call(&token, "note", number)));
        wait_for_alert(
            &site,
            "the listener reached its limit of 2048 connections, 2048 of them from 127.0.0.1",
        );
        site.run(&["callbacks", "--refused"]).expect(0, "too many connections");
    }
}

#[test]
fn an_address_that_takes_every_connection_of_the_operator_port_shuts_nobody_else_out_until_the_alert_clears() {
    let (site, _server, _) = serving(API);
    let api = Api::of(&site);
    let token = site.token(&["ada", "--role", "viewer"]);
    let held = hold(&api.url, 400, "");

    let (status, metrics) = send(
        client_at("127.0.0.2")
            .get(format!("{}/metrics", api.url))
            .bearer_auth(&token),
    );
    assert_eq!(status, 200, "{metrics}");
    wait_for_alert(
        &site,
        "the operator port reached its limit of 256 connections, 256 of them from 127.0.0.1",
    );

    drop(held);
    wait_for_alert(&site, "[]");
}

#[test]
fn idle_connections_give_way_to_a_machine_behind_the_same_address() {
    let (_site, server, token) = serving("");
    let held = hold(&server.url, 2048, "");
    let body = claims("note", 1).to_string();
    wait_until("the call is taken", || {
        hear(start(&server.url, &(head(&token, body.len()) + &body))).contains(" 202 ")
    });

    // Had the call waited for them to lapse, the oldest would have been told so.
    assert_eq!(hear(held.into_iter().next().unwrap()), "");
}
