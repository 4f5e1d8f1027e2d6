//! Prints rows as aligned columns, as CSV, or as a JSON array.

use std::io::IsTerminal;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{Options, print};
use crate::app::lists::{LongList, Paged};
use crate::domain::spreadsheet::csv_line;
use crate::domain::text::printable;
use crate::domain::{Problem, Result};

/// Spaces between two columns.
const GAP: usize = 2;
const MIN_WRAPPED_WIDTH: usize = 20;

pub fn require_one_format(json: bool, csv: bool) -> Result<()> {
    if json && csv {
        return Err(Problem::invalid("--csv and --json are two formats; give one of them"));
    }
    Ok(())
}

/// Gives the cells of one row.
type CellsOf<'a, T, const N: usize> = Box<dyn Fn(&T) -> [String; N] + 'a>;

/// Prints a list of `T` with `N` columns.
pub struct Table<'a, T, const N: usize> {
    json: bool,
    csv: bool,
    /// The width at which the last column is wrapped.
    screen_width: Option<usize>,
    header: [String; N],
    cells: CellsOf<'a, T, N>,
    widths: Widths<N>,
    has_rows: bool,
}

impl<'a, T: Serialize, const N: usize> Table<'a, T, N> {
    pub fn new(options: &Options, header: [&str; N], cells: impl Fn(&T) -> [String; N] + 'a) -> Self {
        Self {
            json: options.json,
            csv: false,
            screen_width: None,
            header: header.map(String::from),
            cells: Box::new(cells),
            widths: Widths(header.map(str::width)),
            has_rows: false,
        }
    }

    pub fn in_csv_if(self, csv: bool) -> Self {
        Self { csv, ..self }
    }

    /// On a terminal, wraps the last column under itself. A script still gets one line for each row.
    pub fn wrapped(self) -> Self {
        let size = std::io::stdout().is_terminal().then(crossterm::terminal::size);
        let screen_width = size.and_then(Result::ok).map(|(columns, _)| columns.into());
        Self { screen_width, ..self }
    }

    /// Prints a whole list. If it is empty, `if_empty` tells the operator what to do next.
    pub fn print(mut self, rows: &[T], if_empty: &str) -> Result<()> {
        self.measure(rows);
        self.write(rows)?;
        self.finish(if_empty)
    }

    /// Widens the columns to fit these rows.
    pub fn measure(&mut self, rows: &[T]) {
        if self.json || self.csv {
            return;
        }
        for row in rows {
            self.widths.fit(&(self.cells)(row));
        }
    }

    /// Returns false once nobody is reading.
    fn write(&mut self, rows: &[T]) -> Result<bool> {
        require_one_format(self.json, self.csv)?;
        if rows.is_empty() {
            return Ok(true);
        }
        let is_first = !self.has_rows;
        self.has_rows = true;

        if self.json {
            let array = print::json_text(&rows)?;
            let items = &array["[".len()..array.len() - "\n]".len()];
            let before = if is_first { "[" } else { "," };
            return print::raw(&format!("{before}{items}"));
        }

        let mut text = String::new();
        if is_first {
            text += &self.line(&self.header);
        }
        for row in rows {
            text += &self.line(&(self.cells)(row));
        }
        print::raw(&text)
    }

    fn line(&self, cells: &[String; N]) -> String {
        if self.csv {
            return csv_line(cells);
        }

        let line = self.widths.line(cells);
        let indent = " ".repeat(self.widths.0.iter().rev().skip(1).map(|width| width + GAP).sum());
        match self
            .screen_width
            .filter(|width| *width >= indent.len() + MIN_WRAPPED_WIDTH)
        {
            Some(width) => textwrap::fill(
                &line,
                textwrap::Options::new(width)
                    .subsequent_indent(&indent)
                    .break_words(false)
                    .word_splitter(textwrap::WordSplitter::NoHyphenation),
            ),
            None => line,
        }
    }

    fn finish(self, if_empty: &str) -> Result<()> {
        if self.json {
            print::raw(if self.has_rows { "\n]\n" } else { "[]\n" })?;
        } else if !self.has_rows {
            if self.csv {
                print::raw(&csv_line(&self.header))?;
            }
            print::note(if_empty);
        }
        Ok(())
    }
}

impl<T: Serialize + Paged, const N: usize> Table<'_, T, N> {
    /// Prints a list that may be too long for memory. All its rows must have been given to `measure`.
    pub async fn print_long(mut self, mut list: LongList<'_, T>, if_empty: &str) -> Result<()> {
        self.write(&[])?;
        while let Some(rows) = list.next_rows().await? {
            if !self.write(&rows)? {
                return Ok(());
            }
        }
        self.finish(if_empty)
    }
}

/// Prints aligned columns with no header.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let rows = Vec::from_iter(rows);
    let mut widths = Widths([0; N]);
    for row in &rows {
        widths.fit(row);
    }

    let text: String = rows.iter().map(|row| widths.line(row)).collect();
    print::raw(&text)?;
    Ok(())
}

/// Prints a label and a value on each line.
pub fn facts(facts: Vec<(&str, String)>) -> Result<()> {
    columns(facts.into_iter().map(|(label, value)| [label.to_owned(), value]))
}

/// The cell for a value that may be missing or empty.
pub fn or_dash(value: Option<impl ToString>) -> String {
    match value.map(|value| value.to_string()) {
        Some(text) if !text.is_empty() => text,
        _ => "-".to_owned(),
    }
}

/// The width of each column.
struct Widths<const N: usize>([usize; N]);

impl<const N: usize> Widths<N> {
    fn fit(&mut self, row: &[String; N]) {
        for (width, cell) in self.0.iter_mut().zip(row) {
            *width = printable(cell).width().max(*width);
        }
    }

    /// The last cell is not padded, so it can be long.
    fn line(&self, row: &[String; N]) -> String {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(self.0) {
            let cell = printable(cell);
            line += &cell;
            line.extend(std::iter::repeat_n(' ', width.saturating_sub(cell.width()) + GAP));
        }
        format!("{}\n", line.trim_end())
    }
}
