//! Prints figures as Markdown, row by row, and draws the chart.

use std::fmt::Write;

use crate::usage::{Cost, Cpu};

pub struct Table;

impl Table {
    pub fn new(title: &str, columns: &[&str]) -> Table {
        println!("\n## {title}\n\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
        Table
    }

    pub fn row(&mut self, cells: Vec<String>) {
        println!("| {} |", cells.join(" | "));
    }
}

pub fn count(number: f64) -> String {
    indicatif::HumanCount(number.round() as u64).to_string()
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.2} ms", seconds * 1000.0),
        ..0.1 => format!("{:.0} ms", seconds * 1000.0),
        ..10.0 => format!("{seconds:.2} s"),
        _ => format!("{seconds:.1} s"),
    }
}

pub fn user_and_system(cpu: Cpu) -> String {
    // System time is counted in ticks, so it can come out a little above the exact total.
    let user = cpu.user.max(0.0);
    format!("{} + {}", seconds(user), seconds(cpu.total() - user))
}

pub fn megabytes(mib: f64) -> String {
    if mib < 10.0 { format!("{mib:.1} MiB") } else { format!("{} MiB", count(mib)) }
}

pub fn times(ratio: f64) -> String {
    format!("{ratio:.1}x")
}

/// Bars for CPU and for memory, side by side, readable on a light or a dark page.
pub fn chart(title: &str, bars: &[(&str, Cost)]) -> String {
    const ROW: usize = 30;
    const LONGEST: f64 = 200.0;
    let height = 64 + ROW * bars.len();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 760 {height}\" font-family=\"sans-serif\" \
         font-size=\"14\" fill=\"#768390\" role=\"img\">\n<title>{title}</title>\n<text x=\"0\" y=\"16\" font-weight=\"bold\">{title}</text>\n"
    );
    type Panel = (usize, &'static str, fn(&Cost) -> f64, fn(f64) -> String);
    let panels: [Panel; 2] = [
        (170, "CPU a scrape", |usage| usage.steady.total(), seconds),
        (460, "Peak memory", |usage| usage.peak_mib, megabytes),
    ];
    for (x, heading, value, format) in panels {
        let most = bars.iter().map(|(_, cost)| value(cost)).fold(0.0, f64::max);
        let _ = writeln!(svg, "<text x=\"{x}\" y=\"46\">{heading}</text>");
        for (row, (name, cost)) in bars.iter().enumerate() {
            let y = 58 + ROW * row;
            let width = (value(cost) / most * LONGEST).max(1.0);
            let colour = if *name == "promprune" { "#2da44e" } else { "#8c959f" };
            let _ = writeln!(
                svg,
                "<rect x=\"{x}\" y=\"{y}\" width=\"{width:.1}\" height=\"20\" fill=\"{colour}\"/>"
            );
            let _ = writeln!(
                svg,
                "<text x=\"{:.1}\" y=\"{}\">{}</text>",
                x as f64 + width + 6.0,
                y + 15,
                format(value(cost))
            );
        }
    }
    for (row, (name, _)) in bars.iter().enumerate() {
        let _ = writeln!(svg, "<text x=\"0\" y=\"{}\">{name}</text>", 73 + ROW * row);
    }
    svg + "</svg>\n"
}
