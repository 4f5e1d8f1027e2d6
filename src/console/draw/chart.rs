//! Draws the chart of recent callbacks, with one bar for each quarter of an hour.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::Sparkline;

use crate::console::style::Tone;
use crate::protocol::Activity;

pub const WIDTH: u16 = 42;
const BARS_PER_HOUR: usize = 4;
const LABEL_WIDTH: u16 = 9;
const TOTAL_WIDTH: u16 = 8;

struct Series<'a> {
    label: &'static str,
    counts: &'a [u64],
    tone: Tone,
}

pub fn caption(activity: &Activity) -> Span<'static> {
    Tone::Quiet.span(&format!("last {} hours", activity.arrived.len() / BARS_PER_HOUR))
}

pub fn draw(activity: &Activity, frame: &mut Frame, area: Rect) {
    let series = |label, counts, tone| Series { label, counts, tone };
    let all_series = [
        series("arrived", &activity.arrived, Tone::Busy),
        series("done", &activity.done, Tone::Good),
        series("failed", &activity.failed, Tone::Bad),
    ];
    let series_height = area.height / all_series.len() as u16;
    if series_height == 0 {
        return;
    }

    // All series share one scale, so that their bars can be compared.
    let counts = all_series.iter().flat_map(|series| series.counts);
    let scale = counts.copied().max().unwrap_or_default().max(1);

    let areas = Layout::vertical([Constraint::Length(series_height); 3]).split(area);
    for (series, area) in all_series.iter().zip(areas.iter()) {
        draw_series(series, scale, frame, *area);
    }
}

fn draw_series(series: &Series, scale: u64, frame: &mut Frame, area: Rect) {
    let widths = [LABEL_WIDTH, series.counts.len() as u16, TOTAL_WIDTH];
    let [label_area, bars_area, total_area] = Layout::horizontal(widths.map(Constraint::Length)).areas(area);

    let bars = Sparkline::default()
        .data(series.counts)
        .max(scale)
        .style(series.tone.style());
    let total: u64 = series.counts.iter().sum();
    frame.render_widget(Tone::Quiet.span(series.label), bottom_row(label_area));
    frame.render_widget(bars, bars_area);
    frame.render_widget(Tone::Plain.span(&format!(" {total}")), bottom_row(total_area));

    draw_axis(series, frame, bottom_row(bars_area));
}

/// Fills the gaps between bars: a dot for a count of zero, and the lowest bar for a count that is too small to show.
fn draw_axis(series: &Series, frame: &mut Frame, row: Rect) {
    for (x, count) in (row.x..row.right()).zip(series.counts) {
        let Some(cell) = frame.buffer_mut().cell_mut((x, row.y)) else {
            continue;
        };
        if cell.symbol() != " " {
            continue;
        }

        if *count == 0 {
            cell.set_symbol("·").set_style(Style::reset().dim());
        } else {
            cell.set_symbol("▁").set_style(series.tone.style());
        }
    }
}

fn bottom_row(area: Rect) -> Rect {
    Rect {
        y: area.bottom().saturating_sub(1),
        height: 1,
        ..area
    }
}
