//! Builds the palette's list of matches.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::overlay::{BoxContents, scrolling_rows};
use super::text::fit;
use crate::console::app::App;
use crate::console::palette::Palette;
use crate::console::style::Tone;

const NAME_WIDTH: usize = 21;
const KEY_WIDTH: usize = 7;
const MAX_ROWS: usize = 12;

pub fn contents(app: &App, palette: &Palette, width: u16) -> BoxContents {
    let entries = app.palette_entries(palette);
    let rows = scrolling_rows(app, 0).min(MAX_ROWS);
    let first = (palette.cursor + 1).saturating_sub(rows);
    let help_width = usize::from(width).saturating_sub(NAME_WIDTH + KEY_WIDTH + 2);

    let mut lines = Vec::new();
    for (index, entry) in entries.iter().enumerate().skip(first).take(rows) {
        let is_current = index == palette.cursor;
        let line = Line::from(vec![
            Tone::Strong.span(&format!(
                "{} {}",
                if is_current { '▸' } else { ' ' },
                fit(&entry.name, NAME_WIDTH)
            )),
            Tone::Plain.span(&fit(&entry.key, KEY_WIDTH)),
            Tone::Plain.span(&fit(&entry.help, help_width)),
        ]);
        lines.push(if is_current { line.reversed() } else { line });
    }
    if lines.is_empty() {
        lines.push(Tone::Quiet.span("  Nothing matches. Try fewer letters.").into());
    }

    // The box keeps its size, so that the first match stays in one place while letters are typed.
    lines.resize(rows.max(1), Line::default());
    BoxContents::menu(&format!("Views and actions ({})", entries.len()), lines, 0)
}
