//! Captures the README's picture from the real demo: `cargo test --test screenshot`.

#[path = "../tests/support/mod.rs"]
mod support;

use support::site::Site;
use support::terminal::Terminal;

const COLUMNS: u16 = 108;
const ROWS: u16 = 22;

// In pixels.
const CELL_WIDTH: f32 = 8.4;
const CELL_HEIGHT: f32 = 18.0;
const BASELINE: f32 = 13.5;
const MARGIN: f32 = 14.0;

const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#d7dae0";
const PALETTE: [&str; 8] = [
    "#16181d", "#f0717b", "#8ccf7e", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d7dae0",
];

#[derive(PartialEq)]
struct Style {
    colour: &'static str,
    is_bold: bool,
    is_dim: bool,
    is_reversed: bool,
}

impl Style {
    fn of(cell: &vt100::Cell) -> Self {
        let colour = match cell.fgcolor() {
            vt100::Color::Idx(index) => PALETTE[usize::from(index % 8)],
            _ => FOREGROUND,
        };
        Self {
            colour,
            is_bold: cell.bold(),
            is_dim: cell.dim(),
            is_reversed: cell.inverse(),
        }
    }

    fn text_attributes(&self) -> String {
        let fill = if self.is_reversed { BACKGROUND } else { self.colour };
        let weight = if self.is_bold { 700 } else { 400 };
        let opacity = if self.is_dim { 0.55 } else { 1.0 };
        format!("fill='{fill}' font-weight='{weight}' opacity='{opacity}'")
    }
}

/// Draws neighbouring cells of one style. The text is stretched to the grid, so that any monospaced font lines up.
fn run_svg(row: u16, column: usize, cells: &[&vt100::Cell]) -> String {
    let style = Style::of(cells[0]);
    let mut x = MARGIN + column as f32 * CELL_WIDTH;
    let y = MARGIN + f32::from(row) * CELL_HEIGHT;

    let mut svg = String::new();
    if style.is_reversed {
        let width = cells.len() as f32 * CELL_WIDTH;
        let fill = style.colour;
        svg += &format!("<rect x='{x:.1}' y='{y}' width='{width:.1}' height='{CELL_HEIGHT}' fill='{fill}'/>\n");
    }

    let text: String = cells
        .iter()
        .map(|cell| if cell.has_contents() { cell.contents() } else { " " })
        .collect();
    let attributes = style.text_attributes();
    let baseline = y + BASELINE;

    // Each word is placed by itself, because renderers disagree about the width of spaces.
    for word in text.split(' ') {
        let width = word.chars().count() as f32 * CELL_WIDTH;
        if !word.is_empty() {
            let word = word.replace('&', "&amp;").replace('<', "&lt;");
            svg += &format!("<text x='{x:.1}' y='{baseline}' textLength='{width:.1}' {attributes}>{word}</text>\n");
        }
        x += width + CELL_WIDTH;
    }
    svg
}

fn screen_svg(screen: &vt100::Screen) -> String {
    let width = f32::from(COLUMNS) * CELL_WIDTH + 2.0 * MARGIN;
    let height = f32::from(ROWS) * CELL_HEIGHT + 2.0 * MARGIN;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width:.0} {height}' font-size='14' \
         font-family='DejaVu Sans Mono, Menlo, Consolas, monospace'>\n\
         <rect width='100%' height='100%' rx='8' fill='{BACKGROUND}'/>\n"
    );

    for row in 0..ROWS {
        let cells: Vec<_> = (0..COLUMNS).filter_map(|column| screen.cell(row, column)).collect();
        let mut column = 0;
        for run in cells.chunk_by(|a, b| Style::of(a) == Style::of(b)) {
            svg += &run_svg(row, column, run);
            column += run.len();
        }
    }
    svg + "</svg>\n"
}

fn capture_demo() -> vt100::Screen {
    let site = Site::without_config();
    let mut demo = Terminal::open_sized(&site, &["demo"], (COLUMNS, ROWS));
    demo.see("1 refused")
        .see("now web22")
        .see("Zero the data")
        .press("jj")
        .see("same MAC")
        .see("q quit");
    let screen = demo.screen();

    demo.press("q").see("interrupt").press("y").exit_code();
    screen
}

fn main() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/demo.svg");
    std::fs::write(path, screen_svg(&capture_demo())).unwrap();
}
