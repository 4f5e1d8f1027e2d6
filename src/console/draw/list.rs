//! Draws a view: its table, and under it the panel about the current row.

use std::borrow::Cow;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::text::{fit, lines_of_each_fact, rule};
use super::{chart, empty};
use crate::console::app::App;
use crate::console::list::AnyList;
use crate::console::style::{Fact, Tone};
use crate::console::table::{AnyTable, VisibleRow};

/// The room for the mark and the cursor, left of the first column.
const GUTTER: usize = 3;
const COLUMN_GAP: usize = 2;
/// Other columns shrink until the last one has this much room, if its cells need it.
const MIN_LAST_COLUMN_WIDTH: usize = 16;
const MIN_SHRUNK_COLUMN_WIDTH: usize = 10;
/// This keeps the panel's values from shifting sideways as the cursor moves.
const MIN_PANEL_LABEL_WIDTH: usize = "Evidence".len();
const MIN_SCREEN_WIDTH_FOR_CHART: u16 = 130;

pub struct ListAreas {
    table: Rect,
    /// Includes the rule above the panel.
    panel: Rect,
}

impl ListAreas {
    pub fn within(body: Rect) -> Self {
        let panel_height = match body.height {
            0..12 => 0,
            12..26 => 5,
            _ => 8,
        };
        let [table, panel] = Layout::vertical([Constraint::Fill(1), Constraint::Length(panel_height)]).areas(body);
        Self { table, panel }
    }

    /// How many rows fit under the column titles.
    pub fn visible_rows(&self) -> usize {
        self.table.height.saturating_sub(1).into()
    }
}

pub fn draw(app: &App, list: &dyn AnyList, frame: &mut Frame, body: Rect) {
    let table = list.table();
    if table.counts().shown == 0 {
        frame.render_widget(Paragraph::new(empty::lines(app, list)), body);
        return;
    }

    let areas = ListAreas::within(body);
    let rows = table.visible_rows(areas.visible_rows(), &app.clock);
    frame.render_widget(Paragraph::new(table_lines(table, &rows, body.width)), areas.table);
    draw_panel(app, list, frame, areas.panel);
}

/// A column that the screen has room for.
struct ShownColumn {
    index: usize,
    width: usize,
}

fn table_lines(table: &dyn AnyTable, rows: &[VisibleRow], screen_width: u16) -> Vec<Line<'static>> {
    let titles = column_titles(table);
    let columns = lay_out_columns(table, &titles, rows, screen_width);

    let mut heading = " ".repeat(GUTTER);
    for column in &columns {
        heading += &padded(&titles[column.index], column.width);
    }

    let mut lines = vec![Line::from(Tone::Quiet.span(&heading))];
    lines.extend(rows.iter().map(|row| row_line(row, &columns)));
    lines
}

/// The titles, with an arrow on the one that the table is sorted by.
fn column_titles(table: &dyn AnyTable) -> Vec<String> {
    let mut titles: Vec<String> = table.columns().iter().map(|column| column.title.to_owned()).collect();

    let sort = table.sort();
    if let Some(index) = sort.column {
        titles[index].push(if sort.reversed { '↓' } else { '↑' });
    }
    titles
}

fn lay_out_columns(
    table: &dyn AnyTable,
    titles: &[String],
    rows: &[VisibleRow],
    screen_width: u16,
) -> Vec<ShownColumn> {
    let widest_cell = |index: usize| rows.iter().map(|row| row.cells[index].text.width()).max().unwrap_or(0);
    let last = table.columns().len() - 1;

    let mut shown = Vec::new();
    for (index, column) in table.columns()[..last].iter().enumerate() {
        let is_unused = column.is_optional && widest_cell(index) == 0;
        if column.is_shown_at(screen_width) && !is_unused {
            let width = widest_cell(index)
                .min(column.max_width.into())
                .max(titles[index].width());
            shown.push(ShownColumn { index, width });
        }
    }

    let wanted_for_last = widest_cell(last).min(MIN_LAST_COLUMN_WIDTH).max(titles[last].width());
    let has_optional = shown.iter().any(|column| table.columns()[column.index].is_optional);
    if has_optional && width_left(&shown, screen_width) < wanted_for_last {
        shown.retain(|column| !table.columns()[column.index].yields_to_optional);
    }
    while width_left(&shown, screen_width) < wanted_for_last {
        match shown.iter_mut().max_by_key(|column| column.width) {
            Some(widest) if widest.width > MIN_SHRUNK_COLUMN_WIDTH => widest.width -= 1,
            _ => break,
        }
    }

    let width = width_left(&shown, screen_width);
    shown.push(ShownColumn { index: last, width });
    shown
}

fn width_left(columns: &[ShownColumn], screen_width: u16) -> usize {
    let used: usize = columns.iter().map(|column| column.width + COLUMN_GAP).sum();
    usize::from(screen_width).saturating_sub(GUTTER + used)
}

fn padded(text: &str, width: usize) -> String {
    fit(text, width) + &" ".repeat(COLUMN_GAP)
}

/// Names and addresses differ at their ends, so one that is too long loses its middle.
fn keeping_its_end(text: &str, width: usize) -> Cow<'_, str> {
    let is_name = text.bytes().all(|byte| byte.is_ascii_graphic()) && text.ends_with(|c: char| c.is_ascii_hexdigit());
    if !is_name || text.len() <= width || width < MIN_SHRUNK_COLUMN_WIDTH {
        return text.into();
    }

    let start = (width - 1) / 2;
    format!("{}…{}", &text[..start], &text[text.len() - (width - 1 - start)..]).into()
}

fn row_line(row: &VisibleRow, columns: &[ShownColumn]) -> Line<'static> {
    let mark = if row.is_marked { '*' } else { ' ' };
    let cursor = if row.is_current { '▸' } else { ' ' };
    let mut line = Line::from(Tone::Attention.span(&format!("{mark}{cursor} ")));
    for column in columns {
        let cell = &row.cells[column.index];
        line.push_span(
            cell.tone
                .span(&padded(&keeping_its_end(&cell.text, column.width), column.width)),
        );
    }

    // A bar of one colour is easier to read than each cell's colour reversed, on dark and light backgrounds.
    if row.is_current {
        for span in &mut line.spans {
            span.style = Style::new().reversed();
        }
    }
    if row.is_marked { line.bold() } else { line }
}

fn draw_panel(app: &App, list: &dyn AnyList, frame: &mut Frame, area: Rect) {
    let has_chart = list.info().shows_activity_chart && area.width >= MIN_SCREEN_WIDTH_FOR_CHART;
    let activity = app.status.as_ref().filter(|_| has_chart).map(|status| &status.activity);

    let [rule_area, below] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    let caption = activity.map(chart::caption).into_iter().collect();
    frame.render_widget(rule(Vec::new(), caption, rule_area.width), rule_area);

    let chart_width = if activity.is_some() { chart::WIDTH } else { 0 };
    let [facts_area, chart_area] =
        Layout::horizontal([Constraint::Fill(1), Constraint::Length(chart_width)]).areas(below);
    let facts = list.table().facts(&app.clock);
    frame.render_widget(Paragraph::new(panel_lines(&facts, facts_area)), facts_area);

    if let Some(activity) = activity {
        chart::draw(activity, frame, chart_area);
    }
}

/// Every important fact gets its first line before any fact gets a second.
fn panel_lines(facts: &[Fact], area: Rect) -> Vec<Line<'static>> {
    let height = usize::from(area.height);
    let facts = &facts[..facts.len().min(height)];
    let mut spare_lines = height.saturating_sub(important_facts(facts));

    let mut lines = Vec::new();
    for mut fact_lines in lines_of_each_fact(facts, MIN_PANEL_LABEL_WIDTH, area.width) {
        let extra_lines = (fact_lines.len() - 1).min(spare_lines);
        spare_lines -= extra_lines;

        if fact_lines.len() > extra_lines + 1 {
            fact_lines.truncate(extra_lines + 1);
            fact_lines[extra_lines].push_span(Tone::Quiet.span("…"));
        }
        lines.append(&mut fact_lines);
    }
    lines
}

/// How many facts are sure of a line. If the first is a failure, only that one is, because it must be read whole.
fn important_facts(facts: &[Fact]) -> usize {
    if facts.first().is_some_and(|fact| fact.value.tone == Tone::Bad) {
        return 1;
    }
    facts
        .iter()
        .filter(|fact| fact.value.tone != Tone::Quiet)
        .count()
        .max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_middle_and_a_sentence_its_end() {
        assert_eq!(keeping_its_end("prov_525400000071", 14), "prov_5…0000071");
        assert_eq!(keeping_its_end("the answer is 42", 14), "the answer is 42");
    }
}
