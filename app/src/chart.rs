//! Stacked bars of spend, drawn by plotters as SVG in the theme's colours.

use leptos::prelude::*;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};
use spendgate_domain::money::Usd;

/// More series than colours are merged into a last one.
pub const MOST_SERIES: usize = 5;
const WIDE: (u32, u32) = (800, 250);
const NARROW: (u32, u32) = (340, 220);
const AXIS_WIDTH: u32 = 52;
const AXIS_HEIGHT: u32 = 24;
const HEADROOM: u32 = 24;

/// Plotters knows only fixed colours, so each of these stands in for the CSS variable at its index.
const THEME: [&str; 8] =
    ["series-1", "series-2", "series-3", "series-4", "series-5", "line", "muted", "danger"];
const GRID: RGBColor = RGBColor(0, 0, 5);
const LABEL: RGBColor = RGBColor(0, 0, 6);
const LIMIT: RGBColor = RGBColor(0, 0, 7);

pub struct Bar {
    pub label: String,
    /// One amount for each series.
    pub parts: Vec<Usd>,
}

pub struct SpendChart {
    pub series: Vec<String>,
    /// The last is the period that is still running.
    pub bars: Vec<Bar>,
    /// Dashed lines across the chart. Their labels are ours, never a user's text.
    pub limits: Vec<(String, Usd)>,
    /// Quieter lines, labelled on the left.
    pub marks: Vec<(String, Usd)>,
}

impl Bar {
    fn total(&self) -> Usd {
        self.parts.iter().copied().sum()
    }
}

fn dollars(amount: Usd) -> f64 {
    amount.nanos() as f64 / 1e9
}

impl SpendChart {
    pub fn legend(&self) -> AnyView {
        let entry = |(index, name): (usize, &String)| view! { <li class=THEME[index]>{name.clone()}</li> };
        view! { <ul class="legend">{self.series.iter().enumerate().map(entry).collect_view()}</ul> }
            .into_any()
    }

    pub fn view(&self) -> AnyView {
        let row = |bar: &Bar| {
            let cells =
                bar.parts.iter().map(|part| view! { <td class="number">{part.pretty()}</td> }).collect_view();
            view! { <tr><th scope="row">{bar.label.clone()}</th>{cells}</tr> }
        };
        let headings =
            self.series.iter().map(|name| view! { <th class="number">{name.clone()}</th> }).collect_view();
        view! {
            {self.svg("chart wide", WIDE)}
            {self.svg("chart narrow", NARROW)}
            <details class="chart-table">
                <summary>"Show as a table"</summary>
                <div class="scroll" tabindex="0">
                    <table>
                        <thead><tr><th>"When"</th>{headings}</tr></thead>
                        <tbody>{self.bars.iter().rev().map(row).collect_view()}</tbody>
                    </table>
                </div>
            </details>
        }
        .into_any()
    }

    fn svg(&self, class: &'static str, (width, height): (u32, u32)) -> AnyView {
        let mut drawing = String::new();
        if let Err(error) = self.draw(&mut drawing, (width, height)) {
            tracing::error!("a chart could not be drawn: {error}");
        }
        for (index, variable) in THEME.iter().enumerate() {
            drawing = drawing.replace(&format!("\"#00000{index}\""), &format!("\"var(--{variable})\""));
        }
        let step = f64::from(width - AXIS_WIDTH) / self.bars.len() as f64;
        let column = |(index, bar): (usize, &Bar)| {
            let readout = self.readout(bar, width == WIDE.0);
            view! {
                <g class="column" tabindex="0" role="img" aria-label=readout.clone()>
                    <rect x=f64::from(AXIS_WIDTH) + step * index as f64 y=HEADROOM width=step height=height - HEADROOM - AXIS_HEIGHT></rect>
                    <text x=AXIS_WIDTH y="13">{readout.clone()}</text>
                </g>
            }
        };
        view! {
            <svg class=class viewBox=format!("0 0 {width} {height}") role="group" aria-label="Spend over time">
                <g aria-hidden="true" inner_html=drawing></g>
                {self.bars.iter().enumerate().map(column).collect_view()}
            </svg>
        }
        .into_any()
    }

    fn readout(&self, bar: &Bar, with_parts: bool) -> String {
        let parts = self.series.iter().zip(&bar.parts).filter(|_| with_parts && self.series.len() > 1);
        let parts: String = parts.map(|(name, part)| format!(" · {name:.20} {}", part.pretty())).collect();
        format!("{}: {}{parts}", bar.label, bar.total().pretty())
    }

    fn draw(&self, svg: &mut String, size: (u32, u32)) -> Result<(), Box<dyn std::error::Error>> {
        let tallest = self.bars.iter().map(|bar| dollars(bar.total())).fold(0.0, f64::max);
        // A limit far above the bars would flatten them.
        let limits = self.limits.iter().map(|(label, usd)| (label.as_str(), dollars(*usd)));
        let limits: Vec<_> = limits.filter(|(_, limit)| tallest == 0.0 || *limit <= tallest * 8.0).collect();
        let top = limits.iter().map(|(_, limit)| *limit).fold(tallest, f64::max);
        let top = if top > 0.0 { top * 1.04 } else { 1.0 };
        let count = self.bars.len() as f64;

        let root = SVGBackend::with_string(svg, size).into_drawing_area();
        let mut chart = ChartBuilder::on(&root)
            .margin_top(HEADROOM)
            .x_label_area_size(AXIS_HEIGHT)
            .y_label_area_size(AXIS_WIDTH)
            .build_cartesian_2d(0.0..count, 0.0..top)?;
        let font = ("inherit", 14).into_font().color(&LABEL);
        chart
            .configure_mesh()
            .disable_x_mesh()
            .disable_x_axis()
            .y_labels(5)
            .y_max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(TRANSPARENT)
            .label_style(font.clone())
            .y_label_formatter(&|amount| {
                Usd::from_nanos((amount * 1e9).round() as u64).pretty().trim_end_matches(".00").into()
            })
            .draw()?;

        let label_every = if size == WIDE { 7 } else { 10 }.min(self.bars.len().div_ceil(4));
        for (index, bar) in self.bars.iter().enumerate() {
            let (left, from_last) = (index as f64, self.bars.len() - 1 - index);
            let mut floor = 0.0;
            for (series, part) in (0..).zip(&bar.parts).filter(|(_, part)| **part > Usd::ZERO) {
                let colour = RGBColor(0, 0, series).mix(if from_last == 0 { 0.55 } else { 1.0 });
                let corners = [(left + 0.16, floor), (left + 0.84, floor + dollars(*part))];
                chart.plotting_area().draw(&Rectangle::new(corners, colour.filled()))?;
                floor += dollars(*part);
            }
            if from_last % label_every == 0 {
                let (anchor, offset) = if from_last == 0 { (HPos::Right, 1.0) } else { (HPos::Center, 0.5) };
                let (x, y) = chart.backend_coord(&(left + offset, 0.0));
                root.draw_text(&bar.label, &font.pos(Pos::new(anchor, VPos::Top)), (x, y + 9))?;
            }
        }
        for (label, limit) in limits {
            let ((left, y), (right, _)) =
                (chart.backend_coord(&(0.0, limit)), chart.backend_coord(&(count, limit)));
            root.draw(&plotters::element::DashedPathElement::new([(left, y), (right, y)], 4, 4, LIMIT))?;
            root.draw_text(
                label,
                &font.color(&LIMIT).pos(Pos::new(HPos::Right, VPos::Bottom)),
                (right, y - 2),
            )?;
        }
        for (label, level) in
            self.marks.iter().map(|(label, usd)| (label, dollars(*usd))).filter(|(_, level)| *level <= top)
        {
            let ((left, y), (right, _)) =
                (chart.backend_coord(&(0.0, level)), chart.backend_coord(&(count, level)));
            root.draw(&plotters::element::DashedPathElement::new([(left, y), (right, y)], 2, 4, LABEL))?;
            root.draw_text(label, &font.pos(Pos::new(HPos::Left, VPos::Bottom)), (left + 2, y - 2))?;
        }
        Ok(root.present()?)
    }
}
