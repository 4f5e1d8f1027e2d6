//! Reads an expected list from CSV, as vendors and spreadsheets save it. A damaged cell is reported, never repaired.

use std::sync::LazyLock;

use csv::{ReaderBuilder, StringRecord};
use regex::Regex;

use super::columns::{self, Column, ColumnChoice};
use super::{ExpectedMachine, Field, MAX_ROWS, Mistakes, too_many_rows};
use crate::domain::text::quoted;
use crate::domain::{Code, Problem, Result};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is looked for among this many rows at the top.
const MAX_TITLE_ROWS: usize = 30;
const MAX_COLUMNS: usize = 1000;

/// A machine with the line of the file on which its row starts.
pub type NumberedMachine = (u32, ExpectedMachine);

/// Columns that are not used are dropped here, since they may hold passwords.
pub fn read(text: &str, choices: &[ColumnChoice]) -> Result<Vec<NumberedMachine>> {
    let header = find_header(text, choices).ok_or_else(|| invalid(columns::no_identifying_column()))?;
    let titles = Vec::from_iter(header.row.cells.iter());
    let columns = columns::columns(&titles, choices);
    let columns = columns.map_err(|problem| invalid(problem.about(format!("line {}", header.row.line))))?;

    let mut machines = Vec::new();
    let mut mistakes = Mistakes::default();
    let body = Rows::new(text, header.separator).skip_while(|row| row.line <= header.row.line);

    // A report of several pages repeats its header.
    for row in body.filter(|row| row.cells != header.row.cells) {
        match read_row(&row, &header, &columns) {
            Ok(Some(machine)) => machines.push((row.line, machine)),
            Ok(None) => {}
            Err(problem) => mistakes.add(row.line, problem),
        }
        if machines.len() > MAX_ROWS {
            return Err(too_many_rows("it"));
        }
    }

    mistakes.finish()?;
    if machines.is_empty() {
        let message = "it has a header and no machines; to empty a list, run `hostgate expected remove NAME`";
        return Err(invalid(Problem::invalid(message)));
    }
    Ok(machines)
}

fn invalid(problem: Problem) -> Problem {
    problem.with_code(Code::ListInvalid)
}

struct Row {
    line: u32,
    cells: StringRecord,
    /// The parser reads on to the next quote or the end of the file, which would hide the rows in between.
    has_unclosed_quote: bool,
}

/// The rows that are not empty.
struct Rows<'a> {
    text: &'a str,
    reader: csv::Reader<&'a [u8]>,
    /// The parser's own count is off after blank lines and Windows line ends, so lines are counted here.
    line: u32,
    offset: usize,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, separator: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All);

        Self {
            text,
            reader: builder.from_reader(text.as_bytes()),
            line: 1,
            offset: 0,
        }
    }

    fn next_row(&mut self) -> Option<Row> {
        let mut cells = StringRecord::new();
        // Text in memory cannot fail to be read, and rows may have any length.
        self.reader.read_record(&mut cells).ok().filter(|has_row| *has_row)?;

        let end = usize::try_from(self.reader.position().byte()).ok()?;
        let consumed = self.text.get(self.offset..end)?.trim_end_matches(['\r', '\n']);
        let own_text = consumed.trim_start_matches(['\r', '\n']);
        let line = self.line + count_line_ends(&consumed[..consumed.len() - own_text.len()]);
        let inner_line_ends = count_line_ends(own_text);

        self.offset += consumed.len();
        self.line = line + inner_line_ends;
        Some(Row {
            line,
            cells,
            has_unclosed_quote: inner_line_ends > 0 && own_text.matches('"').count() % 2 == 1,
        })
    }
}

impl Iterator for Rows<'_> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        std::iter::from_fn(|| self.next_row()).find(|row| row.cells.iter().any(|cell| !cell.is_empty()))
    }
}

fn count_line_ends(text: &str) -> u32 {
    let count = text.matches(['\r', '\n']).count() - text.matches("\r\n").count();
    u32::try_from(count).unwrap_or(u32::MAX)
}

struct Header {
    separator: u8,
    row: Row,
}

/// The row, and the separator, that give the most known headers. Of two with as many, the one with more cells wins, and
/// then the earlier.
fn find_header(text: &str, choices: &[ColumnChoice]) -> Option<Header> {
    let mut best = None;
    let mut best_score = (0, usize::MAX);

    for separator in SEPARATORS {
        for row in Rows::new(text, separator).take(MAX_TITLE_ROWS) {
            let cells = || row.cells.iter().take(MAX_COLUMNS);
            // A title has as many cells as the header when a spreadsheet saves it, but they are empty.
            let filled = cells().filter(|cell| !cell.is_empty() && !cell.contains(char::is_numeric));
            let score = (columns::count_known(cells(), choices), filled.count());

            if score > best_score {
                best_score = score;
                best = Some(Header { separator, row });
            }
        }
    }
    best
}

/// None for a row that has nothing in the columns that are used, such as a line for cables or a total.
fn read_row(row: &Row, header: &Header, columns: &[Column]) -> Result<Option<ExpectedMachine>> {
    let width = header.row.cells.len();
    if row.cells.iter().any(|cell| holds_rows(cell, header)) {
        return Err(Problem::invalid(
            "a quote makes one cell of this line and of whole rows below it; remove the quote, or double it",
        ));
    }
    if row.has_unclosed_quote {
        return Err(Problem::invalid("a quote is not closed; close it, or remove it"));
    }
    if row.cells.iter().skip(width).any(|cell| !cell.is_empty()) {
        return Err(Problem::invalid(
            "it has more cells than the header; put quotes around a cell that holds the separator",
        ));
    }

    let cell_of = |column: &Column| without_text_mark(row.cells.get(column.index).unwrap_or_default());
    if columns.iter().all(|column| cell_of(column).is_empty()) {
        return Ok(None);
    }

    let mut machine = ExpectedMachine::default();
    for column in columns {
        let text = cell_of(column);
        let taken = refuse_damage(&column.field, text).and_then(|()| machine.set(&column.field, text));
        taken.map_err(|problem| {
            let advice = if column.field == Field::Name {
                "; or leave the names out with --column name="
            } else {
                ""
            };
            Problem::invalid(format!("column {}: {problem}{advice}", quoted(&column.header)))
        })?;
    }
    Ok(Some(machine))
}

/// Two stray quotes, as in `"19 inch` and `19"`, are legal CSV. With few columns, a note's own lines could look like rows.
fn holds_rows(cell: &str, Header { separator, row }: &Header) -> bool {
    let width = row.cells.len();
    let mut later_lines = cell.lines().skip(1).peekable();
    width > 2
        && later_lines.peek().is_some()
        && later_lines.all(|line| line.split(char::from(*separator)).count() == width)
}

/// Exports write `="00123"` or `'00123` to keep a spreadsheet from reading text as a number.
fn without_text_mark(cell: &str) -> &str {
    let in_formula = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    in_formula.or(cell.strip_prefix('\'')).unwrap_or(cell)
}

fn refuse_damage(field: &Field, text: &str) -> Result<()> {
    let what = if matches!(field, Field::Variable(_)) {
        return Ok(());
    } else if is_in_scientific_notation(text) {
        "is in scientific notation, so a spreadsheet has dropped some of its digits"
    } else if *field == Field::Serial && is_formatted_number_or_date(text) {
        "has been formatted as a number or a date by a spreadsheet"
    } else if text.starts_with(['#', '=']) {
        "is a spreadsheet's formula or error, and not a value"
    } else {
        return Ok(());
    };

    Err(Problem::invalid(format!(
        "{} {what}; get the original file, or format the column as text and enter it again",
        quoted(text)
    )))
}

/// Such as `1,234,567`, `1234567.0` or `12-Mar`.
fn is_formatted_number_or_date(text: &str) -> bool {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        let months = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec";
        let pattern =
            format!(r"^([0-9]{{1,3}}(,[0-9]{{3}})+|[0-9]+[.,]0+|[0-9]{{1,2}}-({months})|({months})-[0-9]{{2}})$");
        Regex::new(&pattern).expect("a constant pattern")
    });
    FORMS.is_match(text)
}

/// Such as `6.37702E+15`, or `6,37702E+15` in some languages. `12E45` can be a real serial.
fn is_in_scientific_notation(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once(['E', 'e']) else {
        return false;
    };
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let has_notation = mantissa.matches(['.', ',']).count() == 1 || exponent.starts_with(['+', '-']);

    has_notation
        && is_number(&mantissa.replacen(['.', ','], "", 1))
        && is_number(exponent.trim_start_matches(['+', '-']))
}

#[cfg(test)]
mod tests;
