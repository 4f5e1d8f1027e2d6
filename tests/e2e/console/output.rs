//! A job's output: following, searching, wrapping and saving.

use super::Fixture;
use crate::support::site::Site;
use crate::support::terminal::ENTER;

/// Runs `script` as a job, and opens its output.
fn open_output_of(script: &str) -> Fixture {
    let site = Site::new("[types.web]\ncommand = [\"sh\", \"job.sh\"]\nauto_approve = [\"127.0.0.0/8\"]");
    site.write("job.sh", script);
    let mut fixture = Fixture::new(site);
    fixture.send_callback("web", 1);
    fixture
        .console
        .press("2")
        .see("▸ local:1")
        .press(ENTER)
        .see("local:1 web");
    fixture
}

#[test]
fn following_shows_new_lines_and_scrolling_up_pauses_it() {
    let mut fixture =
        open_output_of("seq -f 'early %g' 60; while [ ! -e go ]; do sleep 0.05; done; seq -f 'late %g' 60");

    fixture
        .console
        .see("early 60")
        .see("following")
        .press("k")
        .see("paused")
        .see_no("early 60");
    fixture.site.write("go", "");
    fixture.console.see("successful").see_no("paused").see("early 59");

    assert!(
        !fixture.console.text().contains("late "),
        "a paused screen stays where it is"
    );
    fixture.console.press("G").see("late 60");
}

#[test]
fn search_and_the_jump_to_a_failure_reach_all_of_a_long_output() {
    let mut fixture = open_output_of(
        "seq -f 'line %g' 100000; echo 'TASK [Format disk]'; printf '\\033[0;31mfatal: [h]: FAILED!\\033[0m\\n'; \
         seq -f 'more %g' 100000; echo 'a Needle'; seq -f 'rest %g' 50000",
    );

    fixture
        .console
        .see("rest 50000")
        .press("e")
        .see("─\nline 100000\nTASK [Format disk]\nfatal: [h]");
    let row = fixture
        .console
        .text()
        .lines()
        .position(|line| line.contains("fatal"))
        .unwrap();
    assert_eq!(
        fixture.console.screen().cell(row as u16, 1).unwrap().fgcolor(),
        vt100::Color::Idx(1),
        "the job's red is kept"
    );
    fixture
        .console
        .press("/needle\r")
        .see("─\nmore 99999\nmore 100000\na Needle")
        .press("n")
        .see("search wrapped around");
    fixture
        .console
        .press("/absent\r")
        .see("no \"absent\" in the output")
        .press("g")
        .see("─\nline 1\n")
        .press("G")
        .see("rest 50000");
}

#[test]
fn paging_through_a_long_output_skips_no_line() {
    let mut fixture =
        open_output_of("seq -f 'line %06g of a long output, padded so that the window has to move along' 3000");

    fixture.console.see("line 003000").press("g").see("line 000001");
    let top = |text: &str| {
        text.lines()
            .nth(3)
            .and_then(|line| line.get(5..11)?.parse::<u32>().ok())
    };
    let is_whole = |text: &str| top(text).is_some_and(|top| text.contains(&format!("line {:06} ", top + 18)));

    // At the edge of the loaded part, a page scrolls in two steps. Waiting for its exact top line covers both.
    for next in (1..2020).step_by(18).skip(1) {
        fixture
            .console
            .press("\x1b[6~")
            .wait_until("the next page", |text| is_whole(text) && top(text) == Some(next));
    }
}

#[test]
fn long_lines_wrap_or_scroll_sideways() {
    let mut fixture = open_output_of("printf 'start%090dfinish\\n' 0");

    fixture
        .console
        .see("finish")
        .press("w")
        .see_no("finish")
        .press("\x1b[C\x1b[C")
        .see("finish")
        .see_no("start");
}

#[test]
fn saving_writes_the_whole_output_without_its_colours() {
    let mut fixture = open_output_of("printf '\\033[32mgreen\\033[0m\\n'; seq 50000");

    fixture.console.see("50000").press("s").see("saved to");
    let saved = std::fs::read_dir(fixture.site.root())
        .unwrap()
        .flatten()
        .find(|entry| entry.file_name().to_string_lossy().starts_with("hostgate-local-1"));
    let wanted: String = ["green".to_owned()]
        .into_iter()
        .chain((1..=50_000).map(|n| n.to_string()))
        .map(|line| line + "\n")
        .collect();
    assert!(std::fs::read_to_string(saved.unwrap().path()).unwrap() == wanted);
}

#[test]
fn a_search_among_very_long_lines_finds_its_match() {
    let mut fixture = open_output_of("for n in $(seq 1000 1300); do printf 'L%s %08000d\\n' $n 0; done");

    fixture
        .console
        .see("successful")
        .press("w")
        .see("L1300")
        .press("/L1200\r")
        .see("─\nL1198");
}
