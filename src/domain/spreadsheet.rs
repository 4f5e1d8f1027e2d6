//! Writes CSV in which no cell is a formula.

use super::text::printable;

/// A spreadsheet takes a cell that starts with one of these for a formula. Some take the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// What tables show for a missing value.
const MISSING: &str = "-";

/// One line, with its line end.
pub fn csv_line(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.write_record(cells.into_iter().map(|cell| as_text(cell.as_ref())));
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

/// Where the list separator is a semicolon, a spreadsheet starts a new cell after each, whatever the quotes say.
fn as_text(cell: &str) -> String {
    if cell == MISSING {
        return String::new();
    }

    let mut text = String::new();
    for part in printable(cell).split_inclusive(';') {
        if part
            .trim_start_matches(|c: char| c.is_whitespace() || c == '"')
            .starts_with(FORMULA_STARTS)
        {
            text.push('\'');
        }
        text += part;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_and_others_are_unchanged() {
        assert_eq!(
            csv_line(["web-01", "a, \"b\"", "-", "x=1"]),
            "web-01,\"a, \"\"b\"\"\",,x=1\n"
        );
        assert_eq!(
            csv_line(["=1+1", " @x", "-2", "+3", "a;=b"]),
            "'=1+1,' @x,'-2,'+3,a;'=b\n"
        );
        assert_eq!(csv_line(["\t=1", "a\r\n=1"]).lines().count(), 1);
    }
}
