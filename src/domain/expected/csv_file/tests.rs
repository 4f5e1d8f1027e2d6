//! Files as vendors and spreadsheets save them.

use proptest::prelude::*;

use super::*;

const CLEAN: &str = "name,serial,mac\nweb01,G0WQJH2,52:54:00:ab:cd:01\nweb02,007123,00:54:00:ab:cd:02\n";

fn read_with(text: &str, choices: &[&str]) -> Result<Vec<ExpectedMachine>> {
    let choices = Vec::from_iter(choices.iter().map(|choice| choice.parse().unwrap()));
    Ok(read(text, &choices)?.into_iter().map(|(_, machine)| machine).collect())
}

#[track_caller]
fn assert_refused(text: &str, words: &[&str]) {
    let message = read_with(text, &[]).unwrap_err().message;
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn every_usual_form_gives_the_rows_of_the_clean_file() {
    let forms = [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', "\r\n\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n"),
        format!("sep=,\nOrder 4711; MAC addresses, rack 7,,\n\n,,\n{CLEAN},,\n"),
        CLEAN.replace("\nweb02", "\nname,serial,mac\nweb02"),
        CLEAN.replace("007123", "\"=\"\"007123\"\"\""),
        CLEAN.replace("007123", "'007123"),
        CLEAN.replace("G0WQJH2", "\u{a0}G0WQJH2\u{a0}"),
        "Order Number,Host Name,Dell Service Tag,Embedded MAC Address 1,Pass Through MAC,iDRAC MAC,iDRAC Password,UUID\n\
         4711,web01,G0WQJH2,525400ABCD01,NONE,525400000001,calvin,NONE\n\
         4711,web02,007123,NONE,005400ABCD02,525400000002,\"two\nlines\",\n\
         2 items,,,,,,,\n"
            .into(),
    ];

    let clean = read_with(CLEAN, &[]).unwrap();
    assert_eq!(clean[1].serial.as_deref(), Some("007123"));
    for form in forms {
        assert_eq!(read_with(&form, &[]), Ok(clean.clone()), "{form}");
    }
}

#[test]
fn a_file_of_one_column_and_a_cell_of_several_macs_are_read() {
    let serials = read_with("Shipment of 12 May\nSerial_No\nMXQ53203W0\n12E45\n", &[]).unwrap();
    assert_eq!(
        Vec::from_iter(serials.iter().map(ExpectedMachine::label)),
        ["MXQ53203W0", "12E45"]
    );

    let macs = read_with(
        "Nic1MacAddress,macOS version\n\"525400abcd01, 5254.00ab.cd02\",14\n",
        &[],
    )
    .unwrap();
    assert_eq!(macs[0].macs.len(), 2);
}

#[test]
fn a_damaged_cell_is_named_with_its_line() {
    let with_gaps = format!("Order 4711\r\n\r\n{}", CLEAN.replace('\n', "\r\n\r\n"));

    for damaged in ["6.37702E+15", "\"6,37702E+15\"", "7E+11"] {
        assert_refused(
            &with_gaps.replace("007123", damaged),
            &["line 7", "`serial`", "scientific"],
        );
    }
    assert_refused(&CLEAN.replace("007123", "#REF!"), &["line 3", "formula or error"]);
    assert_refused(
        &CLEAN.replace("00:54:00:ab:cd:02", "5400123402"),
        &["line 3", "leading zeros"],
    );
    assert_refused(
        &CLEAN.replace("G0WQJH2", "G0WQ\u{200b}JH2"),
        &["line 2", "not a serial"],
    );
    assert_refused(&CLEAN.replace("web01", "web01,spare"), &["line 2", "more cells"]);
    assert_refused(
        "serial,note\nA1B,\"19 inch\nA2B,fine\n",
        &["line 2", "quote is not closed"],
    );
}

#[test]
fn a_doubtful_column_must_be_chosen() {
    let two_serials = "Serial,Service Tag\nA1B,C2D\n";
    assert_refused(
        two_serials,
        &["line 1", "`Serial`", "`Service Tag`", "--column serial="],
    );
    assert_eq!(
        read_with(two_serials, &["serial=service tag"]).unwrap()[0].label(),
        "C2D"
    );

    let of_board = "MAC,Board Serial\n525400abcd01,C2D\n";
    assert_refused(of_board, &["line 1", "`Board Serial`"]);
    assert_eq!(read_with(of_board, &["serial="]).unwrap()[0].serial, None);

    assert_refused("web01,525400abcd01\n", &["no header"]);
    assert_refused("serial,var:ansible_user\nA1B,root\n", &["line 1", "only the config"]);
    assert!(
        read_with(CLEAN, &["uuid=GUID"])
            .unwrap_err()
            .message
            .contains("no column `GUID`")
    );
}

proptest! {
    #![proptest_config(crate::domain::seeded())]

    #[test]
    fn rows_are_numbered_by_the_lines_that_they_start_on(
        gaps in prop::collection::vec((0..3usize, any::<bool>()), 1..8),
        line_end in prop::sample::select(vec!["\n", "\r\n", "\r"]),
    ) {
        let mut lines = vec!["serial,note".to_owned()];
        for (blank_lines, has_long_note) in gaps {
            lines.extend(std::iter::repeat_n(String::new(), blank_lines));
            lines.push(format!("at{},{}", lines.len() + 1, if has_long_note { "\"é" } else { "" }));
            lines.extend(has_long_note.then(|| "end\"".to_owned()));
        }

        for (line, machine) in read(&lines.join(line_end), &[]).unwrap() {
            prop_assert_eq!(machine.label(), format!("at{line}"));
        }
    }
}

#[test]
fn rows_between_two_stray_quotes_and_serials_that_were_reformatted_are_refused() {
    assert_refused(
        "name,serial,notes\na,A1B,\"19 inch\nb,C2D,x\nc,E3F,rack 19\"\n",
        &["line 2", "whole rows"],
    );
    for serial in ["1,234,567", "1234567.0", "12-Mar"] {
        assert_refused(
            &format!("name;serial\na;{serial}\n"),
            &["line 2", "formatted as a number or a date"],
        );
    }
    assert_refused("Item Name,serial\nWeb Server 1,A1B\n", &["--column name="]);
}
