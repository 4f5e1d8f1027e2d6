//! A table, with the panel about its current row and, where there is room, the chart.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Sparkline};
use unicode_width::UnicodeWidthStr;

use super::empty;
use super::text::{each_fact, fit, rule};
use crate::console::app::App;
use crate::console::keys::Place;
use crate::console::style::{Fact, Tone};
use crate::console::sync::Feed;
use crate::console::table::{AnyTable, Line as Row};
use crate::protocol::Activity;

const GUTTER: usize = 3;
const GAP: usize = 2;
/// The last column is worth showing only with this much room.
const NARROWEST_LAST: usize = 16;
/// Other columns give way to it, but not below this.
const NARROWEST_SQUEEZED: usize = 10;
const CHART_WIDTH: u16 = 42;
const CHART_FROM_WIDTH: u16 = 130;

/// The table's area, and the panel's with its rule.
pub fn split(body: Rect) -> (Rect, Rect) {
    let panel = match body.height {
        0..12 => 0,
        12..26 => 5,
        _ => 8,
    };
    let [table, panel] = Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(body);
    (table, panel)
}

/// The columns to show, each with its width.
fn widths(table: &dyn AnyTable, titles: &[String], rows: &[Row], screen: u16) -> Vec<(usize, usize)> {
    let needed = |at: usize| {
        rows.iter()
            .map(|row| row.cells[at].text.width())
            .max()
            .unwrap_or_default()
    };
    let (columns, last) = (table.columns(), table.columns().len() - 1);
    let shown = (0..last).filter(|at| columns[*at].from_width <= screen);
    let mut widths: Vec<(usize, usize)> = shown
        .map(|at| (at, needed(at).min(columns[at].widest.into()).max(titles[at].width())))
        .collect();
    let left = |widths: &[(usize, usize)]| {
        usize::from(screen).saturating_sub(GUTTER + widths.iter().map(|(_, width)| width + GAP).sum::<usize>())
    };
    while left(&widths) < needed(last).clamp(titles[last].width(), NARROWEST_LAST) {
        let Some((_, widest)) = widths
            .iter_mut()
            .filter(|(_, width)| *width > NARROWEST_SQUEEZED)
            .max_by_key(|(_, width)| *width)
        else {
            break;
        };
        *widest -= 1;
    }
    widths.push((last, left(&widths)));
    widths
}

fn table_lines(table: &dyn AnyTable, rows: &[Row], screen: u16) -> Vec<Line<'static>> {
    let sort = table.sort();
    let title = |(at, column): (usize, &crate::console::table::Column)| match sort.column == Some(at) {
        true => format!("{}{}", column.title, if sort.reversed { "↓" } else { "↑" }),
        false => column.title.to_owned(),
    };
    let titles: Vec<String> = table.columns().iter().enumerate().map(title).collect();
    let widths = widths(table, &titles, rows, screen);
    let padded = |text: &str, width: usize| fit(text, width) + &" ".repeat(GAP);
    let heading = widths
        .iter()
        .map(|(at, width)| padded(&titles[*at], *width))
        .collect::<String>();
    let line = |row: &Row| {
        let gutter = format!(
            "{}{} ",
            if row.is_marked { "*" } else { " " },
            if row.is_current { "▸" } else { " " }
        );
        let cells = widths
            .iter()
            .map(|(at, width)| row.cells[*at].tone.span(&padded(&row.cells[*at].text, *width)));
        let spans = [Tone::Attention.span(&gutter)].into_iter().chain(cells);
        // One even bar reads better than reversed colours do, on dark and light alike.
        let even = |span: Span<'static>| {
            if row.is_current {
                span.style(Style::new().reversed())
            } else {
                span
            }
        };
        let line: Line = spans.map(even).collect();
        if row.is_marked { line.bold() } else { line }
    };
    [Tone::Quiet.span(&format!("{}{heading}", " ".repeat(GUTTER))).into()]
        .into_iter()
        .chain(rows.iter().map(line))
        .collect()
}

/// Every fact gets its first line before any gets a second, unless the first is a fault, which must be read whole.
fn panel_lines(facts: &[Fact], area: Rect) -> Vec<Line<'static>> {
    let height = usize::from(area.height);
    let important = facts
        .iter()
        .take(height)
        .filter(|(_, value)| value.tone != Tone::Quiet)
        .count()
        .max(1);
    let important = if facts.first().is_some_and(|(_, value)| value.tone == Tone::Bad) {
        1
    } else {
        important
    };
    let (mut spare, mut lines) = (height.saturating_sub(important), Vec::new());
    for mut fact in each_fact(&facts[..facts.len().min(height)], "Evidence".len(), area.width) {
        let extra = (fact.len() - 1).min(spare);
        spare -= extra;
        if fact.len() > extra + 1 {
            fact.truncate(extra + 1);
            fact[extra].push_span(Tone::Quiet.span("…"));
        }
        lines.append(&mut fact);
    }
    lines
}

fn draw_chart(activity: &Activity, frame: &mut Frame, area: Rect) {
    let series = [
        ("arrived", &activity.arrived, Tone::Busy),
        ("done", &activity.done, Tone::Good),
        ("failed", &activity.failed, Tone::Bad),
    ];
    let highest = series
        .iter()
        .flat_map(|(_, counts, _)| counts.iter().copied())
        .max()
        .unwrap_or_default()
        .max(1);
    let rows = Layout::vertical([Constraint::Length((area.height / 3).max(1)); 3]).split(area);
    for ((name, counts, tone), row) in series.into_iter().zip(rows.iter()) {
        let [label, bars, total] = Layout::horizontal([9, counts.len() as u16, 8].map(Constraint::Length)).areas(*row);
        let baseline = |area: Rect| Rect {
            y: area.bottom().saturating_sub(1),
            height: 1,
            ..area
        };
        frame.render_widget(Tone::Quiet.span(name), baseline(label));
        frame.render_widget(Sparkline::default().data(counts).max(highest).style(tone.style()), bars);
        // A quiet quarter, or one too small for a bar, still shows as part of the axis.
        for (x, count) in (bars.x..bars.right()).zip(counts) {
            if let Some(cell) = frame
                .buffer_mut()
                .cell_mut((x, baseline(bars).y))
                .filter(|cell| cell.symbol() == " ")
            {
                cell.set_symbol(if *count == 0 { "·" } else { "▁" })
                    .set_style(if *count == 0 {
                        Style::reset().dim()
                    } else {
                        tone.style()
                    });
            }
        }
        frame.render_widget(
            Tone::Plain.span(&format!(" {}", counts.iter().sum::<u64>())),
            baseline(total),
        );
    }
}

pub fn draw(app: &App, table: &dyn AnyTable, feed: &Feed, frame: &mut Frame, body: Rect) {
    if table.tally().shown == 0 {
        return frame.render_widget(Paragraph::new(empty::advice(app, table, feed)), body);
    }
    let (table_area, panel) = split(body);
    let rows = table.lines(usize::from(table_area.height.saturating_sub(1)), &app.clock);
    frame.render_widget(Paragraph::new(table_lines(table, &rows, body.width)), table_area);

    let activity = app
        .status
        .as_ref()
        .map(|status| &status.activity)
        .filter(|_| app.place() == Place::Callbacks && body.width >= CHART_FROM_WIDTH);
    let [divider, panel] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(panel);
    let caption = activity.map(|activity| Tone::Quiet.span(&format!("last {} hours", activity.arrived.len() / 4)));
    frame.render_widget(rule(Vec::new(), caption.into_iter().collect(), divider.width), divider);
    let [about, chart] = Layout::horizontal([
        Constraint::Fill(1),
        Constraint::Length(if activity.is_some() { CHART_WIDTH } else { 0 }),
    ])
    .areas(panel);
    frame.render_widget(Paragraph::new(panel_lines(&table.facts(&app.clock), about)), about);
    if let Some(activity) = activity.filter(|_| chart.height >= 3) {
        draw_chart(activity, frame, chart);
    }
}
