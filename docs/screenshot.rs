//! Captures the README's picture from the real demo: `cargo test --test screenshot`.

#[path = "../tests/support/mod.rs"]
mod support;

use support::site::Site;
use support::terminal::Terminal;

const SIZE: (u16, u16) = (108, 22);
const CELL: (f32, f32) = (8.4, 18.0);
const MARGIN: f32 = 14.0;
const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#d7dae0";
const PALETTE: [&str; 8] = [
    "#16181d", "#f0717b", "#8ccf7e", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d7dae0",
];

/// Colour, bold, dim and reversed.
type Look = (&'static str, bool, bool, bool);

fn look(cell: &vt100::Cell) -> Look {
    let colour = if let vt100::Color::Idx(index) = cell.fgcolor() {
        PALETTE[usize::from(index % 8)]
    } else {
        FOREGROUND
    };
    (colour, cell.bold(), cell.dim(), cell.inverse())
}

/// A run of cells that look alike, stretched to the grid so that any monospaced font lines up.
fn run(row: u16, column: usize, cells: &[&vt100::Cell]) -> String {
    let (colour, bold, dim, reversed) = look(cells[0]);
    let (x, y, width) = (
        MARGIN + column as f32 * CELL.0,
        MARGIN + f32::from(row) * CELL.1,
        cells.len() as f32 * CELL.0,
    );
    let text: String = cells
        .iter()
        .map(|cell| if cell.has_contents() { cell.contents() } else { " " })
        .collect();
    let mut svg = String::new();
    if reversed {
        svg += &format!(
            "<rect x='{x:.1}' y='{y}' width='{width:.1}' height='{}' fill='{colour}'/>\n",
            CELL.1
        );
    }
    let mut x = x;
    // Word by word, since renderers disagree about spaces.
    for word in text.split(' ') {
        let width = word.chars().count() as f32 * CELL.0;
        let (text, left) = (word.replace('&', "&amp;").replace('<', "&lt;"), x);
        x += width + CELL.0;
        if word.is_empty() {
            continue;
        }
        let (fill, weight, opacity) = (
            if reversed { BACKGROUND } else { colour },
            if bold { 700 } else { 400 },
            if dim { 0.55 } else { 1.0 },
        );
        let style = format!("fill='{fill}' font-weight='{weight}' opacity='{opacity}'");
        svg += &format!(
            "<text x='{left:.1}' y='{}' textLength='{width:.1}' {style}>{text}</text>\n",
            y + 13.5
        );
    }
    svg
}

fn main() {
    let site = Site::without_config();
    let mut demo = Terminal::open_sized(&site, &["demo"], SIZE);
    demo.see("1 refused")
        .see("host removed")
        .see("Zero the data volumes")
        .press("jj")
        .see("same MAC")
        .see("q quit");
    let screen = demo.screen();
    demo.press("q").see("interrupt").press("y").exit_code();

    let (width, height) = (
        f32::from(SIZE.0) * CELL.0 + 2.0 * MARGIN,
        f32::from(SIZE.1) * CELL.1 + 2.0 * MARGIN,
    );
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width:.0} {height}' font-size='14' \
         font-family='DejaVu Sans Mono, Menlo, Consolas, monospace'>\n<rect width='100%' height='100%' rx='8' fill='{BACKGROUND}'/>\n"
    );
    for row in 0..SIZE.1 {
        let (cells, mut column): (Vec<_>, _) = ((0..SIZE.0).filter_map(|column| screen.cell(row, column)).collect(), 0);
        for alike in cells.chunk_by(|a, b| look(a) == look(b)) {
            svg += &run(row, column, alike);
            column += alike.len();
        }
    }
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/demo.svg"), svg + "</svg>\n").unwrap();
}
