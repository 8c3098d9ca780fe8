//! Draws each figure as a bar, on a scale where its target is 1.

use crate::report::{Figure, Target};

const WIDTH: f64 = 960.0;
const TOP: f64 = 56.0;
const ROW: f64 = 22.0;
/// Where the bars begin, and how long one is that just meets its target.
const AXIS: f64 = 500.0;
const SCALE: f64 = 240.0;
const LONGEST: f64 = 1.25;

/// How much of what the target allows is used. A target of zero has no scale.
fn share(figure: &Figure) -> Option<f64> {
    match figure.target? {
        Target::AtMost(limit) => (limit > 0.0).then(|| figure.median.max(0.0) / limit),
        Target::AtLeast(limit) => Some(limit / figure.median),
    }
}

fn bar(index: usize, figure: &Figure, share: f64) -> String {
    let (top, width) = (TOP + ROW * index as f64, share.min(LONGEST) * SCALE);
    let (line, name_end, value_start) = (top + 12.0, AXIS - 8.0, AXIS + width.max(SCALE) + 8.0);
    let colour = if figure.is_missed() { "#cf4b3c" } else { "#2f7fb8" };
    let (name, value, target) =
        (&figure.name, figure.with_unit(figure.median), figure.target_text());
    format!(
        r##"<text x="{name_end}" y="{line}" text-anchor="end">{name}</text>
<rect x="{AXIS}" y="{top}" width="{width:.1}" height="15" fill="{colour}"/>
<text x="{value_start:.1}" y="{line}">{value} <tspan fill="#666">({target})</tspan></text>
"##
    )
}

pub fn draw(figures: &[Figure]) -> String {
    let scaled = figures.iter().filter_map(|figure| Some((figure, share(figure)?)));
    let bars: Vec<_> = scaled.enumerate().map(|(index, it)| bar(index, it.0, it.1)).collect();
    let (height, limit) = (TOP + ROW * bars.len() as f64 + 8.0, AXIS + SCALE);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">Each median as a share of what its target allows; shorter is better</text>
{}<path d="M{limit} 48V{height}" stroke="#222" stroke-dasharray="3"/>
<text x="{limit}" y="42" text-anchor="middle">target</text>
</svg>
"##,
        bars.concat()
    )
}
